"""The quantiles of prediction intervals, from residuals as in conformal prediction.

The scores come from the rows that the terms were fitted to, scaled up by √(n / (n − edf)), and
they are not exchangeable. So the finite-sample guarantee of conformal prediction does not hold.
"""

import numpy as np
from scipy import special

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.residual_covariance import (
    ResidualCovariance,
    residual_df,
)
from wavefield_core.estimators.adaptive.covariance.robust_weights import GROSS_ERROR, robust_scale
from wavefield_core.estimators.adaptive.fitting.latent_fit import LatentFit
from wavefield_core.estimators.adaptive.fitting.stored_units import law_at_rows, unit_dispersion
from wavefield_core.estimators.adaptive.stored.interval_parts import CalibratedQuantiles
from wavefield_core.estimators.adaptive.stored.response_scale import MAX_MATCHED_VARIANCE

# The normal quantiles at which the calibrated ones are stored.
_NORMAL_QUANTILES = np.array([0.0, 0.67, 1.0, 1.28, 1.645, 1.96, 2.33, 2.58, 3.0, 3.5, 8.5])
_FAR_VARIANCE_SHARE = 0.5
_DECILE = 1.2816


def calibrate(
    fit: LatentFit, near: Floats, far: Floats, marginal_variance: float
) -> CalibratedQuantiles:
    """Quantiles for a row of unknown weight, from two linear predictors of each row.

    `near` is given all other rows, and `far` from the row's own covariates alone. Far rows take
    the larger of the two quantiles.
    """
    covariance = fit.model.covariance
    df = residual_df(len(near), fit.model.edf)
    # The fractional parts of the golden ratio's multiples spread ties evenly, with no seed.
    spread = np.modf(np.arange(1.0, len(near) + 1) * 0.6180339887498949)[0]

    def quantiles(eta: Floats, variances: Floats) -> Floats:
        scores = _normal_scores(fit, eta, variances, spread) * (len(eta) / df) ** 0.5
        return np.array([_upper_quantiles(-scores, df), _upper_quantiles(scores, df)])

    of_near = quantiles(near, covariance.dispersion * covariance.cavity_variances)
    of_far = quantiles(far, marginal_variance * covariance.loadings**2)
    return CalibratedQuantiles(
        _NORMAL_QUANTILES,
        of_near,
        np.maximum(of_near, of_far),
        _far_share(covariance, marginal_variance),
        df,
    )


def _far_share(covariance: ResidualCovariance, marginal_variance: float) -> float:
    """Where rows share nodes, the near scores say nothing of a node that has no rows."""
    if not (covariance.incidence.repeats and covariance.dependent):
        return _FAR_VARIANCE_SHARE
    posterior, observed = covariance.posterior, covariance.incidence.counts > 0
    unseen = posterior.variances / np.maximum(1 - posterior.variances * posterior.precisions, 1e-12)
    share = covariance.dispersion * np.median(unseen[observed]) / marginal_variance
    return float(np.clip(share, 1e-9, _FAR_VARIANCE_SHARE))


def _normal_scores(fit: LatentFit, eta: Floats, variances: Floats, spread: Floats) -> Floats:
    """Φ⁻¹(F(y)), with F spread over any step at y (Dunn and Smyth 1996); without wild values."""
    covariance, sample = fit.model.covariance, fit.sample
    if fit.family_name == "gaussian":
        noise = unit_dispersion(fit) * covariance.scale**2
        scores = (fit.observations.values - eta) / np.sqrt(noise + variances)
        wild = covariance.is_outlier & (np.abs(scores) > GROSS_ERROR * robust_scale(scores))
        return np.asarray(scores[~wild])
    law = law_at_rows(fit, eta, np.minimum(variances, MAX_MATCHED_VARIANCE), known_weights=False)
    below, at_most = law.probabilities(sample.response.values[sample.response.present])
    probabilities = np.clip(below + spread * (at_most - below), 1e-12, 1 - 1e-12)
    return np.asarray(special.ndtri(probabilities)[~covariance.is_outlier])


def _upper_quantiles(scores: Floats, df: float) -> Floats:
    """For each tail α, the (1 − α)(1 + 1/n) quantile of the scores, blended with a smooth law's.

    With k = nα scores beyond it, the empirical quantile has the weight k² / (k² + 25). The smooth
    law is Student's or, as far as the deciles show skewness, Tukey's g-transform of that.
    """
    n_scores, tails = len(scores), special.ndtr(-_NORMAL_QUANTILES)
    student = np.abs(special.stdtrit(df, tails))
    low, median, high = np.quantile(scores, [0.1, 0.5, 0.9])
    smooth = student
    if low < median < high and (
        g := np.clip(np.log((high - median) / (median - low)) / _DECILE, -2, 2)
    ):
        spread = (high - low) / (2 * np.sinh(g * _DECILE))
        skewed = median + spread * np.expm1(g * np.minimum(student, 10))
        evidence = (g * n_scores**0.5 / 1.5) ** 4
        smooth = student + evidence / (evidence + 81) * (skewed - student)
    empirical = np.quantile(scores, np.minimum((1 - tails) * (1 + 1 / n_scores), 1.0))
    weight = (tails * n_scores) ** 2 / ((tails * n_scores) ** 2 + 25)
    # A few far errors must not widen every interval.
    blended = np.clip(weight * empirical + (1 - weight) * smooth, 0, 4 * student)
    return np.maximum.accumulate(blended)
