"""From the linear predictor to the reply's columns, under a log or logit link."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.stored.predictive_laws import (
    expected_mean,
    predictive_law,
)
from wavefield_core.families import Family

# Matching moments fails for a linear predictor with more variance than this. The rest moves the
# law bodily, by as much as it moves that predictor's own quantile.
MAX_MATCHED_VARIANCE = 2.0
# Normal scores beyond this have probabilities that round to 0 or 1.
_MAX_SCORE = 7.0


def diagnostic_columns(
    family: Family, overdispersion: float, link: Mapping[str, Floats], rates: Floats, sizes: Floats
) -> dict[str, Floats]:
    """`link` has the rows of `write_link_scale`. `mean` averages over the nodes' effects."""
    marginal = link["marginal_variance"]
    centres = np.array([link["mean"], link["mean_lower"], link["mean_upper"]])
    plain_rates = expected_mean(family, centres, marginal)
    mean, mean_lower, mean_upper = sizes * plain_rates
    # The mean of a very skewed posterior can lie beyond its quantile.
    rate_lower = np.minimum(family.mean(link["expected_lower"]), rates)
    rate_upper = np.maximum(family.mean(link["expected_upper"]), rates)

    scores = np.clip([-link["down"], link["up"]], -_MAX_SCORE, _MAX_SCORE)
    matched_sd = np.minimum(link["expected_sd"], MAX_MATCHED_VARIANCE**0.5)
    shifted = link["prediction"] + scores * (link["expected_sd"] - matched_sd)
    noise = (link["dispersion"], overdispersion, sizes)
    lower, upper = predictive_law(family, shifted, matched_sd**2, *noise).quantile(
        special.ndtr(scores)
    )
    noise_sd = predictive_law(family, link["mean"], marginal, *noise).sd
    std_error = sizes * family.slope(plain_rates[0]) * link["std_error"]
    with np.errstate(all="ignore"):
        support = np.where(sizes == 0, 0.0, (noise_sd / std_error) ** 2)
    return {
        "mean": mean,
        "neighbourhood": sizes * rates - mean,
        "std_error": std_error,
        "mean_lower": mean_lower,
        "mean_upper": mean_upper,
        "expected_lower": sizes * rate_lower,
        "expected_upper": sizes * rate_upper,
        "lower": lower,
        "upper": upper,
        "noise_sd": noise_sd,
        "support": support,
        "rate_lower": rate_lower,
        "rate_upper": rate_upper,
    }


def exceedance(family: Family, threshold: float, eta: Floats, sds: Floats) -> Floats:
    """P(g⁻¹(η) > threshold), for a normal linear predictor η."""
    least, most = {"identity": (-np.inf, np.inf), "log": (0, np.inf), "logit": (0, 1)}[family.link]
    with np.errstate(divide="ignore"):
        boundary = family.linear_predictor(np.clip([threshold], least, most))
    return np.asarray(special.ndtr((eta - boundary) / sds))
