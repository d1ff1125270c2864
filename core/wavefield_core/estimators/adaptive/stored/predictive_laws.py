"""The law of a new response when its linear predictor is normal, for families with a link.

Each is a standard law with the right mean and variance, so that its quantiles cost little.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from wavefield_core.arrays import Floats
from wavefield_core.families import Family

_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)
_WEIGHTS /= _WEIGHTS.sum()


def expected_mean(family: Family, eta: Floats, variances: Floats) -> Floats:
    """E g⁻¹(η + e), for e ~ N(0, `variances`)."""
    if family.link == "logit":
        return np.asarray((_at_points(family, eta, variances) * _WEIGHTS).sum(axis=-1))
    return family.mean(eta + variances / 2) if family.link == "log" else eta


def _at_points(family: Family, eta: Floats, variances: Floats) -> Floats:
    return family.mean(eta[..., None] + np.sqrt(variances)[..., None] * _POINTS)


class PredictiveLaw(Protocol):
    @property
    def sd(self) -> Floats: ...

    def probabilities(self, y: Floats) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y)."""

    def log_density(self, y: Floats) -> Floats:
        """Where y has a probability, the log of that."""

    def quantile(self, probability: Floats) -> Floats: ...


def predictive_law(
    family: Family,
    eta: Floats,
    variances: Floats,
    dispersions: Floats,
    overdispersion: float,
    sizes: Floats,
) -> PredictiveLaw:
    """The law of a response of these `sizes`, whose rate has the linear predictor N(η, variance).

    A count is a multiple of its dispersion, which is 1 unless it was divided by a weight.
    """
    rates = expected_mean(family, eta, variances)
    if family.name == "binomial":
        spread = _at_points(family, eta, variances + overdispersion)
        of_rate = ((spread - (spread * _WEIGHTS).sum(axis=-1)[..., None]) ** 2 * _WEIGHTS).sum(-1)
        correlation = np.minimum(of_rate / family.slope(rates), 1.0)
        return _OverdispersedBinomial(rates, sizes / dispersions, correlation, dispersions)
    if family.discrete:
        excess = np.maximum(np.exp(variances) * (1 + overdispersion) - 1, 1e-9)
        return _NegativeBinomial(rates * sizes / dispersions, 1 / excess, dispersions)
    noise, positive = dispersions * np.exp(variances), np.ones(rates.shape)
    if family.name == "tweedie":
        noise = dispersions * rates ** (family.power - 2) / np.maximum(sizes, 1e-300)
        positive = np.maximum(-np.expm1(-1 / ((2 - family.power) * noise)), 1e-300)
        noise = noise * np.exp(family.power * (family.power - 1) / 2 * variances)
    squared_cv = np.maximum((np.exp(variances) + noise) * positive - 1, 1e-12)
    return _ZeroInflatedGamma(positive, 1 / squared_cv, rates * sizes / positive * squared_cv)


@dataclass(frozen=True, eq=False)
class _ZeroInflatedGamma:
    """Zero or, with the probability `positive`, a gamma variable."""

    positive: Floats
    shape: Floats
    scale: Floats

    @property
    def sd(self) -> Floats:
        share = self.positive * self.shape
        return self.scale * np.sqrt(share * (1 + self.shape - share))

    def probabilities(self, y: Floats) -> tuple[Floats, Floats]:
        at_most = 1 - self.positive * special.gammaincc(self.shape, y / self.scale)
        return np.where(y > 0, at_most, 0.0), at_most

    def log_density(self, y: Floats) -> Floats:
        scaled = np.where(y > 0, y / self.scale, 1.0)
        density = (self.shape - 1) * np.log(scaled) - scaled - special.gammaln(self.shape)
        return np.where(
            y > 0, density + np.log(self.positive / self.scale), np.log1p(-self.positive)
        )

    def quantile(self, probability: Floats) -> Floats:
        above = np.minimum((1 - probability) / self.positive, 1.0)
        return np.asarray(self.scale * special.gammainccinv(self.shape, above))


class CountLaw(ABC):
    """A law on the multiples of `unit`, given by the distribution function of their number."""

    unit: Floats

    @abstractmethod
    def _at_most(self, count: Floats) -> Floats: ...

    @abstractmethod
    def _largest(self, probability: Floats) -> Floats:
        """A count that the quantile does not exceed."""

    def probabilities(self, y: Floats) -> tuple[Floats, Floats]:
        count = y / self.unit
        below = np.where(count >= 1, self._at_most(np.maximum(count - 1, 0)), 0.0)
        return below, self._at_most(count)

    def log_density(self, y: Floats) -> Floats:
        below, at_most = self.probabilities(np.rint(y / self.unit) * self.unit * (1 + 1e-15))
        return np.asarray(np.log(np.maximum(at_most - below, 0.0)))

    def quantile(self, probability: Floats) -> Floats:
        high = np.minimum(self._largest(probability), 2.0**52) + 0 * probability
        low = np.zeros_like(high)
        while np.any(low < high):
            middle = np.floor((low + high) / 2)
            enough = self._at_most(middle) >= probability
            low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
        return np.asarray(high * self.unit)


@dataclass(frozen=True, eq=False)
class _NegativeBinomial(CountLaw):
    mean: Floats
    size: Floats
    unit: Floats

    @property
    def sd(self) -> Floats:
        return np.asarray(self.unit * np.sqrt(self.mean) * np.sqrt(1 + self.mean / self.size))

    def _at_most(self, count: Floats) -> Floats:
        share = self.mean / (self.size + self.mean)
        return np.asarray(1 - special.betainc(count + 1, self.size, share))

    def _largest(self, probability: Floats) -> Floats:
        # Cantelli's inequality.
        return np.ceil(self.mean + self.sd / self.unit * np.sqrt(probability / (1 - probability)))


@dataclass(frozen=True, eq=False)
class _OverdispersedBinomial(CountLaw):
    """Trials with a `correlation` count as fewer independent ones, each worth more."""

    rate: Floats
    trials: Floats
    correlation: Floats
    unit: Floats

    @property
    def _design_effect(self) -> Floats:
        return 1 + np.maximum(self.trials - 1, 0) * self.correlation

    @property
    def sd(self) -> Floats:
        return self.unit * np.sqrt(self.trials * self.rate * (1 - self.rate) * self._design_effect)

    def _at_most(self, count: Floats) -> Floats:
        effect = self._design_effect
        successes = (np.minimum(count, self.trials - 0.5) + 0.5) / effect + 0.5
        tail = special.betainc(successes, self.trials / effect + 1 - successes, self.rate)
        return np.where(count >= self.trials, 1.0, 1 - tail)

    def _largest(self, probability: Floats) -> Floats:
        return np.ceil(self.trials)

    def quantile(self, probability: Floats) -> Floats:
        return np.minimum(super().quantile(probability), self.trials * self.unit)
