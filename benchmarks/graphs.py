"""Random graphs of the four shapes that the benchmarks run on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, spatial
from scipy.sparse.csgraph import minimum_spanning_tree

from wavefield_core.arrays import Floats, Indices


@dataclass(frozen=True)
class Network:
    n_nodes: int
    edges: Indices  # (n_edges, 2), each edge once
    points: Floats | None  # (n_nodes, 2), if the nodes lie in a plane

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        shape = (self.n_nodes, self.n_nodes)
        half = sparse.coo_array((np.ones(len(self.edges)), self.edges.T), shape=shape)
        return (half + half.T).tocsr()


def planar(n_nodes: int, rng: np.random.Generator) -> Network:
    """A Delaunay triangulation of uniform points, numbered in no helpful order."""
    points = rng.random((n_nodes, 2))
    triangles = spatial.Delaunay(points).simplices
    return _network(n_nodes, triangles[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2), points)


def road(n_nodes: int, rng: np.random.Generator) -> Network:
    """Long chains and few loops: a shortest spanning tree, and a tenth of the other streets."""
    streets = planar(n_nodes, rng)
    lengths = np.linalg.norm(np.subtract(*streets.points[streets.edges.T]), axis=1)
    ends = streets.edges.T.astype(np.int32)
    tree = minimum_spanning_tree(sparse.csr_array((lengths, ends), shape=(n_nodes, n_nodes)))
    loops = streets.edges[rng.random(len(lengths)) < 0.1]
    return _network(n_nodes, np.r_[np.column_stack(tree.nonzero()), loops], streets.points)


def lattice(n_nodes: int, rng: np.random.Generator | None = None) -> Network:
    """The square grid nearest in size, numbered row by row."""
    side = round(n_nodes**0.5)
    cells = np.arange(side**2).reshape(side, side)
    steps = [np.column_stack([c[:-1].ravel(), c[1:].ravel()]) for c in (cells, cells.T)]
    points = np.column_stack(np.divmod(cells.ravel(), side)) / side
    return _network(side**2, np.concatenate(steps), points)


def hubs(n_nodes: int, rng: np.random.Generator) -> Network:
    """Each node joins two earlier ones, by far most often the first: degrees follow a power law."""
    later = np.repeat(np.arange(1, n_nodes), 2)
    earlier = (later * rng.random(len(later)) ** 3).astype(np.int64)
    return _network(n_nodes, rng.permutation(n_nodes)[np.column_stack([later, earlier])], None)


SHAPES = {"planar": planar, "road": road, "lattice": lattice, "hubs": hubs}


def _network(n_nodes: int, pairs: Indices, points: Floats | None) -> Network:
    codes = np.unique(pairs.min(axis=1).astype(np.int64) * n_nodes + pairs.max(axis=1))
    return Network(n_nodes, np.column_stack(np.divmod(codes, n_nodes)), points)
