"""Errors that are correlated along a graph: a Gaussian Markov field plus independent noise.

The field's precision is (diag(a) + κI ∓ H) / σ², with H the adjacency scaled to a mean row sum
of 1. A `Family` fixes a and the sign; κ sets the range. Nothing here is ever n × n.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.graphs.graph import Graph
from wavefield_core.regression.adaptive.solvers import Solver, solver_for
from wavefield_core.threads import available_threads, thread_map

# The search walks on a lattice, so that rounding cannot move its result: log κ and the log of
# the independent variance, each in steps of this size, between these bounds.
_STEP = (0.35, 0.25)
_BOUNDS = ((-26, 0), (-18, 22))
_START = (-6, -2)
_MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1))
# The log likelihood that dependence must gain over independent errors.
_PRICE = 1.5
# A family that loses by this much is not tried again.
_DECISIVE = 40.0
_THREADED_NODES = 5000

# The lengths of the steps with which a search ends.
Strides = tuple[int, ...]
COARSE, FINE = (4,), (2, 1)


@dataclass(frozen=True)
class Family:
    """A node lies near its neighbours' average, or near `sign` · η times their sum.

    The second kind is rescaled to have the same variance at every node, as simulated fields do.
    """

    name: str
    averages: bool
    sign: float


FAMILIES = (
    Family("neighbour average", True, 1.0),
    Family("neighbour sum", False, 1.0),
    Family("neighbour contrast", False, -1.0),
)


@dataclass(frozen=True)
class Dependence:
    """The field is multiplied by the errors' scale at x, raised to `exponent`."""

    family: Family
    point: tuple[int, int]
    exponent: float = 1.0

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
        sums = graph.adjacency.sum(axis=1)
        self.adjacency = graph.adjacency / sums[sums > 0].mean()
        self._factorise, self.exact = solver_for(graph)
        self.settled = False
        self._priors: dict[tuple[Family, float], tuple[Floats, float]] = {}

    def diagonal(self, averages: bool) -> Floats:
        return self._averaging_diagonal if averages else self._summing_diagonal

    @cached_property
    def _averaging_diagonal(self) -> Floats:
        # Without this pull an island, or a small component's level, would have variance 1 / κ.
        sizes = np.bincount(self.graph.components)[self.graph.components]
        return np.asarray(self.adjacency.sum(axis=1) + 0.5 / sizes)

    @cached_property
    def _summing_diagonal(self) -> Floats:
        adjacency = self.adjacency
        leading = np.ones(self.graph.n_nodes)
        for _ in range(40):
            leading = adjacency @ leading + 0.2 * leading
            leading = np.maximum(leading / leading.max(), 1e-100)
        pushed = adjacency @ leading
        # For any positive v, diag(Hv / v) ± H is semidefinite: no exact eigenvalue is needed.
        return np.asarray(np.maximum(pushed / leading, leading @ pushed / (leading @ leading)))

    def prior(self, family: Family, kappa: float) -> tuple[Floats, float]:
        """What multiplies each row and column of the precision, and then its log determinant."""
        if (family, kappa) not in self._priors:
            self._priors[family, kappa] = self._prior(family, kappa)
        return self._priors[family, kappa]

    def _prior(self, family: Family, kappa: float) -> tuple[Floats, float]:
        couplings = -family.sign * self.adjacency.data
        factor = self._factorise(couplings, self.diagonal(family.averages) + kappa)
        if family.averages:
            return np.broadcast_to(1.0, self.graph.n_nodes), factor.log_determinant
        stretch = np.sqrt(factor.inverse_diagonal())
        stretch /= np.median(stretch)
        return stretch, factor.log_determinant + 2 * float(np.log(stretch).sum())

    def posterior(self, law: Dependence, evidence: Floats) -> Solver:
        """The field's precision plus `evidence`, that of the observed nodes' own noise."""
        couplings = -law.family.sign * self.adjacency.data
        diagonal = self.diagonal(law.family.averages) + law.kappa
        if not law.family.averages:
            stretch = self.prior(law.family, law.kappa)[0]
            couplings *= np.repeat(stretch, self.graph.degrees) * stretch[self.graph.indices]
            diagonal *= stretch**2
        diagonal[self.observed] += evidence
        return self._factorise(couplings, diagonal)

    def local_average(self, values: Floats, kappa: float) -> Floats:
        """Average (k, n_nodes) values over about 1 / √κ steps around each node."""
        factor = self._factorise(-self.adjacency.data, self.diagonal(True) + kappa)
        sums = factor.solve(np.column_stack([np.ones(values.shape[1]), *values]))
        return (sums[:, 1:] / sums[:, :1]).T

    def gather(self, values: Floats) -> Floats:
        """The observed nodes' part of (n_nodes, ...) values."""
        return values if len(self.observed) == self.graph.n_nodes else values[self.observed]

    def spread(self, values: Floats) -> Floats:
        """Put (n_observed, ...) values on all the nodes, with zero where there is none."""
        if len(self.observed) == self.graph.n_nodes:
            return values
        everywhere = np.zeros((self.graph.n_nodes, *values.shape[1:]))
        everywhere[self.observed] = values
        return everywhere


@dataclass(frozen=True)
class _Verdict:
    """A law's log likelihood, and under it the estimate of the level with its variance."""

    likelihood: float
    level: float
    variance: float


