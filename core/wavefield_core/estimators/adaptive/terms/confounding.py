"""The combinations of the smooth terms that the nodes' effects could stand in for."""

import numpy as np
from scipy import linalg

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.terms.additive_smoother import AdditiveSmoother

# On a larger graph a few columns hide too little of the field to matter.
_MAX_NODES = 6000
_MAX_COLUMNS, _NODES_PER_COLUMN = 8, 10
_MIN_SHARE = 0.6


def confounded_columns(smoother: AdditiveSmoother, covariance: ResidualCovariance) -> Floats:
    """(k, n_rows) functions in the terms' span that are smooth on the graph, or even at a node.

    They solve  X'SX·b = λ (X'X + penalty)·b,  where S averages over a row's node and, with one
    row a node, over its neighbours. So λ is near 1 only for what is both smooth and in the model.
    REML integrates these out; held at their estimates, they would hide the field that they mimic.
    """
    incidence, field = covariance.incidence, covariance.structure.field
    n_observed = int(np.count_nonzero(incidence.counts))
    most = min(_MAX_COLUMNS, n_observed // _NODES_PER_COLUMN)
    design = smoother.design[1:]
    if incidence.n_nodes > _MAX_NODES or not (field or incidence.repeats) or not most * len(design):
        return design[:0]
    design = design - design.mean(axis=1, keepdims=True)
    sums, counts = incidence.total(design.T), incidence.counts[:, None]
    if field and len(incidence.nodes) < 2 * n_observed:
        sums_around, counts = field.adjacency @ sums, field.adjacency @ counts
        between = sums.T @ (sums_around / np.maximum(counts, 1e-300))
    else:
        between = sums.T @ (sums / np.maximum(counts, 1))
    weight = float(np.mean(covariance.precision_diagonal))
    total = design @ design.T + np.diag(1 / (weight * smoother.prior_variances[1:]))
    total += 1e-9 * np.diag(total.diagonal())
    shares, vectors = linalg.eigh((between + between.T) / 2, total)
    return np.asarray(vectors[:, shares > _MIN_SHARE][:, -most:].T @ design)
