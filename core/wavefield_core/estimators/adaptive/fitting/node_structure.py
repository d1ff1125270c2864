"""Which effects of nodes a sample can tell apart from its noise."""

import numpy as np

from wavefield_core.estimators.adaptive.covariance.variance_components import (
    NODE,
    OVERDISPERSION,
    NodeStructure,
)
from wavefield_core.estimators.adaptive.fitting.response_kinds import is_whole
from wavefield_core.estimators.data import Sample
from wavefield_core.families import Family, FamilyName
from wavefield_core.gmrf.incidence import Incidence
from wavefield_core.gmrf.priors import LatentField

_MIN_NODES_FOR_FIELD, _MIN_AMOUNTS = 12, 15


def has_nodes(sample: Sample) -> bool:
    return sample.graph is not None or sample.nodes is not None


def all_rows_incidence(sample: Sample) -> Incidence:
    """With neither a graph nor groups, each row is a node."""
    nodes = sample.row_nodes
    return Incidence(nodes, sample.graph.n_nodes if sample.graph else int(nodes.max()) + 1)


def node_structure(sample: Sample, name: FamilyName) -> NodeStructure:
    """A node's own effect shows in repeated rows, or as more spread than counts can have alone.

    With one row a node, that spread is the node's under `poisson` and `binomial`, and noise under
    `negative_binomial`.
    """
    present, graph, everywhere = sample.response.present, sample.graph, all_rows_incidence(sample)
    incidence = Incidence(everywhere.nodes[present], everywhere.n_nodes)
    y, n_observed = sample.response.values[present], int(np.count_nonzero(incidence.counts))
    if name == "tweedie" and np.count_nonzero(y) < min(_MIN_AMOUNTS, len(y) / 2):
        # A fit that passed through so few amounts would leave no sign of their noise.
        return NodeStructure(incidence, logarithmic=True, least_dispersion=1.0)
    field = None
    if graph and graph.n_edges and n_observed >= _MIN_NODES_FOR_FIELD:
        field = LatentField(graph)
    trials = sample.trials.values[present] if sample.trials else 1.0
    many_trials = name == "binomial" and bool(np.max(trials) > 1 or not is_whole(y))
    of_nodes = (incidence.repeats or name == "poisson" or many_trials) and n_observed > 1
    of_rows = name == "negative_binomial" or (many_trials and incidence.repeats)
    free_axes = (NODE,) * of_nodes + (OVERDISPERSION,) * of_rows
    return NodeStructure(incidence, field, free_axes, Family(name).discrete, name != "gaussian")