class Likelihood:
    """The likelihood of laws for given residuals, with σ² and the level integrated out."""

    def __init__(self, network: Network, residuals: Floats, scale: Floats, variances: Floats):
        """`variances` are those of the independent noise, up to a factor."""
        self._network, self._variances = network, variances
        self._scale, self._both = scale, np.column_stack([residuals, np.ones(len(scale))])
        self._exponents = (0.0, 0.5, 1.0) if scale.std() > 0.05 else (1.0,)
        # A gain that is slight for each row is not worth further factorisations.
        self.tolerance = 0.05 + 2e-5 * len(residuals)
        self._verdicts: dict[Dependence | None, _Verdict] = {}
        scaled = network.spread(residuals / np.sqrt(variances))
        attracts = scaled @ (network.adjacency @ scaled) > 0
        self._families = [family for family in FAMILIES if (family.sign > 0) == attracts]

    def __call__(self, law: Dependence | None) -> float:
        """The log likelihood, with a faint preference for short ranges where it is flat."""
        return self._verdict(law).likelihood + (0.25 * np.log(law.kappa / 0.1) if law else 0.0)

    def _judge(self, law: Dependence | None) -> _Verdict:
        network, both = self._network, self._both
        evidence = 1 / (self._variances * (law.nugget if law else 1.0))
        weighted, volume = both * evidence[:, None], -np.log(evidence).sum()
        if law:
            loading = self._scale[:, None] ** law.exponent
            factor = network.posterior(law, evidence * loading[:, 0] ** 2)
            both = both - loading * network.gather(factor.solve(network.spread(loading * weighted)))
            volume += factor.log_determinant - network.prior(law.family, law.kappa)[1]
        (squares, cross), (_, mass) = weighted.T @ both
        misfit, freedom = max(squares - cross**2 / mass, 1e-300), len(both) - 1
        # Bethe's determinant misses the one smooth mode, whose term the level's would cancel.
        volume += np.log(mass if network.exact else evidence.sum())
        likelihood = -0.5 * (freedom * np.log(misfit) + volume)
        return _Verdict(likelihood, cross / mass, misfit / freedom / mass)

    def foresee(self, laws: Sequence[Dependence]) -> None:
        """Judge on spare threads the first few laws that have not been, which may be next."""
        if self._network.graph.n_nodes >= _THREADED_NODES and laws[0] not in self._verdicts:
            fresh = [law for law in dict.fromkeys(laws) if law not in self._verdicts]
            thread_map(self, fresh[: min(available_threads(), 3)])

    def _verdict(self, law: Dependence | None) -> _Verdict:
        if law not in self._verdicts:
            self._verdicts[law] = self._judge(law)
        return self._verdicts[law]

    def best(self, start: Dependence | None, strides: Strides) -> Dependence | None:
        """Climb from `start`, if there is one, in each family. None means independence."""
        origin = start or Dependence(FAMILIES[0], _START)
        families = self._families
        if start and start.family in families and self._network.settled:
            families = [start.family]
        rivals = []
        for family in families:
            origin = replace(origin, family=family)
            origin = _climb(self, origin, strides[0] if origin == start else 4)
            rivals.append(origin)
        best = max(rivals, key=self)
        self._network.settled |= self(best) > min(map(self, rivals)) + _DECISIVE
        other = max((replace(best, exponent=exponent) for exponent in self._exponents), key=self)
        best = other if self(other) > self(best) + 2 else best
        for stride in strides:
            best = _climb(self, best, stride)
        return best if self(best) > self(None) + _PRICE else None

    def doubt(self, chosen: Dependence | None) -> float:
        """How many times the level's variance grows once the law is admitted to be uncertain.

        The level rests on the longest range, which is what the data say least about.
        """
        centre = chosen or Dependence(FAMILIES[1], (-2, 6))
        # The likelihood falls away from the centre, so stop where it has become negligible.
        laws = [centre]
        for steps in ((-2, -4, -6, -8), (2, 4)):
            side = (_moved(centre, (step, -step // 4), 1) for step in steps)
            laws += takewhile(lambda law: self(law) > self(centre) - 10, side)
        laws = list(dict.fromkeys(laws))
        verdicts, taken = [self._verdict(law) for law in laws], self._verdict(chosen)
        logs = np.array([self(law) for law in laws])
        spreads = [v.variance + (v.level - taken.level) ** 2 for v in verdicts]
        return max(
            float(np.average(spreads, weights=np.exp(logs - logs.max()))) / taken.variance, 1
        )


def _moved(law: Dependence, move: tuple[int, int], stride: int) -> Dependence:
    first, second = (
        min(max(value + stride * step, low), high)
        for value, step, (low, high) in zip(law.point, move, _BOUNDS, strict=True)
    )
    return replace(law, point=(first, second))


def _climb(likelihood: Likelihood, law: Dependence, stride: int) -> Dependence:
    moves, failures = list(_MOVES), 0
    while failures < len(moves):
        ahead = [_moved(law, move, stride) for move in moves[: len(moves) - failures]]
        likelihood.foresee(ahead)
        candidate = ahead[0]
        if likelihood(candidate) > likelihood(law) + likelihood.tolerance:
            law, failures = candidate, 0
        else:
            moves, failures = [*moves[1:], moves[0]], failures + 1
    return law
