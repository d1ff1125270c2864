"""Pairs of nodes at each graph distance, sampled at a cost that does not grow with the graph."""

import numpy as np

from wavefield_core.arrays import Indices, SparseIndices
from wavefield_core.compiled import kernel
from wavefield_core.graphs.graph import Graph


def nearby_pairs(graph: Graph, centres: Indices, *, each: int, farthest: int) -> Indices:
    """Rows (centre, node, distance) for at most `each` nodes nearest to each centre."""
    return _walk(graph.indptr, graph.indices, centres, each, farthest)


@kernel("(i4[::1], i4[::1], i8[::1], i8, i8)")
def _walk(
    indptr: SparseIndices, indices: SparseIndices, centres: Indices, each: int, farthest: int
) -> Indices:
    pairs = np.empty((len(centres) * each, 3), np.int64)
    reached_from = np.full(len(indptr) - 1, -1, np.int64)
    count = 0
    for centre in centres:
        # The pairs found so far for this centre are the queue of its breadth-first search.
        head, end = count, count + each
        node, distance = centre, 0
        reached_from[centre] = centre
        while distance < farthest:
            for entry in range(indptr[node], indptr[node + 1]):
                if count == end:
                    break
                other = indices[entry]
                if reached_from[other] != centre:
                    reached_from[other] = centre
                    pairs[count, 0], pairs[count, 1], pairs[count, 2] = centre, other, distance + 1
                    count += 1
            if head == count or count == end:
                break
            node, distance = pairs[head, 1], pairs[head, 2]
            head += 1
    return pairs[:count]
