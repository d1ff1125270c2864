"""From a fit's residuals to its standard errors, and to the diagnostics in its summary.

With the kept components V and λ, the design effects δ and τ, and ς̄² the mean of ς²(x_i),

    Var m̂(x) = ς²(x)·(φᵀCφ + δ/n),    C = τ·V·diag(1/λ)·Vᵀ + (I − V·Vᵀ) / ς̄²

The residuals have n − tr(HR) degrees of freedom, H being the hat matrix and R the errors'
correlation. Those of the variance follow Satterthwaite's approximation for a product: the
reciprocals for ς²(x) and for the design effects add up.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from wavefield_core.arrays import Flags, Floats
from wavefield_core.estimators.data import Sample
from wavefield_core.estimators.sieve.fitting.binned_smoother import smooth_squared_residuals
from wavefield_core.estimators.sieve.fitting.design_effect import (
    DesignEffect,
    estimate_design_effect,
    hat_matrix_probes,
)
from wavefield_core.estimators.sieve.fitting.lack_of_fit import estimate_squared_bias
from wavefield_core.estimators.sieve.fitting.normal_equations import fitted_values
from wavefield_core.estimators.sieve.fitting.standardised_rows import StandardisedRows
from wavefield_core.estimators.sieve.fitting.truncated_svd import TruncatedSvd
from wavefield_core.estimators.sieve.stored.scaling_basis import ScalingBasis
from wavefield_core.estimators.sieve.stored.sieve_variance import SieveVariance
from wavefield_core.graphs.lattice import build_path
from wavefield_core.graphs.moran import moran_test

# How many standard errors of lag-one autocorrelation show that rows are in time order.
_SERIAL_CRITICAL_Z = 4.0
# The level with the least error has a squared bias of about 1/(2r) of its variance, and choosing it
# hides that bias from the residuals. This is the least that such a level is credited with.
_MIN_BIAS_TO_VARIANCE = 1 / 3


def estimate_sieve_variance(
    sample: Sample,
    used: Flags,
    rows: StandardisedRows,
    basis: ScalingBasis,
    solution: TruncatedSvd,
    truncation_bound: float,
    *,
    cross_validated: bool,
) -> tuple[SieveVariance, dict[str, Any]]:
    """The model's variance, and its entries in the summary.

    `used` marks `rows` in `sample`. `cross_validated` says that the level was chosen on these rows.
    """
    n_rows, rank = len(rows.response), solution.rank
    fitted = fitted_values(basis, rows, solution.coefficients[np.newaxis])[0]
    fitted.clip(-truncation_bound, truncation_bound, out=fitted)
    residuals = np.subtract(rows.response, fitted, out=fitted)
    squares = rows.weights * residuals**2
    mean_square = float(squares.mean())
    details: dict[str, Any] = {"residual_rmse": rows.response_sd * mean_square**0.5}
    if n_rows <= rank:
        # A fit through every row says nothing of the noise, which may be all of the response.
        squares = np.full(n_rows, 1 / n_rows)
    noise_variance, n_effective = smooth_squared_residuals(
        rows.points, squares, basis.cells.lower, basis.cells.upper
    )
    variances = noise_variance.at(rows.points)

    graph = sample.graph
    if graph is None:
        details["serial"] = (
            _is_serially_correlated(rows, residuals) if sample.serial is None else sample.serial
        )
        graph = build_path(sample.n_rows) if details["serial"] else None
    design_effect = DesignEffect()
    if graph is not None and n_rows > rank and mean_square > 0:
        pearson_residuals = residuals * np.sqrt(rows.weights / variances)
        design_effect = estimate_design_effect(
            graph, used, pearson_residuals, hat_matrix_probes(basis, rows, solution), rank
        )
        on_nodes = np.full(sample.n_rows, np.nan)
        on_nodes[used] = residuals
        statistic, p_value = moran_test(graph, on_nodes)
        details |= {"residual_morans_i": statistic, "residual_morans_i_p_value": p_value}

    residual_dof = max(n_rows - design_effect.hat_trace(rank), (n_rows - rank) / 4, 1.0)
    noise_variance = replace(noise_variance, values=noise_variance.values * (n_rows / residual_dof))
    variances *= n_rows / residual_dof
    pooled = float(variances.mean())
    # What the cut-off drops is not known to be zero: it is as uncertain as the response itself.
    diagonal = design_effect.inflation / solution.eigenvalues - 1 / pooled
    covariance = solution.band(diagonal, basis.band_width)
    covariance[:, 0] += 1 / pooled
    variances *= design_effect.inflation
    squared_bias = estimate_squared_bias(basis, rows, residuals, variances, rank)
    if cross_validated:
        least = _MIN_BIAS_TO_VARIANCE * pooled * design_effect.inflation * rank / n_rows
        squared_bias = np.maximum(squared_bias, least)
    noise_dof = max(n_effective * residual_dof / n_rows, 1.0)
    variance = SieveVariance(
        noise_variance,
        unscaled_covariance=covariance,
        shared_variance=design_effect.mean_excess / n_rows,
        squared_bias=squared_bias,
        mean_dof=1 / (1 / noise_dof + design_effect.inverse_dof),
        noise_dof=noise_dof,
    )
    details |= {
        "noise_sd": rows.response_sd * pooled**0.5,
        "variance_inflation": design_effect.hat_trace(rank) / rank,
    }
    return variance, details


def _is_serially_correlated(rows: StandardisedRows, residuals: Floats) -> bool:
    """A one-sided test of the lag-one autocorrelation, whose standard error is 1/√n."""
    critical_value = _SERIAL_CRITICAL_Z / len(residuals) ** 0.5
    if residuals[1:] @ residuals[:-1] <= critical_value * (residuals @ residuals):
        return False
    # Rows sorted by the response have neighbouring residuals alike, in no order of time.
    steps = np.diff(rows.response)
    return bool(steps.min() < 0 < steps.max())
