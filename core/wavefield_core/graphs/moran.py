"""Moran's I: the correlation between the values at the two ends of an edge, and its test."""

import math

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.graphs.graph import Graph

# The variance under randomisation has the divisor (n − 1)(n − 2)(n − 3).
_FEWEST_TESTED = 4


def morans_i(graph: Graph, values: Floats) -> float | None:
    """I = (n / Σ w_st) · Σ w_st z_s z_t / Σ z_s², z being the centred values (Moran 1950).

    A node whose value is NaN is left out, with its edges; the weights are the graph's own, not
    divided by degree. None where I is undefined: no edge is left, or the values are constant.
    """
    return moran_test(graph, values)[0]


def moran_summary(graph: Graph, before: Floats, after: Floats) -> dict[str, float | None]:
    """Moran's I of two sets of residuals, one value a node, each with its p-value."""
    (first, first_p), (second, second_p) = moran_test(graph, before), moran_test(graph, after)
    return {"before": first, "after": second, "before_p_value": first_p, "after_p_value": second_p}


def moran_test(graph: Graph, values: Floats) -> tuple[float | None, float | None]:
    """`morans_i`, and its two-sided p-value under randomisation.

    That is the normal law with the mean and variance that I has over all permutations of the
    values among their nodes (Cliff and Ord's moments). None where permuting cannot change I.
    """
    present = ~np.isnan(values)
    known = values[present]
    if len(known) == 0 or known.min() == known.max():
        return None, None
    indicator = present.astype(np.float64)
    strengths = graph.adjacency @ indicator
    total_weight = indicator @ strengths
    if total_weight == 0:
        return None, None
    centred = np.where(present, values - known.mean(), 0.0)
    centred /= np.abs(centred).max()
    n, squares = len(known), centred @ centred
    statistic = float(n / total_weight * (centred @ (graph.adjacency @ centred)) / squares)
    if n < _FEWEST_TESTED:
        return statistic, None

    # S₁ and S₂ are divided by S₀² here, S₀ being the total weight.
    squared = graph.adjacency if graph.weights is None else graph.adjacency.power(2)
    s1 = 2 * (indicator @ (squared @ indicator)) / total_weight**2
    s2 = 4 * (indicator @ (strengths / total_weight) ** 2)
    kurtosis = n * (centred**2 @ centred**2) / squares**2
    second_moment = (
        n * ((n**2 - 3 * n + 3) * s1 - n * s2 + 3) - kurtosis * ((n**2 - n) * s1 - 2 * n * s2 + 6)
    ) / ((n - 1) * (n - 2) * (n - 3))
    mean = -1 / (n - 1)
    variance = second_moment - mean**2
    if not variance > 1e-9 * mean**2:
        return statistic, None
    return statistic, math.erfc(abs(statistic - mean) / math.sqrt(2 * variance))
