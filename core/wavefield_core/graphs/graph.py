"""A simple undirected graph on the nodes 0 .. n - 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wavefield_core.arrays import Floats, Indices, SparseIndices


@dataclass(frozen=True, eq=False)
class Graph:
    """The symmetric adjacency matrix in compressed rows, with sorted columns and no diagonal.

    `weights` has a positive value for each entry of `indices`, or is None when all are 1.
    """

    indptr: SparseIndices
    indices: SparseIndices
    weights: Floats | None = None

    @classmethod
    def from_adjacency(cls, adjacency: sparse.csr_array, *, weighted: bool) -> "Graph":
        """Wrap a symmetric matrix that has an empty diagonal."""
        if not adjacency.has_sorted_indices:
            adjacency = adjacency.sorted_indices()
        return cls(
            adjacency.indptr.astype(np.int32, copy=False),
            adjacency.indices.astype(np.int32, copy=False),
            adjacency.data.astype(np.float64, copy=False) if weighted else None,
        )

    @classmethod
    def from_edges(
        cls, n_nodes: int, source: Indices, target: Indices, weights: Floats | None = None
    ) -> "Graph":
        """Build from pairs in any direction: loops are dropped, repeats merged and averaged."""
        proper = source != target
        ends = (source[proper].astype(np.int32), target[proper].astype(np.int32))
        entries = (np.concatenate(ends), np.concatenate(ends[::-1]))
        shape = (n_nodes, n_nodes)
        counts = sparse.csr_array((np.ones(len(entries[0])), entries), shape=shape)
        if weights is None:
            return cls.from_adjacency(counts, weighted=False)
        totals = sparse.csr_array((np.tile(weights[proper], 2), entries), shape=shape)
        totals.data /= counts.data
        return cls.from_adjacency(totals, weighted=True)

    @property
    def n_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_edges(self) -> int:
        return len(self.indices) // 2

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        values = np.ones(len(self.indices)) if self.weights is None else self.weights
        return sparse.csr_array((values, self.indices, self.indptr), shape=(self.n_nodes,) * 2)

    @cached_property
    def degrees(self) -> Indices:
        """The number of neighbours of each node, whatever the weights."""
        return np.diff(self.indptr).astype(np.int64)

    @cached_property
    def components(self) -> Indices:
        """The label, from 0, of each node's connected component."""
        # On a symmetric matrix the strong components are the components, and need no transpose.
        _, labels = csgraph.connected_components(self.adjacency, connection="strong")
        return np.asarray(labels, dtype=np.int64)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "n_nodes": self.n_nodes,
            "n_edges": self.n_edges,
            "n_components": int(self.components.max(initial=-1)) + 1,
            "n_islands": int(np.count_nonzero(self.degrees == 0)),
        }

    def edges(self) -> tuple[Indices, Indices, Floats | None]:
        """Each edge once, as source < target, with its weight."""
        source = np.repeat(np.arange(self.n_nodes), self.degrees)
        upper = source < self.indices
        weights = None if self.weights is None else self.weights[upper]
        return source[upper], self.indices[upper].astype(np.int64), weights

    def subgraph(self, nodes: Indices) -> "Graph":
        """The graph among `nodes`, renumbered in the order given."""
        among = self.adjacency[nodes][:, nodes]
        return Graph.from_adjacency(among, weighted=self.weights is not None)
