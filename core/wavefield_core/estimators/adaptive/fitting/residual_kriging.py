"""The posterior of the nodes' effects in a finished fit, as the model stores it."""

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.stored.grid_functions import Singles
from wavefield_core.estimators.adaptive.stored.kriged_field import (
    CarConditional,
    KrigedField,
    prior_values,
)
from wavefield_core.graphs.graph import Graph

# At a new node the neighbours' errors are taken to be halfway between independent and identical,
# and the variance to be at most this many times the marginal one.
_ALLOWANCES = {"error_correlation": 0.5, "max_variance_ratio": 2.0}


def krige_nodes(
    covariance: ResidualCovariance,
    residuals: Floats,
    term_loadings: Floats,
    levels: Floats,
    level_variances: Floats,
    marginal_variance: float,
    graph: Graph | None,
) -> KrigedField:
    """Kriging of the residuals, and of the terms' (k, n_rows) loadings, with V taken as known.

    The nodes' `levels` and their variances are added. The `summary` is left for the caller.
    """
    posterior, dispersion = covariance.posterior, covariance.dispersion
    components, counts = covariance.components, covariance.incidence.counts
    sums = covariance.node_sums(np.array([residuals, covariance.loadings]))

    def values_of(means: Floats, variances: Floats) -> Singles:
        variances = dispersion * variances + level_variances
        values = np.column_stack([means[:, 0], variances, levels, np.clip(1 - means[:, 1], 0, 1)])
        return values.astype(np.float32)

    values, observed = values_of(posterior.means(sums), posterior.variances), counts > 0
    has_observed_neighbour = np.zeros(len(counts), np.bool_)
    if graph:
        has_observed_neighbour = graph.adjacency @ observed.astype(np.float64) > 0
        # Of a component with no response the field says no more than of a row off the graph.
        unseen = ~np.isin(graph.components, graph.components[observed])
        values[unseen] = prior_values(marginal_variance)
    field_values = None
    if components.node_variance:
        field_values = values_of(posterior.field_means(sums), posterior.field_variances)
    return KrigedField(
        values,
        counts.astype(np.int32),
        has_observed_neighbour,
        _conditional(covariance),
        np.zeros((len(counts), 3), np.float32),
        np.ascontiguousarray(covariance.krige(term_loadings).T, np.float32),
        field_values,
        dispersion * components.node_variance,
        marginal_variance=marginal_variance,
        scale_exponent=components.scale_exponent * covariance.dependent,
    )


def _conditional(covariance: ResidualCovariance) -> CarConditional:
    field, components = covariance.structure.field, covariance.components
    if not (field and components.prior):
        return CarConditional(1e300, 0.0, 0.0, **_ALLOWANCES)
    prior, precision = components.prior, components.nugget / covariance.dispersion
    edge_precision = precision * float(field.adjacency.data.mean())
    diagonal = 0.0 if prior.laplacian else float(field.diagonal(prior).min())
    return CarConditional(
        base_precision=precision * (components.kappa + diagonal),
        edge_precision=prior.laplacian * edge_precision,
        coupling=prior.sign * edge_precision,
        **_ALLOWANCES,
    )
