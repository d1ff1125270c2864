"""The responses in standard units, and the working response that stands for them."""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.covariance.robust_weights import (
    robust_scale,
)
from wavefield_core.estimators.adaptive.fitting.response_kinds import denominators, is_whole
from wavefield_core.estimators.data import Sample
from wavefield_core.families import COUNT_FAMILIES, Family, FamilyName

_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_POINTS, _WEIGHTS = _POINTS[:, None], _WEIGHTS / _WEIGHTS.sum()
_NEWTON_STEPS, _LONGEST_STEP = 3, 1.0
_LEAST_VARIANCE = 1e-10
# A value is wild from this many robust standard deviations above the rest, on a log scale.
_WILD_LOG_SCORE, _MIN_AMOUNTS_FOR_WILD = 6.0, 15
# Nearer to 2, a zero would go on pulling its mean down however small that was.
_POWERS = np.linspace(1.05, 1.8, 16)
_FEW_ZEROS = 4.0


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows with a response, whose `values` have the mean μ and variance φ V(μ) / `weights`.

    A value is the response for one unit of its size, and the user's linear predictor is `centre` +
    `scale` · g(μ). `precisions` is the part of `weights` that a new row will not come with.
    If the response `is_ratio`, it is a count divided by them.
    """

    family: Family
    values: Floats
    weights: Floats
    precisions: Floats
    centre: float = 0.0
    scale: float = 1.0
    is_ratio: bool = False

    @classmethod
    def of(cls, sample: Sample, name: FamilyName) -> "Observations":
        present = sample.response.present
        y = sample.response.values[present]
        sizes = sample.sizes.values[present] if sample.sizes else np.ones(len(y))
        given = np.ones(len(y)) if sample.weights is None else sample.weights[present]
        precisions = np.maximum(given / given.max(), 1e-12)
        precisions /= np.median(precisions)
        # The negative binomial is Poisson with the covariance's overdispersion.
        family = Family("poisson" if name in COUNT_FAMILIES else name)
        if name == "gaussian":
            values, centre, scale = _standardised(y)
            return cls(family, values, precisions, precisions, centre, scale)
        if family.discrete:
            # Weights are relative, unless the response is a count that was divided by them.
            found = denominators(sample)
            is_ratio = found is not None or not is_whole(y)
            precisions = precisions / precisions.mean()
            if is_ratio:
                precisions = given if found is None else found
            weights = precisions * sizes
            if name == "binomial":
                return cls(family, y / sizes, weights, precisions, is_ratio=is_ratio)
            rate = float((precisions @ y + 0.5) / weights.sum())
            return cls(
                family, y / sizes / rate, weights * rate, precisions, log(rate), is_ratio=is_ratio
            )
        rates = y / sizes
        typical = np.quantile(rates[rates > 0], 0.5, method="lower") if y.any() else 1.0
        weights = precisions * (sizes / np.median(sizes) if name == "tweedie" else 1.0)
        values = np.clip(rates, 1e-30 * typical * (rates > 0), 1e9 * typical) / typical
        return cls(family, values, weights, precisions, float(np.log(typical)))

    @property
    def robust(self) -> bool:
        """Whether far values may be wild. Among few distinct values, rare ones are the signal."""
        if self.family.name != "gaussian":
            return False
        counts = np.unique(self.values, return_counts=True)[1]
        return bool(len(counts) > 10 and counts.max() < 0.5 * len(self.values))

    def start(self) -> tuple[Floats, Floats, Floats]:
        """A first linear predictor, working response and variance: near g(y), where that exists."""
        y, weights, family = self.values, self.weights, self.family
        if family.link == "identity":
            return y, y, 1 / weights
        if not family.discrete:
            logs = np.log(y + (0.3 if family.name == "tweedie" else 0.0))
            low, high = np.quantile(logs, [0.1, 0.9])
            eta = np.clip(logs, 2 * low - high - 1, 2 * high - low + 1)
            return eta, eta, 1 / weights
        pooled = np.full(len(y), (weights @ y + 0.5) / (weights.sum() + 1))
        own = weights * family.variance(pooled)
        eta = family.linear_predictor((own * y + pooled) / (own + 1))
        return eta, *self.linearised(eta)

    def linearised(self, eta: Floats) -> tuple[Floats, Floats]:
        """The working response η + (y − μ) g'(μ), and its variance V(μ) g'(μ)² / weight."""
        mean = self.family.mean(eta)
        slope = self.family.slope(mean)
        variances = self.family.variance(mean) / slope / slope / self.weights
        return eta + (self.values - mean) / slope, np.maximum(variances, _LEAST_VARIANCE)

    def relinearised(
        self, eta: Floats, cavity: Floats, covariance: ResidualCovariance
    ) -> tuple[Floats, Floats, Floats]:
        """The posterior mean of η near the last one, with the working response and its variance.

        Without its own response a row's η is N(`cavity`, t). With it, the normal law N(m, s²) that
        is nearest in Kullback–Leibler divergence has

            m = cavity + t · E ℓ'(η),    1 / s² = 1 / t + E w(η),

        for the log likelihood ℓ and the Fisher information w. Taking these at the mode instead of
        averaging is Laplace's approximation, whose mean is biased where counts are small.
        """
        dispersion, overdispersion = covariance.dispersion, covariance.components.overdispersion
        cavity_variances = dispersion * covariance.cavity_variances
        kept = covariance.noise_variances * covariance.noise_precisions
        if self.family.name == "poisson" and not overdispersion:
            return self._relinearised_counts(eta, cavity, cavity_variances * kept, covariance)
        squared_scale, information = (
            covariance.scale**2,
            1 / (dispersion * covariance.noise_variances),
        )
        for step in range(_NEWTON_STEPS + 1):
            sds = np.sqrt(cavity_variances / (1 + cavity_variances * kept * information) + 1e-8)
            points = eta + sds * _POINTS
            working, variances = self.linearised(points)
            precisions = 1 / (dispersion * (squared_scale * variances + overdispersion))
            scores = precisions * (working - points)
            score, information = _WEIGHTS @ scores, _WEIGHTS @ precisions
            # Stein's lemma gives the mean of the score's derivative.
            curvature = np.maximum(-(_WEIGHTS @ (scores * _POINTS)) / sds, 0.0)
            change = cavity + cavity_variances * kept * score - eta
            change /= 1 + cavity_variances * kept * curvature
            if step == _NEWTON_STEPS or np.abs(change).max() < 0.02:
                break
            eta = eta + np.clip(change, -_LONGEST_STEP, _LONGEST_STEP)
        variances = np.maximum(1 / (dispersion * information) - overdispersion, 1e-14)
        return eta, eta + score / information, variances / squared_scale

    def _relinearised_counts(
        self, eta: Floats, cavity: Floats, variances: Floats, covariance: ResidualCovariance
    ) -> tuple[Floats, Floats, Floats]:
        """For Poisson counts the averages are exact, and rest on a = log E μ = m + s² / 2 alone."""
        weights = self.weights
        log_mean = eta + variances / (1 + variances / covariance.relative_variances) / 2
        for step in range(_NEWTON_STEPS + 1):
            information = weights * self.family.mean(log_mean)
            gain, score = 1 + variances * information, weights * self.values - information
            spread = variances / gain
            change = cavity + variances * score + spread / 2 - log_mean
            change /= gain + spread**2 * information / 2
            if step == _NEWTON_STEPS or np.abs(change).max() < 0.02:
                break
            log_mean = log_mean + np.clip(change, -_LONGEST_STEP, _LONGEST_STEP)
        eta = log_mean - spread / 2
        return eta, eta + score / information, np.maximum(1 / information, _LEAST_VARIANCE)

    def wildness(self, cavity: Floats, variances: Floats) -> Floats:
        """Above 0 for a value so far over its mean that no log-normal tail would reach it."""
        excess, positive = np.full(len(cavity), -1.0), self.values > 0
        if self.family.link != "log" or np.count_nonzero(positive) < _MIN_AMOUNTS_FOR_WILD:
            return excess
        log_ratios = np.log(self.values[positive]) - cavity[positive]
        log_ratios -= np.median(log_ratios)
        if self.family.discrete:
            # A wild count inflates the overdispersion, and then would hide behind it.
            variances = self.linearised(np.minimum(cavity, np.median(cavity)))[1] + 0.1
        scores = log_ratios / np.sqrt(np.log1p(variances[positive]))
        scale = max(robust_scale(scores), 1.0 * self.family.discrete)
        excess[positive] = np.minimum(scores / scale - _WILD_LOG_SCORE, log_ratios - 1)
        return excess

    def wild_inflation(self, cavity: Floats, residuals: Floats, variances: Floats) -> Floats:
        """The factor on each row's variance."""
        # Far out a row is still worth a score of 2, as a Gaussian one is.
        most = np.maximum(residuals**2 / variances / 4, 1.0)
        return np.clip(np.exp(np.minimum(8 * self.wildness(cavity, variances), 300)), 1.0, most)

    def with_matched_power(self, eta: Floats, covariance: ResidualCovariance) -> "Observations":
        """The Tweedie power p at which the expected number of zeros is the observed one.

        P(0) = exp(−weight · μ^(2−p) / (φ (2 − p))), with φ from Pearson's statistic.
        """
        means, zeros = self.family.mean(eta), np.count_nonzero(self.values == 0)
        squares = covariance.kept_weights * self.weights * (self.values - means) ** 2

        def mismatch(power: float) -> float:
            dispersion = max(float(np.mean(squares / means**power)), 1e-300)
            rates = self.weights * means ** (2 - power) / (dispersion * (2 - power))
            # A few zeros say little, and the rest are then better served by a power near gamma's.
            return float(abs(np.exp(-rates).sum() - zeros) + _FEW_ZEROS * (_POWERS[-1] - power))

        power = min(_POWERS.tolist(), key=mismatch)
        return replace(self, family=Family("tweedie", power=float(power)))


def _standardised(values: Floats) -> tuple[Floats, float, float]:
    """The response about its median at unit variance, with extreme values winsorised first.

    Also returns the centre and the scale. Halving first keeps the differences from overflowing.
    """
    centre = float(np.quantile(values, 0.5, method="lower"))
    deviations = values / 2 - centre / 2
    distances = np.abs(deviations[deviations != 0])
    if len(distances) == 0:
        return deviations, centre, abs(centre) or 1.0
    decile = np.quantile(distances, 0.9, method="lower")
    deviations = np.clip(deviations / decile, -1e3, 1e3)
    return deviations / deviations.std(), centre, float(2 * decile * deviations.std())
