"""The families' deviances and predictive laws, against quadrature and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from wavefield_core.estimators.adaptive.stored.predictive_laws import expected_mean, predictive_law
from wavefield_core.families import Family

ONE = np.ones(1)


@pytest.mark.parametrize(
    "name", ["gaussian", "poisson", "negative_binomial", "gamma", "tweedie", "binomial"]
)
def test_the_deviance_is_the_integral_that_defines_it(name):
    family = Family(name, size=3.0, power=1.3)
    for y, mean in ((0.2, 0.7), (0.9, 0.4)):
        integral = integrate.quad(lambda t, y=y: (y - t) / family.variance(t * ONE)[0], mean, y)[0]
        assert family.deviance(y * ONE, mean * ONE) == pytest.approx([2 * integral])


def test_with_no_uncertainty_the_laws_of_counts_are_exact():
    probabilities, trials = np.array([0.01, 0.3, 0.975]), 40 * ONE
    for eta in (-3.0, 0.0, 2.0):
        poisson = predictive_law(Family("poisson"), eta * ONE, 0 * ONE, ONE, 0.0, trials)
        assert_allclose(
            poisson.quantile(probabilities), stats.poisson.ppf(probabilities, 40 * np.exp(eta))
        )
        binomial = predictive_law(Family("binomial"), eta * ONE, 0 * ONE, ONE, 0.0, trials)
        assert_allclose(
            binomial.quantile(probabilities), stats.binom.ppf(probabilities, 40, special.expit(eta))
        )


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "gamma", "tweedie", "binomial"])
def test_a_law_has_the_moments_and_nearly_the_quantiles_of_the_mixture(name):
    rng, family, n = np.random.default_rng(0), Family(name, power=1.5), 200_000
    eta = rng.normal(0.3, 0.3, n)
    mean = np.exp(eta)
    y, dispersion, overdispersion, size = {
        "poisson": (rng.poisson(30 * mean), 1, 0, 30),
        "negative_binomial": (rng.poisson(30 * mean * rng.gamma(5, 0.2, n)), 1, 0.2, 30),
        "gamma": (mean * rng.gamma(4, 0.25, n), 0.25, 0, 1),
        "tweedie": (rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2), 1, 0, 1),
        "binomial": (rng.binomial(60, special.expit(eta)), 1, 0, 60),
    }[name]
    law = predictive_law(
        family, 0.3 * ONE, 0.09 * ONE, dispersion * ONE, overdispersion, size * ONE
    )
    assert size * expected_mean(family, 0.3 * ONE, 0.09 * ONE) == pytest.approx(
        [y.mean()], rel=0.01
    )
    assert law.sd == pytest.approx([y.std()], rel=0.02)
    lower, upper = law.quantile(np.array([0.05, 0.95]))
    assert np.mean(y < lower) < 0.06 and 0.03 < np.mean(y > upper) < 0.06
    assert law.probabilities(upper * ONE)[1] == pytest.approx([np.mean(y <= upper)], abs=0.01)
