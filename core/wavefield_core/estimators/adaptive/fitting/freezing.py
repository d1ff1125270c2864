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
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction, GridFunctionSum
from wavefield_core.estimators.adaptive.stored.interval_parts import LogVarianceFunction
from wavefield_core.estimators.adaptive.stored.kriged_field import (
    LEVEL,
    MEAN,
    VARIANCE,
    KrigedField,
    without_nodes,
)
from wavefield_core.estimators.adaptive.stored.predictive_laws import expected_mean
from wavefield_core.estimators.adaptive.terms.variance_regression import LOG_VARIANCE_LIMIT

# How far a linear predictor may leave the range that the fit met, as a share of that range.
_BOUNDS_MARGIN = 0.25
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

    levels, level_variances = np.zeros((2, incidence.n_nodes))
    of_field = covariance.fitted_field(residuals)
    eta = model.response - residuals + of_field + tail_mean
    from_graph = of_field + incidence.gather(levels) + _context_part(fit, terms)
    shift = _centring(fit, from_graph, intercept)
    spread = covariance.dispersion * covariance.posterior.variances + level_variances
    squares = ((from_graph - shift) / covariance.loadings) ** 2 + incidence.gather(spread)
    marginal_variance = float(np.nanmean(incidence.average(squares)))

    field = without_nodes(marginal_variance)
    if has_nodes(sample):
        n_outputs = len(intercept) if incidence.n_nodes <= _MAX_NODES_FOR_LOADINGS else 2
        loadings = GridFunctionSum(terms)(fit.transformed, n_outputs)[:, 2:].T
        field = krige_nodes(
            covariance,
            residuals,
            loadings,
            levels - shift,
            level_variances,
            marginal_variance,
            sample.graph,
        )
        field = replace(field, summary=_node_summary(fit, field, eta))
    plain = eta - from_graph + shift
    seen = observations.values if fit.family.link == "identity" else np.concatenate([eta, plain])
    margin = _BOUNDS_MARGIN * np.ptp(seen) + (fit.family.link != "identity")
    return AdaptiveModel(
        family=fit.family,
        overdispersion=covariance.components.overdispersion,
        transforms=fit.transforms,
        exposure_term=len(fit.transforms) > len(sample.covariates),
        context=tuple(
            replace(c, transform=replace(c.transform, complete=False)) for c in fit.context
        ),
        response_centre=float(observations.centre),
        response_scale=observations.scale,
        bounds=(float(seen.min() - margin), float(seen.max() + margin)),
        intercept=intercept,
        terms=terms,
        trees=fit.boosted.trees,
        field=field,
        log_variance=LogVarianceFunction(
            fit.variance_regression.terms, unit_dispersion(fit), LOG_VARIANCE_LIMIT
        ),
        trends=edge_trends(fit.transforms, terms, len(intercept), len(sample.covariates)),
        quantiles=calibrate(
            fit, model.response - loo_residuals + tail_mean, plain, marginal_variance
        ),
    )


def _context_part(fit: LatentFit, terms: tuple[GridFunction, ...]) -> Floats:
    """What each row's linear predictor would lose off the graph, where it has no context."""
    if not fit.context:
        return np.zeros(len(fit.model.response))
    off_graph = fit.transformed.copy()
    off_graph[len(fit.transforms) :] = np.nan
    total, trees = GridFunctionSum(terms), fit.boosted.trees
    part = total(fit.transformed, 1)[:, 0] - total(off_graph, 1)[:, 0]
    return part + fit.boosted.fitted - trees.at(off_graph) if trees else part


def _centring(fit: LatentFit, from_graph: Floats, intercept: Floats) -> float:
    """Move the graph's average part into the `intercept`, where the two are confounded.

    The terms alone then suit a typical row, and the intercept's variance is no larger than the
    residuals'.
    """
    covariance = fit.model.covariance
    prior, kappa = covariance.components.prior, covariance.components.kappa
    if not (fit.context or (prior and prior.laplacian and kappa < _LONG_RANGE_KAPPA)):
        return 0.0
    shift = float(np.average(from_graph, weights=fit.observations.precisions))
    intercept[0] += shift
    noise = covariance.dispersion * float(np.median(covariance.noise_variances))
    ratio = max((intercept[1] + intercept[2:] @ intercept[2:]) / (from_graph.var() + noise), 1.0)
    intercept[1] /= ratio
    intercept[2:] /= ratio**0.5
    return shift


def _node_summary(fit: LatentFit, field: KrigedField, eta: Floats) -> Floats:
    """Each node's effect at its own rows' loading, its standard error, and its mean residual."""
    covariance, observations = fit.model.covariance, fit.observations
    incidence, values = covariance.incidence, field.values
    loadings = np.nan_to_num(incidence.average(covariance.loadings), nan=1.0)
    variances = incidence.gather(values[:, VARIANCE]) * covariance.loadings**2
    errors = row_sizes(fit) * (observations.values - expected_mean(fit.family, eta, variances))
    effects = values[:, LEVEL] + np.minimum(loadings, field.max_loading) * values[:, MEAN]
    columns = [effects, loadings * np.sqrt(values[:, VARIANCE]), incidence.average(errors)]
    return np.column_stack(columns).astype(np.float32)
