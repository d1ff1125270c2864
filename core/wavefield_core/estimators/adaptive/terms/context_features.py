"""The covariates that a graph could give its nodes: degrees, and what lies around them.

A house among large houses is dear whatever its own size. That is no effect of its own
covariates, and unlike the field it reaches where no response was observed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.gmrf.priors import LatentField

# An average over about seven steps on the graph.
_WIDE_KAPPA = 0.02


@dataclass(frozen=True, eq=False)
class ContextCandidate:
    """`values` at every node, and the `sources` whose mean over its neighbours a new node takes."""

    name: str
    values: Floats
    sources: Floats | None = None


def context_candidates(
    field: LatentField, at_nodes: Mapping[str, Floats]
) -> list[ContextCandidate]:
    """The log degree, and the neighbours' and a wider mean of some values, NaN where unknown."""
    candidates = [ContextCandidate("log degree", np.log1p(field.graph.degrees))]
    if not at_nodes:
        return candidates
    sources = np.array([_filled(field, _winsorised(values)) for values in at_nodes.values()])
    centres = sources.mean(axis=1, keepdims=True)
    wide = centres + field.local_average(sources - centres, _WIDE_KAPPA)
    wide[:, field.graph.degrees == 0] = centres
    for name, own, around in zip(at_nodes, sources, wide, strict=True):
        near = _neighbour_means(field, own)
        candidates.append(ContextCandidate(f"neighbours' {name}", near, own))
        candidates.append(
            ContextCandidate(f"second neighbours' {name}", _neighbour_means(field, near), near)
        )
        candidates.append(ContextCandidate(f"surrounding {name}", around, around))
    return candidates


def _winsorised(values: Floats) -> Floats:
    """One wild value must not colour all the nodes around it."""
    low, high = np.quantile(values[~np.isnan(values)], [0.02, 0.98], method="nearest")
    return np.clip(values, 2 * low - high, 2 * high - low) if low < high else values


def _neighbour_means(field: LatentField, values: Floats) -> Floats:
    """The mean of the values that are known, or of all nodes where no neighbour's is."""
    known, overall = ~np.isnan(values), np.nanmean(values)
    weights = field.adjacency @ known.astype(np.float64)
    sums = field.adjacency @ np.where(known, values - overall, 0.0)
    return np.asarray(overall + sums / np.maximum(weights, 1e-300))


def _filled(field: LatentField, values: Floats) -> Floats:
    missing = np.isnan(values)
    return np.where(missing, _neighbour_means(field, values), values) if missing.any() else values
