"""The adaptive estimator's fast paths against slow, dense references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, linalg

from wavefield_core.estimators.adaptive.atoms.atom_chain import AtomChain, BinnedRows
from wavefield_core.estimators.adaptive.atoms.atom_dictionary import (
    EMPTY,
    LOG_VARIANCE,
    LOG_WIDTH_1,
    N_PARAMETERS,
    PROFILES,
    SHAPE,
    superpose,
)
from wavefield_core.estimators.adaptive.atoms.reversible_jump import N_UNIFORMS, run_proposals
from wavefield_core.estimators.adaptive.stored.covariate_transforms import PackedTransforms
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction
from wavefield_core.estimators.adaptive.stored.tree_ensemble import CovariateBinning, TreeEnsemble
from wavefield_core.estimators.adaptive.terms.empirical_bayes import (
    CoefficientPosterior,
    PriorBlock,
)
from wavefield_core.estimators.adaptive.terms.smooth_terms import main_effect
from wavefield_core.estimators.adaptive.terms.transform_estimation import estimate_transform
from wavefield_core.estimators.data import Numbers


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_transform_interpolates_its_knots(rng):
    transform = estimate_transform(Numbers("x", rng.lognormal(size=500)))
    values = np.concatenate([rng.lognormal(size=700), transform.knots, [-1.0, 1e9]])
    transformed, outside, _ = PackedTransforms([transform])(values[None].copy())
    assert_allclose(
        transformed[0], np.interp(values, transform.knots, transform.transformed_knots), atol=1e-14
    )
    assert np.array_equal(outside, (values < transform.knots[0]) | (values > transform.knots[-1]))


@pytest.mark.parametrize("shape", [(9,), (7, 4)])
def test_a_grid_function_is_linear_between_its_points(rng, shape):
    values = rng.standard_normal((*shape, 3)).astype(np.float32)
    function, transformed = (
        GridFunction(tuple(range(len(shape))), values),
        rng.random((len(shape), 600)),
    )
    inner = values[tuple(slice(-1) for _ in shape)].astype(float)
    reference = interpolate.interpn([np.linspace(0, 1, n - 1) for n in shape], inner, transformed.T)
    assert_allclose(function.at(transformed), reference, atol=1e-12)
    assert_allclose(function.at(np.full((len(shape), 1), np.nan))[0], values[(-1,) * len(shape)])


def test_trees_are_evaluated_as_their_splits_say(rng):
    covariates, thresholds = rng.integers(4, size=(5, 3)), rng.integers(64, size=(5, 3))
    leaves, transformed = rng.standard_normal((5, 8)).astype(np.float32), rng.random((4, 2500))
    binning = CovariateBinning(64, 0.5)
    above = binning(transformed)[covariates] > thresholds[..., None]
    leaf = np.einsum("tdn,d->tn", above, [1, 2, 4])
    expected = np.take_along_axis(leaves.astype(float), leaf, axis=1).sum(axis=0)
    trees = TreeEnsemble(binning, covariates, thresholds, leaves, 0.0)
    assert_allclose(trees.at(transformed), expected, atol=1e-12)


def test_updating_priors_in_place_equals_solving_afresh(rng):
    design = rng.standard_normal((80, 7))
    gram, moments = design.T @ design, design.T @ (design[:, 1] + rng.standard_normal(80))
    posterior = CoefficientPosterior(gram, moments, np.full(7, 0.01))
    blocks = [PriorBlock(np.arange(k, k + 3), rng.random((2, 3)), 0.5) for k in (1, 4)]
    needed, unneeded = posterior.update_priors(blocks)
    covariance = linalg.inv(gram + np.diag(1 / posterior.prior_variances))
    assert_allclose(posterior.covariance, covariance, atol=1e-12)
    assert_allclose(posterior.mean, covariance @ moments, atol=1e-10)
    assert needed < 0.001 and unneeded > 0.5


@pytest.mark.parametrize("n_rows", [300, 30_000])
@pytest.mark.parametrize(("n_far", "n_lines"), [(0, 1), (1, 1), (4, 1), (5, 2)])
def test_a_tail_of_five_rows_gets_a_line_of_its_own(n_rows, n_far, n_lines):
    values = np.random.default_rng(0).random(n_rows)
    values[:n_far] = 30 + np.arange(n_far)
    covariate = Numbers("x", values)
    transform = estimate_transform(covariate)
    term = main_effect(0, transform, PackedTransforms([transform])(values[None].copy())[0][0], 8)
    assert sum(block.kind == "line" for block in term.blocks) == n_lines


def start_chain(rng, n_covariates, weight):
    points = rng.random((n_covariates, 300))
    points[0].sort()
    response = np.sign(points[0] - 0.3) + np.sin(30 * points[-1]) + rng.standard_normal(300)
    nothing, intercept = np.empty((0, N_PARAMETERS)), np.ones((1, 300))
    bins = BinnedRows(points, np.arange(300))
    return AtomChain(bins, nothing, intercept, np.ones(1), response, np.full(300, weight)), response


def run(chain, rng, covariance, mean, n_proposals):
    state = (chain.atoms, chain.design, chain.supports, chain.gram, chain.moments, covariance, mean)
    data = (chain.points, chain.weights, chain.weighted_sums, PROFILES, chain.bounds)
    run_proposals(*state, *data, rng.random((n_proposals, N_UNIFORMS)), 0.0, 1.0)


@pytest.mark.parametrize("n_covariates", [1, 2])
def test_the_sampler_s_running_posterior_equals_a_dense_one(rng, n_covariates):
    chain, response = start_chain(rng, n_covariates, 1.0)
    covariance, mean = np.zeros((30, 30)), np.zeros(30)
    covariance[0, 0], mean[0] = 1 / 301, response.sum() / 301
    run(chain, rng, covariance, mean, 3000)
    slots = np.flatnonzero(chain.atoms[:, SHAPE] != EMPTY)
    design = np.zeros((len(slots), 300))
    design[0] = 1
    superpose(chain.atoms[slots], np.eye(len(slots)), chain.points, PROFILES, design)
    variances = np.append(1, np.exp(chain.atoms[slots[1:], LOG_VARIANCE]))
    expected = linalg.inv(design @ design.T + np.diag(1 / variances))
    assert len(slots) > 2
    assert_allclose(covariance[np.ix_(slots, slots)], expected, atol=1e-8)
    assert_allclose(mean[slots], expected @ design @ response, atol=1e-7)


@pytest.mark.parametrize("n_covariates", [1, 2])
def test_with_no_data_the_sampler_draws_from_its_prior(rng, n_covariates):
    chain, _ = start_chain(rng, n_covariates, 1.0)
    for array in (chain.weights, chain.weighted_sums):
        array[:] = 0
    covariance, mean, counts, seen = np.diag(np.arange(40) == 0) * 1.0, np.zeros(40), [], []
    for _ in range(1500):
        run(chain, rng, covariance, mean, 100)
        seen.append(chain.atoms[chain.atoms[:, SHAPE] >= 0])
        counts.append(len(seen[-1]))
    # The count is geometric with ratio exp(−0.3), and log widths are uniform.
    assert np.mean(counts) == pytest.approx(1 / np.expm1(0.3), rel=0.2)
    widths = np.vstack(seen)[:, LOG_WIDTH_1] / chain.bounds[0, LOG_WIDTH_1]
    assert_allclose(np.quantile(widths, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.04)
