"""Full lattices, whose adjacency matrix the sine transform diagonalises in any dimension."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.fft import dstn

from wavefield_core.arrays import Floats
from wavefield_core.graphs.build import build_lattice, count_lattice_edges
from wavefield_core.graphs.graph import Graph


@dataclass(frozen=True)
class Lattice:
    """Functions of H are given by their values at `eigenvalues()`."""

    shape: tuple[int, ...]
    diagonals: bool

    def eigenvalues(self) -> Floats:
        paths = [2 * np.cos(np.pi * np.arange(1, size + 1) / (size + 1)) for size in self.shape]
        if self.diagonals:
            return np.asarray(reduce(np.multiply.outer, [1 + path for path in paths]) - 1)
        return reduce(np.add.outer, paths)

    def apply(self, function: Floats, vector: Floats) -> Floats:
        """f(H)·x."""
        waves = dstn(vector.reshape(self.shape), type=1, norm="ortho")
        return np.ravel(dstn(function * waves, type=1, norm="ortho", overwrite_x=True))

    def diagonal(self, function: Floats) -> Floats:
        """The diagonal of f(H)."""
        # Along a path of n nodes, eigenvector k has the squares (1 − cos(2πik / (n+1))) / (n+1).
        for size in self.shape:
            sums = np.fft.fft(np.insert(function, 0, 0, axis=0), axis=0).real
            function = np.moveaxis((sums[0] - sums[1:]) / (size + 1), 0, -1)
        return function.ravel()


def as_lattice(graph: Graph) -> Lattice | None:
    """The lattice that `build_lattice` would make this very graph from, if there is one."""
    if graph.weights is not None or graph.n_nodes == 0 or graph.degrees[0] == 0:
        return None
    # A corner's neighbours lie one stride away along each axis or, with diagonals, at every sum
    # of strides; then each stride follows all the sums of the shorter ones.
    corner = graph.indices[: graph.degrees[0]].astype(np.int64)
    single_strides = 2 ** np.arange(len(corner).bit_length()) - 1
    for strides, diagonals in ((corner, False), (corner[single_strides], True)):
        sizes, remainders = np.divmod(np.append(strides[1:], graph.n_nodes), strides)
        shape = tuple(sizes[::-1].tolist())
        if strides[0] != 1 or remainders.any():
            continue
        if count_lattice_edges(shape, diagonals=diagonals) == graph.n_edges:
            built = build_lattice(shape, diagonals=diagonals)
            if np.array_equal(built.indptr, graph.indptr) and np.array_equal(
                built.indices, graph.indices
            ):
                return Lattice(shape, diagonals)
    return None
