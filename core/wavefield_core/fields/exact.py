"""The exact sampler: white noise times a square root of the covariance."""

from collections.abc import Sequence

import numpy as np

from wavefield_core.arrays import Flags, Floats
from wavefield_core.fields.chebyshev import ChebyshevSeries
from wavefield_core.fields.normals import Stream, mixed_normals
from wavefield_core.fields.sampler import Sampler
from wavefield_core.graphs.graph import Graph


def symmetric_root(graph: Graph, eta: float) -> ChebyshevSeries:
    """(I − ηH)^(−1/2), which no numbering of the nodes can change."""
    return ChebyshevSeries(graph, eta, lambda x: (1 - x) ** -0.5, tolerance=1e-9)


def needs_symmetric_root(etas: Sequence[float], correlation: Floats) -> Flags:
    """The fields whose η is also that of a field correlated with one of another η.

    Two fields A·ξ and B·ζ have the cross-covariance ρ·A·Bᵀ. With Cholesky factors for A and B
    that depends on the order of elimination, unless A = B.
    """
    unequal = np.not_equal.outer(etas, etas) & (correlation != 0)
    return np.isin(etas, np.compress(unequal.any(axis=1), etas)) & np.not_equal(etas, 0)


class ExactSampler(Sampler):
    def __init__(self, graph: Graph, etas: Sequence[float], correlation: Floats) -> None:
        super().__init__(graph, etas, np.compress(~needs_symmetric_root(etas, correlation), etas))
        unfactorised = set(self._etas) - {0.0, *self._factors}
        self._symmetric_roots = {eta: symmetric_root(graph, eta) for eta in unfactorised}

    def sample(self, streams: list[Stream], mixing: Floats) -> Floats:
        values = mixed_normals(streams, mixing, self._graph.n_nodes)
        for field, eta in enumerate(self._etas):
            draws = values[:, field]
            if eta in self._symmetric_roots:
                draws[:] = self._symmetric_roots[eta].times(draws.T).T
            elif eta in self._factors:
                # One by one, as BLAS would round a draw by its place in the batch.
                for draw in draws:
                    draw[:] = self._factors[eta].colour(draw)
        values *= self._scales
        return values
