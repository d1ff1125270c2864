"""The field priors and their solvers against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from harness.adaptive import dense_field_covariance, planar
from wavefield_core.gmrf.priors import (
    NEGATIVE_CAR,
    PROPER_CAR,
    SCALED_CAR,
    SECOND_ORDER,
    LatentField,
)
from wavefield_core.gmrf.solvers import iterative_solver
from wavefield_core.graphs.graph import Graph


@pytest.mark.parametrize(
    "prior", [PROPER_CAR, SECOND_ORDER, SCALED_CAR, NEGATIVE_CAR], ids=lambda prior: prior.name
)
def test_prior_and_posterior_precisions_equal_dense_ones(prior):
    rng = np.random.default_rng(0)
    field, kappa = LatentField(planar(60)), 0.09
    precision = linalg.inv(dense_field_covariance(field, prior, kappa))
    assert field.prior_log_determinant(prior, kappa) == pytest.approx(
        np.linalg.slogdet(precision)[1]
    )
    data_precisions, right_side = np.pad(rng.uniform(0.5, 2, 48), (12, 0)), rng.standard_normal(60)
    precision += np.diag(data_precisions)
    posterior = field.posterior_precision(prior, kappa, data_precisions)
    assert posterior.log_determinant == pytest.approx(np.linalg.slogdet(precision)[1])
    assert_allclose(posterior.solve(right_side), linalg.solve(precision, right_side), atol=1e-10)
    assert_allclose(posterior.inverse_diagonal(), linalg.inv(precision).diagonal(), atol=1e-10)


@pytest.mark.parametrize(("links", "tolerance"), [(1, 1e-6), (3, 0.03)], ids=["tree", "hubs"])
def test_the_iterative_solver_agrees_with_dense_algebra(links, tolerance):
    rng = np.random.default_rng(0)
    later = np.repeat(np.arange(1, 500), links)
    graph = Graph.from_edges(500, later, (later * rng.random(len(later))).astype(int))
    diagonal, right_side = graph.degrees + rng.uniform(0.2, 1, 500), rng.standard_normal((500, 3))
    matrix = (sparse.diags_array(diagonal) - graph.adjacency).toarray()
    solver = iterative_solver(graph)(-graph.adjacency.data, diagonal)
    assert_allclose(solver.solve(right_side), linalg.solve(matrix, right_side), atol=1e-6)
    ratios = solver.inverse_diagonal() / linalg.inv(matrix).diagonal()
    assert np.quantile(np.abs(ratios - 1), 0.9) < tolerance
    assert solver.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], rel=tolerance / 5)
