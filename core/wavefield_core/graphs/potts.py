"""Segmentation of a graph into connected regions, each with one level, under a Potts prior.

A labelling s has the log probability  β Σ_edges w_ij [s_i = s_j] − ½ Σ_nodes p_j (y_j − h_s(j))²,
up to a constant, for values y of precision p and the regions' levels h.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wavefield_core.arrays import Floats, Indices, SparseIndices
from wavefield_core.compiled import kernel


def connected_regions(adjacency: sparse.csr_array, labels: Indices) -> Indices:
    """Number from 0 the connected pieces of each label."""
    alike = adjacency.copy()
    alike.data = 1.0 * (np.repeat(labels, np.diff(adjacency.indptr)) == labels[adjacency.indices])
    alike.eliminate_zeros()
    return np.asarray(csgraph.connected_components(alike, connection="strong")[1], np.int64)


def borders(adjacency: sparse.csr_array, regions: Indices) -> sparse.coo_array:
    """The weight of the edges between every two regions that touch, in both directions."""
    own, other = np.repeat(regions, np.diff(adjacency.indptr)), regions[adjacency.indices]
    cut, size = own != other, int(regions.max()) + 1
    return sparse.csr_array((adjacency.data[cut], (own[cut], other[cut])), (size, size)).tocoo()


def region_levels(regions: Indices, values: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """Each region's weighted mean, and its precision."""
    totals = np.asarray(np.bincount(regions, precisions) + 1e-300, np.float64)
    return np.bincount(regions, precisions * values) / totals, totals


def merge_regions(
    adjacency: sparse.csr_array,
    regions: Indices,
    values: Floats,
    precisions: Floats,
    tension: float,
    least_gain: float,
) -> Indices:
    """Merge regions until each border gains `least_gain` more than `tension` times its weight.

    In each round a region joins the best of its larger neighbours, as in Borůvka's algorithm.
    """
    levels, totals = region_levels(regions, values, precisions)
    between = borders(adjacency, regions)
    while True:
        own, other = between.coords
        gains = 0.5 * (levels[own] - levels[other]) ** 2 / (1 / totals[own] + 1 / totals[other])
        smaller = (totals[own] < totals[other]) | ((totals[own] == totals[other]) & (own < other))
        weak = np.flatnonzero(smaller & (gains < tension * between.data + least_gain))
        if not len(weak):
            return regions
        weak = weak[np.lexsort((gains[weak] / between.data[weak], own[weak]))]
        weak = weak[np.diff(own[weak], prepend=-1) > 0]
        # A region that others join waits for the next round, so that no chain of them collapses.
        weak = weak[~np.isin(own[weak], other[weak])]
        targets = np.arange(len(levels))
        targets[own[weak]] = other[weak]
        merged = np.unique(targets, return_inverse=True)[1]
        regions, between = merged[regions], borders(between.tocsr(), merged)
        levels, totals = region_levels(merged, levels, totals)


def sample_labels(
    adjacency: sparse.csr_array,
    labels: Indices,
    levels: Floats,
    values: Floats,
    precisions: Floats,
    coupling: float,
    sweeps: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Advance `labels` by Gibbs sweeps; return the mean and variance of each node's level."""
    moments = np.zeros((2, len(labels)))
    graph = (adjacency.indptr, adjacency.indices, coupling * adjacency.data)
    for _ in range(sweeps):
        _sweep(*graph, levels, values, precisions, rng.random(len(labels)), labels, moments)
    means, squares = moments / sweeps
    return means, np.maximum(squares - means**2, 0.0)


@kernel("(i4[::1], i4[::1], f8[::1], f8[::1], f8[::1], f8[::1], f8[::1], i8[::1], f8[:, ::1])")
def _sweep(
    indptr: SparseIndices,
    indices: SparseIndices,
    couplings: Floats,
    levels: Floats,
    values: Floats,
    precisions: Floats,
    uniforms: Floats,
    labels: Indices,
    moments: Floats,
) -> None:
    """Redraw each label among those of its neighbours, and add its level's conditional moments."""
    slot_of, offered = np.full(len(levels), -1), np.empty(len(levels), np.int64)
    weights = np.empty(len(levels))
    for node in range(len(labels)):
        n_offered = 0
        for entry in range(indptr[node], indptr[node + 1]):
            label = labels[indices[entry]]
            if slot_of[label] < 0:
                slot_of[label], offered[n_offered], weights[n_offered] = n_offered, label, 0.0
                n_offered += 1
            weights[slot_of[label]] += couplings[entry]
        if n_offered == 0:
            offered[0], n_offered = labels[node], 1
        largest, total = -np.inf, 0.0
        for k in range(n_offered):
            slot_of[offered[k]] = -1
            weights[k] -= 0.5 * precisions[node] * (values[node] - levels[offered[k]]) ** 2
            largest = max(largest, weights[k])
        for k in range(n_offered):
            weights[k] = np.exp(weights[k] - largest) if n_offered > 1 else 1.0
            total += weights[k]
        remaining = uniforms[node]
        for k in range(n_offered):
            share, level = weights[k] / total, levels[offered[k]]
            moments[0, node] += share * level
            moments[1, node] += share * level**2
            if remaining >= 0:
                labels[node] = offered[k]
            remaining -= share
