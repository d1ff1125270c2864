"""From a finished fit to the predictor that is stored. The fit is left as it is."""

from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.robust_weights import long_tail_mean
from wavefield_core.estimators.adaptive.fitting.conformal_calibration import calibrate
from wavefield_core.estimators.adaptive.fitting.edge_trends import edge_trends
from wavefield_core.estimators.adaptive.fitting.latent_fit import LatentFit
from wavefield_core.estimators.adaptive.fitting.node_structure import has_nodes
from wavefield_core.estimators.adaptive.fitting.residual_kriging import krige_nodes
from wavefield_core.estimators.adaptive.fitting.stored_units import row_sizes, unit_dispersion
from wavefield_core.estimators.adaptive.fitting.tabulation import tabulate_terms
from wavefield_core.estimators.adaptive.stored.adaptive_model import AdaptiveModel
from wavefield_core.estimators.adaptive.stored.grid_functions import (
    GridFunction,
    GridFunctionSum,
    Singles,
)
from wavefield_core.estimators.adaptive.stored.interval_parts import LogVarianceFunction
from wavefield_core.estimators.adaptive.stored.kriged_field import (
    LEVEL,
    MEAN,
    VARIANCE,
    KrigedField,
    without_nodes,
)
from wavefield_core.estimators.adaptive.stored.predictive_laws import expected_mean

# How far a linear predictor may leave the range that the fit met: as a share of that range, and
# on a log or logit scale.
_BOUNDS_MARGIN, _LINK_MARGIN = 0.25, 1.5
# A mean off the graph grows as the exponential of half the nodes' variance, up to this.
_MAX_LOG_VARIANCE = 9.0
# A field whose κ is below this varies over ten steps or more.
_LONG_RANGE_KAPPA = 0.01
# With more nodes than this the terms' errors are too small for their cancelling to matter.
_MAX_NODES_FOR_LOADINGS = 10_000


def freeze(fit: LatentFit) -> AdaptiveModel:
    model, observations, sample = fit.model, fit.observations, fit.sample
    covariance, residuals = model.covariance, model.residuals
    incidence = covariance.incidence
    intercept, terms = tabulate_terms(fit)
    loo_residuals, loo_variances = covariance.leave_one_out(residuals)
    tail_mean = 0.0
    if model.robust:
        tail_mean, variance = long_tail_mean(loo_residuals, loo_variances, covariance.kept_weights)
        intercept[:2] += tail_mean, variance

    levels, level_variances = fit.terms.regions.levels, fit.terms.regions.variances
    of_field = covariance.fitted_field(residuals)
    eta = model.response - residuals + of_field + tail_mean
    of_context = _context_part(fit, terms)
    from_graph = of_field + incidence.gather(levels) + of_context
    shift = _centring(fit, from_graph, of_context, intercept)
    spread = covariance.dispersion * covariance.posterior.variances + level_variances
    squares = ((from_graph - shift) / covariance.loadings) ** 2 + incidence.gather(spread)
    marginal_variance = float(np.nanmean(incidence.average(squares)))

    if covariance.structure.logarithmic:
        marginal_variance = min(marginal_variance, _MAX_LOG_VARIANCE)

    field = without_nodes(marginal_variance)
    if has_nodes(sample):
        n_outputs = len(intercept) if incidence.n_nodes <= _MAX_NODES_FOR_LOADINGS else 2
        loadings = GridFunctionSum(terms)(fit.terms.transformed, n_outputs)[:, 2:].T
        field = krige_nodes(
            covariance,
            residuals,
            loadings,
            levels - shift,
            level_variances,
            marginal_variance,
            sample.graph,
        )
        # Regions are few, so their average is a poor guide to that of other regions.
        of_average = float(fit.terms.regions.fitted.var()) / fit.terms.regions.n_regions
        field = replace(field, summary=_node_summary(fit, field, eta), centring_variance=of_average)
    plain = eta - from_graph + shift
    return AdaptiveModel(
        family=fit.family,
        overdispersion=covariance.components.overdispersion,
        transforms=fit.terms.transforms,
        exposure_term=len(fit.terms.transforms) > len(sample.covariates),
        context=fit.terms.context,
        response_centre=float(observations.centre),
        response_scale=observations.scale,
        bounds=_bounds(fit, np.concatenate([eta, plain])),
        intercept=intercept,
        terms=terms,
        trees=fit.terms.boosted.trees,
        field=field,
        log_variance=LogVarianceFunction(
            fit.terms.variance_regression.terms,
            unit_dispersion(fit),
            fit.terms.variance_regression.limit,
        ),
        trends=edge_trends(fit.terms.transforms, terms, len(intercept), len(sample.covariates)),
        quantiles=calibrate(
            fit, model.response - loo_residuals + tail_mean, plain, marginal_variance
        ),
    )


