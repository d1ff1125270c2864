"""Each family's fit on a small graph, against a dense Laplace approximation of the same model.

The reference takes the fit's priors, and its log likelihoods from SciPy where that has them.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

from harness.adaptive import dense_field_covariance, sample_of, town
from wavefield_core.estimators.adaptive.fitting.adaptive_fit import fitted_state
from wavefield_core.estimators.adaptive.fitting.freezing import freeze
from wavefield_core.estimators.predictor import FitContext

pytestmark = pytest.mark.filterwarnings("error")

FAMILIES = ["gaussian", "poisson", "negative_binomial", "gamma", "tweedie", "binomial"]
N_NODES = 55


def drawn(family, seed, repeats, base=0.0):
    """Five nodes have no rows. The rest have one each, or else about two."""
    rng = np.random.default_rng(seed)
    _, graph, field = town(rng, N_NODES, 0.4)
    nodes = np.sort(rng.integers(5, N_NODES, 110)) if repeats else np.arange(5, N_NODES)
    x, sizes = rng.random(len(nodes)), rng.integers(4, 30, len(nodes))
    eta = base + x - 0.5 + 0.8 * field[nodes] + repeats * 0.2 * rng.normal(size=N_NODES)[nodes]
    mean = np.exp(eta)
    y, role = {
        "gaussian": (eta + 0.3 * rng.normal(size=len(x)), {}),
        "poisson": (rng.poisson(sizes * mean), {"exposure": sizes}),
        "negative_binomial": (
            rng.poisson(sizes * mean * rng.gamma(12, 1 / 12, len(x))),
            {"exposure": sizes},
        ),
        "gamma": (mean * rng.gamma(12, 1 / 12, len(x)), {}),
        "tweedie": (rng.gamma(rng.poisson(5 * mean**0.5), mean**0.5 / 5), {}),
        "binomial": (rng.binomial(sizes, special.expit(eta)), {"trials": sizes}),
    }[family]
    if family == "binomial" and base:
        y, role = rng.random(len(x)) < special.expit(eta), {}
    return sample_of(x[:, None], y, graph, nodes=nodes, family=family, **role)


class DenseModel:
    """η ~ N(centre, K) at the rows, in the user's units, and the log likelihood of each row."""

    def __init__(self, fit, components=None):
        covariance, smoother = fit.model.covariance, fit.terms.smooth.smoother
        components, observations = components or covariance.components, fit.observations
        of_nodes = components.node_variance * np.eye(N_NODES)
        if components.prior:
            prior = dense_field_covariance(
                covariance.structure.field, components.prior, components.kappa
            )
            of_nodes += prior / components.nugget
        nodes, loadings = fit.sample.nodes, covariance.loadings
        of_rows = (
            covariance.dispersion * of_nodes[np.ix_(nodes, nodes)] * np.outer(loadings, loadings)
        )
        of_terms = smoother.design.T * smoother.prior_variances @ smoother.design
        self.kernel, self.centre = observations.scale**2 * (of_rows + of_terms), observations.centre
        self.family, self.y = fit.family, fit.sample.response.values
        self.sizes = fit.sample.sizes.values if fit.sample.sizes else 1
        self.dispersion = covariance.dispersion * (observations.scale * covariance.scale) ** 2
        assert not fit.terms.rough.parts and not covariance.outlier_variances.any()

    def log_likelihood(self, eta):
        y, mean, family = self.y, self.sizes * np.exp(eta), self.family
        match family.name:
            case "gaussian":
                return stats.norm.logpdf(y, eta, np.sqrt(self.dispersion))
            case "poisson":
                return stats.poisson.logpmf(y, mean)
            case "negative_binomial":
                return stats.nbinom.logpmf(y, family.size, family.size / (family.size + mean))
            case "gamma":
                return stats.gamma.logpdf(y, 1 / self.dispersion, scale=mean * self.dispersion)
            case "binomial":
                return stats.binom.logpmf(y, self.sizes, special.expit(eta))
        p, unit = family.power, np.exp(self.centre)
        y, mean = y / unit, mean / unit
        return (y * mean ** (1 - p) / (1 - p) - mean ** (2 - p) / (2 - p)) / self.dispersion

    def laplace(self):
        """The mode, the covariance there and the log marginal likelihood, by Newton's method."""
        eta, identity, h = np.full(len(self.y), self.centre), np.eye(len(self.y)), 1e-3
        for _ in range(60):
            below, at, above = (self.log_likelihood(eta + step) for step in (-h, 0, h))
            score, curvature = (above - below) / (2 * h), (2 * at - above - below) / h**2
            system = identity + self.kernel * curvature
            covariance = linalg.solve(system, self.kernel)
            step = covariance @ (score + curvature * (eta - self.centre)) + self.centre - eta
            eta = eta + step / max(1, np.abs(step).max())
        assert np.abs(step).max() < 1e-5
        evidence = at.sum() - 0.5 * (score @ (eta - self.centre) + np.linalg.slogdet(system)[1])
        return eta, (covariance + covariance.T) / 2, evidence, curvature, score


