"""The posterior of every node's effect, stored so that predicting is a look-up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from wavefield_core.arrays import Flags, Floats, Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.adaptive.stored.grid_functions import Singles

# A node's values: the kriging mean and variance, a level that no loading scales, and the
# share of an error in the intercept that kriging does not cancel (1 − Σ kriging weights).
MEAN, VARIANCE, LEVEL, INTERCEPT_WEIGHT = range(4)


def prior_values(variance: float) -> list[float]:
    """The four values of a node about which the responses say nothing."""
    return [0.0, variance, 0.0, 1.0]


@dataclass(frozen=True)
class CarConditional:
    """The field at a new node, given its d neighbours:

        u | neighbours ~ N(`coupling` · Σ u_j / q, 1 / q),
        q = max(`base_precision` + d · `edge_precision`, d · |`coupling`|).

    The neighbours' kriging errors add to that variance, as if every two had the correlation
    `error_correlation`. The sum is at most `max_variance_ratio` times the marginal variance.
    """

    base_precision: float
    edge_precision: float
    coupling: float
    error_correlation: float
    max_variance_ratio: float


@dataclass(frozen=True, eq=False)
class KrigedField:
    """The nodes' (n_nodes, 4) `values`. At a node with covariates x the linear predictor gains

        LEVEL + min(ς(x)^`scale_exponent`, `max_loading`) · MEAN.

    A row off the graph has neither part, and the `marginal_variance`. Where nodes also have
    independent effects, of the `node_variance`, new nodes draw on `field_values`, which lack them.
    `kriged_loadings` is the part of the terms' shared errors that a node's effect cancels.
    `centring_variance` is that of their average, which the mean off the graph takes in.
    `summary` has each node's whole effect, its standard error and its mean residual.
    """

    values: Singles
    n_rows: NDArray[np.int32]
    has_observed_neighbour: Flags
    new_node: CarConditional
    summary: Singles
    kriged_loadings: Singles
    field_values: Singles | None = None
    node_variance: float = 0.0
    centring_variance: float = 0.0
    marginal_variance: float = 0.0
    scale_exponent: float = 0.0
    max_loading: float = np.inf

    @cached_property
    def _with_off_graph(self) -> tuple[Singles, Flags]:
        """A last row for rows off the graph, which is where node −1 points."""
        values = np.vstack([self.values, prior_values(self.marginal_variance)], dtype=np.float32)
        return values, np.append(~self.has_observed_neighbour, True)

    def at(
        self, nodes: Indices, new: Indices, neighbours: sparse.csr_array | None
    ) -> tuple[Singles, Flags]:
        """Each row's four values, and whether none of its neighbours is observed.

        The rows numbered in `new` are new nodes, and `neighbours` has a row for each of them.
        """
        all_values, flags = self._with_off_graph
        values, no_observed_neighbour = all_values.take(nodes, axis=0), flags.take(nodes)
        if neighbours is not None:
            values[new], no_observed_neighbour[new] = self._at_new_nodes(neighbours)
        return values, no_observed_neighbour

    def _at_new_nodes(self, neighbours: sparse.csr_array) -> tuple[Floats, Flags]:
        car, starts, degrees = self.new_node, neighbours.indptr[:-1], np.diff(neighbours.indptr)
        source = self.values if self.field_values is None else self.field_values
        of_neighbours = source[neighbours.indices].astype(np.float64)
        values = np.add.reduceat(of_neighbours, starts)
        # A node with very many neighbours takes their average, and no more.
        precision = np.maximum(
            car.base_precision + degrees * car.edge_precision, degrees * abs(car.coupling)
        )
        weight, correlation = car.coupling / precision, car.error_correlation
        if_identical = np.add.reduceat(np.sqrt(of_neighbours[:, VARIANCE]), starts) ** 2
        of_sum = (1 - correlation) * values[:, VARIANCE] + correlation * if_identical
        values[:, MEAN] *= weight
        values[:, VARIANCE] = np.minimum(
            1 / precision + weight**2 * of_sum + self.node_variance,
            car.max_variance_ratio * self.marginal_variance,
        )
        values[:, LEVEL] /= degrees
        values[:, INTERCEPT_WEIGHT] = 1 - weight * (degrees - values[:, INTERCEPT_WEIGHT])
        return values, ~np.logical_or.reduceat(self.n_rows[neighbours.indices] > 0, starts)

    def check(self) -> None:
        nodes = self.values.shape[:1]
        if not (
            self.values.shape[1:] == (4,)
            and self.n_rows.shape == self.has_observed_neighbour.shape == nodes
            and self.has_observed_neighbour.dtype == np.bool_
            and self.summary.shape == (*nodes, 3)
            and self.kriged_loadings.shape[:-1] == nodes
            and self.kriged_loadings.dtype == np.float32
            and (self.field_values is None or self.field_values.shape == self.values.shape)
            and 0 <= self.node_variance < np.inf
            and 0 <= self.centring_variance < np.inf
            and 0 <= self.marginal_variance < np.inf
            and 0 <= self.new_node.error_correlation <= 1
            and 0 < self.new_node.max_variance_ratio < np.inf
        ):
            raise InvalidInput("The model's values for its nodes are damaged; export it again.")


def without_nodes(marginal_variance: float = 0.0) -> KrigedField:
    """Stands in where there is no graph: every row is off it."""
    return KrigedField(
        np.empty((0, 4), np.float32),
        np.empty(0, np.int32),
        np.empty(0, np.bool_),
        CarConditional(1.0, 0.0, 0.0, 0.0, 1.0),
        np.empty((0, 3), np.float32),
        np.empty((0, 0), np.float32),
        marginal_variance=marginal_variance,
    )