def _bounds(fit: LatentFit, fitted: Floats) -> tuple[float, float]:
    """Somewhat beyond the responses or, where those may be infinite under the link, the fit."""
    values, link = fit.observations.values, fit.family.link
    seen = values if link == "identity" else fitted
    if link == "log" and values.any():
        seen = np.minimum(seen, np.log(values.max()))
    margin = _BOUNDS_MARGIN * np.ptp(seen) if link == "identity" else _LINK_MARGIN
    return float(seen.min() - margin), float(seen.max() + margin)


def _context_part(fit: LatentFit, terms: tuple[GridFunction, ...]) -> Floats:
    """What each row's linear predictor would lose off the graph, where it has no context."""
    if not fit.terms.context:
        return np.zeros(len(fit.model.response))
    off_graph = fit.terms.transformed.copy()
    off_graph[len(fit.terms.transforms) :] = np.nan
    total, trees = GridFunctionSum(terms), fit.terms.boosted.trees
    part = total(fit.terms.transformed, 1)[:, 0] - total(off_graph, 1)[:, 0]
    return part + fit.terms.boosted.fitted - trees.at(off_graph) if trees else part


def _centring(fit: LatentFit, from_graph: Floats, of_context: Floats, intercept: Floats) -> float:
    """Move into the `intercept` the average of the context, and of a field confounded with it.

    The terms alone then suit a typical row, and the intercept's variance is no larger than the
    residuals'.
    """
    covariance = fit.model.covariance
    prior, kappa = covariance.components.prior, covariance.components.kappa
    long_range = prior and prior.laplacian and kappa < _LONG_RANGE_KAPPA
    confounded = long_range or fit.terms.regions.n_regions > 1
    shift = float(
        np.average(from_graph if confounded else of_context, weights=fit.observations.precisions)
    )
    intercept[0] += shift
    if not confounded:
        return shift
    noise = covariance.dispersion * float(np.median(covariance.noise_variances))
    noise /= len(from_graph) ** 0.5 if covariance.structure.logarithmic else 1.0
    ratio = max((intercept[1] + intercept[2:] @ intercept[2:]) / (from_graph.var() + noise), 1.0)
    intercept[1] /= ratio
    intercept[2:] /= ratio**0.5
    return shift


def _node_summary(fit: LatentFit, field: KrigedField, eta: Floats) -> Singles:
    """Each node's effect at its own rows' loading, its standard error, and its mean residual."""
    covariance, observations = fit.model.covariance, fit.observations
    incidence, values = covariance.incidence, field.values.astype(np.float64)
    loadings = np.nan_to_num(incidence.average(covariance.loadings), nan=1.0)
    variances = incidence.gather(values[:, VARIANCE]) * covariance.loadings**2
    errors = row_sizes(fit) * (observations.values - expected_mean(fit.family, eta, variances))
    effects = values[:, LEVEL] + loadings * values[:, MEAN]
    columns = [effects, loadings * np.sqrt(values[:, VARIANCE]), incidence.average(errors)]
    return np.column_stack(columns).astype(np.float32)
