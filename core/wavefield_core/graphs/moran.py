"""Moran's I: the correlation between the values at the two ends of an edge."""

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.graphs.graph import Graph


def morans_i(graph: Graph, values: Floats) -> float | None:
    """I = (n / Σ w_st) · Σ w_st z_s z_t / Σ z_s², z being the centred values (Moran 1950).

    A node whose value is NaN is left out, with its edges; the weights are the graph's own, not
    divided by degree. None where I is undefined: no edge is left, or the values are constant.
    """
    present = ~np.isnan(values)
    known = values[present]
    if len(known) == 0 or known.min() == known.max():
        return None
    indicator = present.astype(np.float64)
    total_weight = indicator @ (graph.adjacency @ indicator)
    if total_weight == 0:
        return None
    centred = np.where(present, values - known.mean(), 0.0)
    centred /= np.abs(centred).max()
    products = centred @ (graph.adjacency @ centred)
    return float(len(known) / total_weight * products / (centred @ centred))
