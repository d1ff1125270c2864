"""What the two samplers share: fields D^(−1/2)·W, with W ~ N(0, (I − ηH)⁻¹) and D its variances."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from wavefield_core.arrays import Floats
from wavefield_core.errors import LimitExceeded
from wavefield_core.fields.normals import Stream
from wavefield_core.fields.variances import RELATIVE_ERROR, estimate_variances
from wavefield_core.graphs.cholesky import Factor, analyse
from wavefield_core.graphs.graph import Graph

# Enough for any planar graph within the limits; past it, series in H are much the cheaper way.
FACTOR_FLOPS = 5e11

_thread_pools = cache(ThreadpoolController)


class Sampler(ABC):
    def __init__(
        self, graph: Graph, etas: Sequence[float], keep_factors: Collection[float] = ()
    ) -> None:
        """Find each field's scales D^(−1/2), and keep the factors of I − ηH that are asked for."""
        self._graph = graph
        self._etas = np.array(etas, dtype=np.float64) * (graph.n_edges > 0)
        self._scales = np.ones((len(etas), graph.n_nodes))
        self._factors: dict[float, Factor] = {}
        distinct = set(self._etas) - {0.0}
        analysis = None
        with suppress(LimitExceeded):
            analysis = analyse(graph.adjacency, max_flops=FACTOR_FLOPS) if distinct else None
        self._scales_are_estimates = bool(distinct) and analysis is None
        for eta in distinct:
            if analysis is None:
                variances = estimate_variances(graph, eta)
            else:
                # BLAS rounds differently on more threads, and a seed must mean the same anywhere.
                with _thread_pools().limit(limits=1, user_api="blas"):
                    factor = analysis.factorise(-eta * graph.adjacency.data, 1.0)
                    variances = factor.inverse_diagonal()
                if eta in keep_factors:
                    self._factors[eta] = factor
            self._scales[self._etas == eta] = 1 / np.sqrt(variances)

    @abstractmethod
    def sample(self, streams: list[Stream], mixing: Floats) -> Floats:
        """(n_streams, n_fields, n_nodes) values of mean 0 and variance 1.

        At each node the fields' driving noise is `mixing`, whose rows have length 1, times
        independent normals. A draw depends on its own stream alone.
        """

    def notes(self) -> list[str]:
        """Where the draws may fall short of the stated law."""
        if not self._scales_are_estimates:
            return []
        return [
            "The graph is too interconnected to factorise, so each node's variance was set by an "
            f"estimate, with a standard error of at most {RELATIVE_ERROR:.0%}."
        ]
