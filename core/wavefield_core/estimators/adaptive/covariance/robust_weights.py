"""A robust scale, and the variance inflation that downweights an outlier."""

import numpy as np

from wavefield_core.arrays import Floats

# In standard deviations: where a row starts to lose weight.
_OUTLIER_THRESHOLD = 4.0
# Past this a residual is a gross error, and no longer part of a long tail.
GROSS_ERROR = 15.0


def robust_scale(scores: Floats) -> float:
    """min(q₀.₉ / 1.645, 3 · q₀.₇₅ / 1.15), from quantiles q of |scores|: σ for normal scores.

    The largest tenth of the scores cannot move it, nor the largest quarter move it far.
    """
    quartile, decile = np.quantile(np.abs(scores), [0.75, 0.9], method="lower")
    return float(max(min(decile / 1.645, 3 * quartile / 1.15), 1e-4))


def variance_inflation(scores: Floats) -> Floats:
    """max(1, min((z / 4)⁶, z² / 4)) for scores z: the inverse of an M-estimator's weight."""
    squares = scores**2
    ratios = squares / _OUTLIER_THRESHOLD**2
    # Far out a row is still worth a score of 2, so that several which agree are believed.
    return np.maximum(np.minimum(ratios * ratios * ratios, squares / 4), 1.0)


def outlier_inflation(residuals: Floats, variances: Floats) -> Floats:
    """The factor on each row's variance, for residuals whose variances are known in ratio."""
    scores = residuals / np.sqrt(variances)
    return variance_inflation(scores / robust_scale(scores))


def long_tail_mean(residuals: Floats, variances: Floats, kept: Floats) -> tuple[float, float]:
    """The mean of the noise's long tail, which downweighted rows do not show; and its variance.

    With b the mean of the downweighted parts of the residuals and s² its variance, the estimate
    is b · b⁴ / (b⁴ + 4s⁴). Gross errors are no part of the noise.
    """
    scores = residuals / np.sqrt(variances)
    lost = (np.abs(scores) < GROSS_ERROR * robust_scale(scores)) * residuals * (1 - kept)
    mean, variance = float(lost.mean()), float(lost.var()) / len(lost)
    shrinkage = mean**4 / (mean**4 + 4 * variance**2 + 1e-300)
    # A sample seldom shows the whole of a long tail, so its variance counts twice.
    return shrinkage * mean, 2 * variance + ((1 - shrinkage) * mean) ** 2
