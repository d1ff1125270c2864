"""Conditional autoregressive (CAR) priors for a field on a graph that is observed with noise.

With H the adjacency scaled to a mean row sum of 1, the field's precision is a multiple of Q:

    proper CAR     Q = L + κI,  with L = diag(H1 + 0.5 / size of the component) − H
    second order   Q = (L + κI)²
    scaled CAR     Q = S (A + κI − H) S
    negative CAR   Q = S (A + κI + H) S

A is diagonal and near H's largest eigenvalue, and the diagonal S gives every node the same
variance. The range grows as κ falls. See Rue and Held (2005). No matrix here is dense.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from wavefield_core.arrays import Floats
from wavefield_core.gmrf.solvers import PrecisionSolver, solver_for
from wavefield_core.graphs.graph import Graph

# The second-order precision is offered while it has at most this many entries for each of the
# first-order one's, and this many in all.
_SECOND_ORDER_GROWTH, _SECOND_ORDER_ENTRIES = 30, 6_000_000


@dataclass(frozen=True)
class FieldPrior:
    """The form of Q, under the `name` that a model's summary shows.

    With a `laplacian`, a node's conditional mean is near its neighbours' average. Otherwise it
    is a multiple, of the given `sign`, of their sum.
    """

    name: str
    laplacian: bool
    sign: float = 1.0
    second_order: bool = False


PROPER_CAR = FieldPrior("neighbour average", laplacian=True)
SECOND_ORDER = FieldPrior("smooth trend", laplacian=True, second_order=True)
SCALED_CAR = FieldPrior("neighbour sum", laplacian=False)
NEGATIVE_CAR = FieldPrior("neighbour contrast", laplacian=False, sign=-1.0)


class LatentField:
    """A field on the nodes of a graph.

    The sparsity pattern is analysed once, for many factorisations. `exact` is false where log
    determinants and variances are Bethe's approximation.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        row_sums = graph.adjacency.sum(axis=1)
        self.adjacency = graph.adjacency / row_sums[row_sums > 0].mean()
        self._factorise, self.exact = solver_for(graph)
        self._normalisations: dict[tuple[FieldPrior, float], tuple[Floats, float]] = {}

    def diagonal(self, prior: FieldPrior) -> Floats:
        """The diagonal of L, or that of A."""
        return self._laplacian_diagonal if prior.laplacian else self._eigenvalue_diagonal

    @cached_property
    def _laplacian_diagonal(self) -> Floats:
        # Without this ridge an island, or a small component's mean, would have variance 1 / κ.
        sizes = np.bincount(self.graph.components)[self.graph.components]
        return np.asarray(self.adjacency.sum(axis=1) + 0.5 / sizes)

    @cached_property
    def _eigenvalue_diagonal(self) -> Floats:
        """max(Hv / v, v'Hv / v'v), with v the leading eigenvector by power iteration."""
        adjacency = self.adjacency
        leading = np.ones(self.graph.n_nodes)
        for _ in range(40):
            leading = adjacency @ leading + 0.2 * leading
            leading = np.maximum(leading / leading.max(), 1e-100)
        image = adjacency @ leading
        # For any positive v, diag(Hv / v) ± H is semidefinite: no exact eigenvalue is needed.
        return np.asarray(np.maximum(image / leading, leading @ image / (leading @ leading)))

    @cached_property
    def second_order(self) -> "_SecondOrderPrecision | None":
        """The means to factorise (L + κI)², or None where that would cost too much."""
        entries = int(self.graph.degrees @ self.graph.degrees)
        most = min(_SECOND_ORDER_GROWTH * self.adjacency.nnz, _SECOND_ORDER_ENTRIES)
        if not self.exact or entries > most:
            return None
        laplacian = sparse.diags_array(self._laplacian_diagonal) - self.adjacency
        precision = _SecondOrderPrecision(laplacian)
        return precision if precision.exact else None

    def prior_log_determinant(self, prior: FieldPrior, kappa: float) -> float:
        """log |Q|."""
        return self._normalisation(prior, kappa)[1]

    def _normalisation(self, prior: FieldPrior, kappa: float) -> tuple[Floats, float]:
        """The diagonal of S, and log |Q|."""
        if (prior, kappa) not in self._normalisations:
            self._normalisations[prior, kappa] = self._normalise(prior, kappa)
        return self._normalisations[prior, kappa]

    def _normalise(self, prior: FieldPrior, kappa: float) -> tuple[Floats, float]:
        factor = self._factorise(*self._first_order(prior, kappa))
        if prior.laplacian:
            order = 1 + prior.second_order
            return np.broadcast_to(1.0, self.graph.n_nodes), order * factor.log_determinant
        scaling = np.sqrt(factor.inverse_diagonal())
        scaling /= np.median(scaling)
        return scaling, factor.log_determinant + 2 * float(np.log(scaling).sum())

    def _first_order(self, prior: FieldPrior, kappa: float) -> tuple[Floats, Floats]:
        """The entries on the edges and on the diagonal, before any scaling or squaring."""
        return -prior.sign * self.adjacency.data, self.diagonal(prior) + kappa

    def posterior_precision(
        self, prior: FieldPrior, kappa: float, data_precisions: Floats
    ) -> PrecisionSolver:
        """Q + diag(`data_precisions`), ready to solve."""
        if prior.second_order and self.second_order:
            return self.second_order.posterior_precision(kappa, data_precisions)
        off_diagonal, diagonal = self._first_order(prior, kappa)
        if not prior.laplacian:
            scaling = self._normalisation(prior, kappa)[0]
            off_diagonal *= np.repeat(scaling, self.graph.degrees) * scaling[self.graph.indices]
            diagonal *= scaling**2
        return self._factorise(off_diagonal, diagonal + data_precisions)

    def local_average(self, values: Floats, kappa: float) -> Floats:
        """(L + κI)⁻¹v / (L + κI)⁻¹1 for (k, n_nodes) values v: a mean over about 1 / √κ steps."""
        factor = self._factorise(*self._first_order(PROPER_CAR, kappa))
        sums = factor.solve(np.column_stack([np.ones(values.shape[1]), *values]))
        return (sums[:, 1:] / sums[:, :1]).T


class _SecondOrderPrecision:
    """(L + κI)² = L² + 2κL + κ²I, on the graph that joins nodes up to two steps apart."""

    def __init__(self, laplacian: sparse.csr_array) -> None:
        # One complex matrix keeps L² and L on the same pattern.
        both = (laplacian @ laplacian + 1j * laplacian).tocsr()
        self._diagonal = both.diagonal()
        both = both - sparse.diags_array(self._diagonal)
        both.eliminate_zeros()
        both.sort_indices()
        self._off_diagonal = both.data
        self._factorise, self.exact = solver_for(Graph.from_adjacency(both, weighted=False))

    def posterior_precision(self, kappa: float, data_precisions: Floats) -> PrecisionSolver:
        off_diagonal, diagonal = (
            z.real + 2 * kappa * z.imag for z in (self._off_diagonal, self._diagonal)
        )
        return self._factorise(off_diagonal, diagonal + kappa**2 + data_precisions)
