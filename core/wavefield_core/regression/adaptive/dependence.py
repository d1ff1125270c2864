"""Errors that are correlated along a graph: a Gaussian Markov field plus independent noise.

The field's precision is (diag(a) + κI ∓ H) / σ², with H the adjacency scaled to a mean row sum
of 1. A `Family` fixes a and the sign; κ sets the range. Nothing here is ever n × n.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.graphs.cholesky import analyse
from wavefield_core.graphs.graph import Graph

# The search walks on a lattice, so that rounding cannot move its result: log κ and the log of
# the independent variance, each in steps of this size, between these bounds.
_STEP = np.array([0.35, 0.25])
_BOUNDS = ((-26, 6), (-18, 20))
_MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1))
# The log likelihood that dependence must gain over independent errors.
_PRICE = 1.0

Point = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    diagonal: Floats
    sign: float


@dataclass(frozen=True)
class Dependence:
    family: Family
    point: Point

    @property
    def kappa(self) -> float:
        return float(np.exp(self.point[0] * _STEP[0]))

    @property
    def nugget(self) -> float:
        """The variance of the independent noise, as a multiple of σ²."""
        return float(np.exp(self.point[1] * _STEP[1]))


class Network:
    """A graph with the nodes whose response is known, ready for many factorisations."""

    def __init__(self, graph: Graph, observed: Indices) -> None:
        self.graph, self.observed = graph, observed
        strength = graph.adjacency.sum(axis=1)
        self.adjacency = graph.adjacency / strength[strength > 0].mean()
        self._analysis = analyse(graph.adjacency)
        self._log_determinant = cache(lambda *prior: self.factorise(*prior).log_determinant)

    @cached_property
    def families(self) -> tuple[Family, Family, Family]:
        """Each node near its neighbours' average, or near ±η times their sum."""
        adjacency, components = self.adjacency, self.graph.components
        # Without this pull an island, or a small component's level, would have variance 1 / κ.
        averaging = adjacency.sum(axis=1) + 0.5 / np.bincount(components)[components]
        leading = np.ones(self.graph.n_nodes)
        for _ in range(40):
            leading = adjacency @ leading + 0.2 * leading
            leading = np.maximum(leading / leading.max(), 1e-100)
        pushed = adjacency @ leading
        # For any positive v, diag(Hv / v) ± H is semidefinite: no exact eigenvalue is needed.
        summing = np.maximum(pushed / leading, leading @ pushed / (leading @ leading))
        return (
            Family("neighbour average", averaging, 1.0),
            Family("neighbour sum", summing, 1.0),
            Family("neighbour contrast", summing, -1.0),
        )

    def factorise(self, family: Family, kappa: float, evidence: Floats | None = None):
        """The field's precision, plus the precisions of the observed nodes' own noise."""
        diagonal = family.diagonal + kappa
        if evidence is not None:
            diagonal[self.observed] += evidence
        return self._analysis.factorise(-family.sign * self.adjacency.data, diagonal)

    def spread(self, values: Floats) -> Floats:
        """Put (n_observed, ...) values on all the nodes, with zero where there is none."""
        if len(self.observed) == self.graph.n_nodes:
            return np.ascontiguousarray(values)
        everywhere = np.zeros((self.graph.n_nodes, *values.shape[1:]))
        everywhere[self.observed] = values
        return everywhere

    def search(
        self, residuals: Floats, level: Floats, variances: Floats, start: Dependence | None
    ) -> Dependence | None:
        """Maximise the likelihood, with σ² and the coefficient of `level` integrated out.

        `variances` are those of the independent noise, up to a factor. None means independence.
        """
        both = np.column_stack([residuals, level])

        def profile(products: Floats, log_determinant: float) -> float:
            misfit = max(products[0, 0] - products[0, 1] ** 2 / products[1, 1], 1e-300)
            spread = (len(residuals) - 1) * np.log(misfit)
            return float(-0.5 * (spread + log_determinant + np.log(products[1, 1])))

        @cache
        def likelihood(law: Dependence) -> float:
            evidence = 1 / (law.nugget * variances)
            factor = self.factorise(law.family, law.kappa, evidence)
            weighted = both * evidence[:, None]
            field = factor.solve(self.spread(weighted))[self.observed]
            volume = factor.log_determinant - self._log_determinant(law.family, law.kappa)
            return profile(weighted.T @ (both - field), volume - np.log(evidence).sum())

        scaled = self.spread(residuals / np.sqrt(variances))
        attracts = scaled @ (self.adjacency @ scaled) > 0
        starts = [Dependence(f, (-6, -2)) for f in self.families if (f.sign > 0) == attracts]
        if start is None:
            start = max((_climb(likelihood, law, (4,)) for law in starts), key=likelihood)
            best = _climb(likelihood, start, (2, 1))
        else:
            best = _climb(likelihood, start, (2, 1))
            rivals = [replace(best, family=law.family) for law in starts]
            rivals = [_climb(likelihood, law, (4,)) for law in rivals if law != best]
            best = _climb(likelihood, max([best, *rivals], key=likelihood), (2, 1))
        independent = profile(both.T @ (both / variances[:, None]), np.log(variances).sum())
        return best if likelihood(best) > independent + _PRICE else None


def _climb(
    likelihood: Callable[[Dependence], float], law: Dependence, strides: tuple[int, ...]
) -> Dependence:
    for stride in strides:
        moves, failures = list(_MOVES), 0
        while failures < len(moves):
            first, second = (
                min(max(value + stride * move, low), high)
                for value, move, (low, high) in zip(law.point, moves[0], _BOUNDS, strict=True)
            )
            candidate = replace(law, point=(first, second))
            if likelihood(candidate) > likelihood(law) + 0.05:
                law, failures = candidate, 0
            else:
                moves, failures = [*moves[1:], moves[0]], failures + 1
    return law
