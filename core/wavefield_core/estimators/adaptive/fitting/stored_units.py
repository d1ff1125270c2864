"""A fit's noise in the terms of the stored model: the user's units, and rows of unknown weight."""

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.fitting.latent_fit import LatentFit
from wavefield_core.estimators.adaptive.stored.predictive_laws import PredictiveLaw, predictive_law


def row_sizes(fit: LatentFit) -> Floats:
    sample = fit.sample
    sizes = sample.sizes.values if sample.sizes else np.ones(sample.n_rows)
    return sizes[sample.response.present]


def unit_dispersion(fit: LatentFit) -> float:
    """The dispersion where ς is 1, for a row of unknown weight."""
    variances = 1 / fit.observations.precisions
    winsorised = np.minimum(variances, np.quantile(variances, 0.98))
    return float(np.mean(_dispersions(fit, winsorised)))


def _dispersions(fit: LatentFit, variances: Floats) -> Floats:
    family, dispersion = fit.observations.family, fit.model.covariance.dispersion
    if family.discrete and not fit.observations.is_ratio:
        return np.ones(len(variances))
    if family.name == "tweedie":
        dispersion *= np.exp((2 - family.power) * fit.observations.centre)
        dispersion *= np.median(row_sizes(fit))
    return dispersion * variances


def law_at_rows(
    fit: LatentFit, eta: Floats, variances: Floats, *, known_weights: bool
) -> PredictiveLaw:
    """The law of each row's response, given a normal law for its linear predictor in the fit."""
    observations, covariance = fit.observations, fit.model.covariance
    dispersions = (
        _dispersions(fit, 1 / observations.precisions) if known_weights else unit_dispersion(fit)
    )
    return predictive_law(
        observations.family,
        observations.centre + eta,
        variances,
        dispersions * covariance.scale**2,
        covariance.components.overdispersion,
        row_sizes(fit),
    )
