"""The working covariance and its REML criterion against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from harness.adaptive import dense_field_covariance, planar
from wavefield_core.estimators.adaptive.covariance.reml import RemlCriterion
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.covariance.variance_components import (
    ABSENT,
    NodeStructure,
    VarianceComponents,
)
from wavefield_core.gmrf.incidence import Incidence
from wavefield_core.gmrf.priors import (
    NEGATIVE_CAR,
    PROPER_CAR,
    SCALED_CAR,
    SECOND_ORDER,
    LatentField,
)

LAYOUTS = {
    "one row a node": np.arange(60),
    "nodes with no rows": np.arange(12, 60),
    "repeated nodes": np.random.default_rng(0).integers(50, size=90),
}
PRIORS = [PROPER_CAR, SECOND_ORDER, SCALED_CAR, NEGATIVE_CAR, None]


def dense_covariance(structure, components, scale, variances):
    of_nodes = components.node_variance * np.eye(60)
    if components.prior:
        prior = dense_field_covariance(structure.field, components.prior, components.kappa)
        of_nodes += prior / components.nugget
    nodes, loadings = structure.incidence.nodes, scale**components.scale_exponent
    noise = np.diag(scale**2 * variances + components.overdispersion)
    return of_nodes[np.ix_(nodes, nodes)] * np.outer(loadings, loadings) + noise


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: prior.name if prior else "no field")
@pytest.mark.parametrize("extras", [(ABSENT, ABSENT), (-5, -9)], ids=["plain", "node effects"])
def test_the_implicit_covariance_equals_a_dense_one(layout, prior, extras):
    rng, nodes = np.random.default_rng(0), LAYOUTS[layout]
    structure = NodeStructure(Incidence(nodes, 60), LatentField(planar(60)))
    components = VarianceComponents(prior, (-7, -3, *extras), 0.5)
    (scale, variances), residuals = (
        rng.uniform(0.5, 2, (2, len(nodes))),
        rng.normal(size=len(nodes)),
    )
    implicit = ResidualCovariance(structure, components, scale, variances, 0 * scale, 3.0)
    covariance = 3 * dense_covariance(structure, components, scale, variances)
    assert_allclose(implicit.solve(residuals), linalg.solve(covariance, residuals), atol=1e-10)
    loo_residuals, loo_variances = implicit.leave_one_out(residuals)
    weights = linalg.solve(covariance[1:, 1:], covariance[0, 1:])
    assert loo_residuals[0] == pytest.approx(residuals[0] - weights @ residuals[1:])
    assert loo_variances[0] == pytest.approx(covariance[0, 0] - weights @ covariance[0, 1:])
    if components.has_node_effects:
        sds = scale * np.sqrt(variances)
        root = linalg.sqrtm(linalg.inv(covariance / np.outer(sds, sds)))
        whitened = implicit.whitened(residuals, variances**-0.5)
        assert_allclose(whitened, root @ (residuals / sds), atol=0.01)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("known_dispersion", [False, True])
def test_the_reml_criterion_is_the_likelihood_of_the_contrasts(layout, known_dispersion):
    rng, nodes = np.random.default_rng(0), LAYOUTS[layout]
    structure = NodeStructure(Incidence(nodes, 60), LatentField(planar(60)), (), known_dispersion)
    scale, (residuals, *confounded) = (
        rng.uniform(0.5, 2, len(nodes)),
        rng.normal(size=(3, len(nodes))),
    )
    contrasts = linalg.null_space(np.array([np.ones(len(nodes)), *confounded]))

    def reference(components):
        covariance = contrasts.T @ dense_covariance(structure, components, scale, 1.0) @ contrasts
        values = residuals @ contrasts
        dispersion = values @ linalg.solve(covariance, values) / len(values)
        return stats.multivariate_normal.logpdf(
            values, cov=covariance * (1.0 if known_dispersion else dispersion)
        )

    first = VarianceComponents(SECOND_ORDER, (-7, -3, -4, ABSENT), 0.5)
    second = VarianceComponents(SCALED_CAR, (-7, 2, ABSENT, -6))
    criterion = RemlCriterion(structure, residuals, np.array(confounded), scale, scale**2)
    gap = criterion.value(first).log_likelihood - criterion.value(second).log_likelihood
    assert gap == pytest.approx(reference(first) - reference(second))