def posterior_of(fit):
    """The mean and sd of each row's linear predictor, as the stored model's bands give them."""
    model, sample = freeze(fit), fit.sample
    columns = model.predict(sample.query(np.arange(sample.n_rows), on_graph=True), 0.95).columns
    prefix = "rate_" if "rate" in columns else "expected_"
    lower, upper = (
        model.family.linear_predictor(columns[prefix + end]) for end in ("lower", "upper")
    )
    return (lower + upper) / 2, (upper - lower) / 2 / model.quantiles.at(0.95)[0]


@pytest.mark.parametrize("repeats", [False, True], ids=["one row a node", "repeated nodes"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_posterior_is_that_of_a_dense_laplace_approximation(family, repeats):
    fit = fitted_state(drawn(family, 1, repeats), FitContext(), interactions=False)
    assert fit.model.covariance.components.prior
    mode, covariance, *_ = DenseModel(fit).laplace()
    (means, sds), dense_sds = posterior_of(fit), np.sqrt(covariance.diagonal())
    # A skewed posterior's mean is not its mode, and the fit's bands allow for estimated priors.
    assert_allclose((means - mode) / dense_sds, 0, atol=1e-3 if family == "gaussian" else 0.35)
    assert 0.97 < np.median(sds / dense_sds) < 1.15
    # The fit uses the expected information, and a single row's observed one may be far from it.
    assert_allclose(np.quantile(sds / dense_sds, [0.05, 0.95]), 1.05, atol=0.3)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_field_s_parameters_are_near_the_top_of_the_dense_marginal_likelihood(family):
    fit = fitted_state(drawn(family, 1, True), FitContext(), interactions=False)
    chosen = fit.model.covariance.components

    def evidence(nugget, node):
        point = np.add(chosen.grid_point, [0, nugget, node, 0])
        return DenseModel(fit, replace(chosen, grid_point=tuple(point))).laplace()[2]

    around = [evidence(*each) for each in product((-6, -2, 2, 6), (-8, 0, 8))]
    assert min(around) + 3 < evidence(0, 0) > max(around) - 1


def test_on_rare_events_the_mean_is_nearer_the_exact_one_than_laplace_s_mode():
    errors = []
    for seed in range(4):
        fit = fitted_state(
            drawn("binomial", seed, True, base=-2.0), FitContext(), interactions=False
        )
        dense = DenseModel(fit)
        mode, covariance, _, curvature, score = dense.laplace()
        values, vectors = linalg.eigh(covariance)
        normals = np.random.default_rng(0).normal(size=(10_000, len(mode)))
        steps = normals * np.sqrt(values.clip(0)) @ vectors.T
        steps = np.vstack([steps, -steps])
        # Importance weights: the likelihood over its quadratic expansion at the mode.
        expansion = steps @ score - 0.5 * steps**2 @ curvature
        weights = special.softmax(dense.log_likelihood(mode + steps).sum(axis=1) - expansion)
        exact = mode + weights @ steps
        errors.append([np.abs(each - exact).mean() for each in (posterior_of(fit)[0], mode)])
    ours, laplace = np.mean(errors, axis=0)
    assert ours < 0.6 * laplace
