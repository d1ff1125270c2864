"""The compiled pass from a row's sums to its linear predictor, with variances and intervals."""

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.compiled import kernel
from wavefield_core.estimators.adaptive.stored.grid_functions import Singles
from wavefield_core.estimators.adaptive.stored.kriged_field import (
    INTERCEPT_WEIGHT,
    LEVEL,
    MEAN,
    VARIANCE,
)

# The rows that `write_link_scale` fills: the first four always, the rest with diagnostics. Those
# named like a column of the reply are that column under the identity link.
ROWS = (
    *("prediction", "baseline", "node_part", "node_variance"),
    *("mean", "neighbourhood", "std_error", "mean_lower", "mean_upper"),
    *("expected_lower", "expected_upper", "lower", "upper", "noise_sd", "support"),
    *("expected_sd", "marginal_variance", "dispersion", "down", "up"),
)
N_POINT_ROWS = 4


@kernel(
    "(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f4[:, ::1], f4[:, ::1], i8[::1], "
    "f8[:, ::1], f8[::1], UniTuple(f8, 5), f8[:, ::1])"
)
def write_link_scale(
    sums: Floats,
    plain_sums: Floats,
    log_variances: Floats,
    plain_log_variances: Floats,
    field: Singles,
    kriged_loadings: Singles,
    nodes: Indices,
    trends: Floats,
    scalars: Floats,
    quantiles: tuple[float, float, float, float, float],
    out: Floats,
) -> None:
    """Fill as many of `ROWS` as `out` has room for.

    The `plain` sums leave out the nodes' context. `trends` has each row's extrapolated part and
    its variance. The prediction interval's half widths are multiples of
    √(variance of m + noise variance + ς^2γ · kriging variance).
    """
    centre, scale, lowest, highest = scalars[:4]
    scale_exponent, max_loading, marginal_variance, centring_variance = scalars[4:8]
    nugget_variance, log_variance_limit, tree_variance, far_variance_share = scalars[8:12]
    intercept = scalars[12:]
    student, near_down, near_up, far_down, far_up = quantiles
    for row in range(len(sums)):
        log_variance = min(max(log_variances[row, 0], -log_variance_limit), log_variance_limit)
        loading = np.exp(0.5 * scale_exponent * log_variance)
        bounded = min(max(intercept[0] + sums[row, 0], lowest), highest)
        kriged = field[row, LEVEL] + min(loading, max_loading) * field[row, MEAN]
        node_part = scale * min(max(kriged, lowest - bounded), highest - bounded)
        prediction = centre + scale * (bounded + trends[0, row]) + node_part
        node_variance = loading**2 * field[row, VARIANCE]
        out[0, row], out[1, row] = prediction, centre + scale * (bounded - sums[row, 0])
        out[2, row], out[3, row] = node_part, node_variance
        if len(out) == N_POINT_ROWS:
            continue
        plain = min(max(intercept[0] + plain_sums[row, 0], lowest), highest)
        mean = centre + scale * (plain + trends[0, row])
        plain_log_variance = min(
            max(plain_log_variances[row, 0], -log_variance_limit), log_variance_limit
        )
        ratio, plain_ratio = np.exp(log_variance), np.exp(plain_log_variance)
        # Kriging cancels most of an error in the intercept, so less of it reaches a prediction.
        weight = field[row, INTERCEPT_WEIGHT]
        mean_variance = plain_sums[row, 1] + trends[1, row] + tree_variance * plain_ratio
        mean_variance += intercept[1] + centring_variance
        uncancelled = sums[row, 1] + trends[1, row] + tree_variance * ratio
        uncancelled += weight**2 * intercept[1]
        for k in range(2, sums.shape[1]):
            mean_variance += (plain_sums[row, k] + intercept[k]) ** 2
            error = sums[row, k] + weight * intercept[k]
            if nodes[row] >= 0 and k - 2 < kriged_loadings.shape[1]:
                error -= loading * kriged_loadings[nodes[row], k - 2]
            uncancelled += error**2
        dispersion, far_weight = nugget_variance * ratio, 1.0
        if marginal_variance > 0:
            far_weight = min(field[row, VARIANCE] / far_variance_share / marginal_variance, 1.0)
        down = near_down + far_weight * (far_down - near_down)
        up = near_up + far_weight * (far_up - near_up)
        sd = scale * np.sqrt(uncancelled + dispersion + node_variance)
        std_error = scale * np.sqrt(mean_variance)
        expected_sd = scale * np.sqrt(uncancelled + node_variance)
        marginal = np.exp(scale_exponent * plain_log_variance) * marginal_variance
        residual_variance = nugget_variance * plain_ratio + marginal
        out[4, row], out[5, row], out[6, row] = (
            mean,
            scale * (bounded - plain) + node_part,
            std_error,
        )
        out[7, row], out[8, row] = mean - student * std_error, mean + student * std_error
        out[9, row] = prediction - student * expected_sd
        out[10, row] = prediction + student * expected_sd
        out[11, row], out[12, row] = prediction - down * sd, prediction + up * sd
        out[13, row] = scale * np.sqrt(residual_variance)
        out[14, row] = residual_variance / mean_variance
        out[15, row], out[16, row], out[17, row] = expected_sd, marginal, dispersion
        out[18, row], out[19, row] = down, up
