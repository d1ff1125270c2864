"""What the graph says about each row's error, stored so that predicting is a look-up."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from wavefield_core.arrays import Flags, Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.regression.adaptive.tables import Singles
from wavefield_core.regression.data import Query


@dataclass(frozen=True, eq=False)
class Surroundings:
    """For each row of a query: the field's mean, drift and variance, and where they came from."""

    mean: Floats
    drift: Floats
    variance: Floats
    on_graph: Flags
    informed: Flags


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The field's posterior at every node; `informed` nodes have an observed neighbour.

    A node's neighbourhood part is its drift, plus its mean times the errors' scale at x raised to
    `exponent`. A place off the graph has mean 0 and variance `marginal`. Given its d neighbours, a new node
    has precision `anchor` + d · `tie`, and mean `pull` · Σ neighbours / precision.
    """

    means: Singles
    drifts: Singles
    variances: Singles
    observed: Flags
    informed: Flags
    marginal: float
    anchor: float
    tie: float
    pull: float
    exponent: float

    def around(self, query: Query) -> Surroundings:
        nodes = np.full(query.n_rows, -1) if query.nodes is None else query.nodes
        known = nodes >= 0
        found = Surroundings(
            np.where(known, self.means[nodes], np.float64(0)),
            np.where(known, self.drifts[nodes], np.float64(0)),
            np.where(known, self.variances[nodes], np.float64(self.marginal)),
            known,
            known & self.informed[nodes],
        )
        if query.neighbours is not None:
            self._attach(query.neighbours, found)
        return found

    def _attach(self, neighbours: sparse.csr_array, found: Surroundings) -> None:
        degrees = np.diff(neighbours.indptr)
        rows = np.flatnonzero((degrees > 0) & ~found.on_graph)
        owners, touched = np.repeat(np.arange(len(degrees)), degrees), neighbours.indices

        def total(values: Singles | Flags) -> Floats:
            return np.bincount(owners, values, len(degrees))[rows].astype(np.float64)

        # A node with very many neighbours takes their average, and no more.
        precision = np.maximum(
            self.anchor + degrees[rows] * self.tie, degrees[rows] * abs(self.pull)
        )
        share = self.pull / precision
        variances = self.variances[touched]
        # The neighbours' errors are taken to be halfway between independent and identical.
        inherited = share**2 * (total(variances) + total(np.sqrt(variances)) ** 2) / 2
        found.mean[rows] = share * total(self.means[touched])
        found.variance[rows] = np.minimum(1 / precision + inherited, 2 * self.marginal)
        found.drift[rows] = total(self.drifts[touched]) / degrees[rows]
        found.on_graph[rows] = True
        found.informed[rows] = total(self.observed[touched]) > 0

    def check(self) -> None:
        shapes = {
            a.shape for a in (self.means, self.drifts, self.variances, self.observed, self.informed)
        }
        if len(shapes) > 1 or self.means.ndim != 1 or len(self.means) == 0:
            raise InvalidInput("The model's values for its nodes are damaged; export it again.")
