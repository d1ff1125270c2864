"""What an estimator is given: a sample to learn from, and rows to predict.

Arrays are C-contiguous, writable and free of infinities. An estimator never modifies them.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from wavefield_core.arrays import Flags, Floats, Indices
from wavefield_core.families import FamilyName
from wavefield_core.graphs.graph import Graph

MISSING = -1
UNSEEN = -2


@dataclass(frozen=True, eq=False)
class Numbers:
    """One number a row; NaN is a missing value."""

    name: str
    values: Floats

    @property
    def present(self) -> Flags:
        return ~np.isnan(self.values)

    def take(self, rows: Indices) -> "Numbers":
        return Numbers(self.name, self.values[rows])


@dataclass(frozen=True, eq=False)
class Categories:
    """One label a row, as a position in `levels`, or MISSING, or (in a query) UNSEEN."""

    name: str
    values: Indices
    levels: tuple[str, ...]

    @property
    def present(self) -> Flags:
        return np.not_equal(self.values, MISSING)

    def take(self, rows: Indices) -> "Categories":
        return Categories(self.name, self.values[rows], self.levels)


@dataclass(frozen=True, eq=False)
class Curves:
    """One curve a row: (n_rows, n_points) values on an increasing grid; NaN is a missing point."""

    name: str
    values: Floats
    grid: Floats

    @property
    def present(self) -> Flags:
        return np.asarray(~np.isnan(self.values).all(axis=1))

    def take(self, rows: Indices) -> "Curves":
        return Curves(self.name, self.values[rows], self.grid)


Variable = Numbers | Categories | Curves


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a fit. A row with no response is not learned from, and stays in the graph.

    Row i lies at node `nodes[i]` of `graph`, or at node i if `nodes` is None. With no graph,
    `nodes` number groups of rows from 0. `weights` are positive precisions of the rows. `serial`
    says whether the rows are in time order; None leaves that to the estimator. `exposure` and
    `trials` are positive wherever there is a response, which is one that `family` allows.
    """

    covariates: tuple[Variable, ...]
    response: Numbers | Curves
    graph: Graph | None = None
    weights: Floats | None = None
    serial: bool | None = None
    nodes: Indices | None = None
    family: FamilyName | Literal["auto"] = "auto"
    exposure: Numbers | None = None
    trials: Numbers | None = None

    @property
    def n_rows(self) -> int:
        return len(self.response.values)

    @property
    def row_nodes(self) -> Indices:
        return np.arange(self.n_rows) if self.nodes is None else self.nodes

    @property
    def sizes(self) -> Numbers | None:
        """The exposure or the trials: what a rate is multiplied by."""
        return self.exposure or self.trials

    def take(self, rows: Indices) -> "Sample":
        """The values of these rows. The caller must set `graph` and `nodes` to match."""
        return replace(
            self,
            covariates=tuple(covariate.take(rows) for covariate in self.covariates),
            response=self.response.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            exposure=self.exposure and self.exposure.take(rows),
            trials=self.trials and self.trials.take(rows),
        )

    def hiding(self, rows: Indices | Flags) -> "Sample":
        """The sample with no response in these rows."""
        values = self.response.values.copy()
        values[rows] = np.nan
        return replace(self, response=replace(self.response, values=values))

    def query(self, rows: Indices, *, on_graph: bool) -> "Query":
        """Some of the rows as a query: at their nodes, or from their covariates alone."""
        return Query(
            tuple(covariate.take(rows) for covariate in self.covariates),
            self.row_nodes[rows] if on_graph else np.full(len(rows), -1),
            sizes=self.sizes.values[rows] if self.sizes else None,
        )


@dataclass(frozen=True, eq=False)
class Query:
    """Rows to predict, with the covariates of the fit in the same order.

    `nodes` gives each row's node in the fit's graph, or -1; a query with no covariates has them.
    `neighbours` is an (n_rows, n_nodes) 0/1 matrix of the nodes that each new node touches.
    `sizes` are the rows' exposure or trials, if the fit had any: 0 or more, or NaN. `exceeds`
    asks for the column `exceedance`, and `explain` for the parts of the linear predictor.
    """

    covariates: tuple[Variable, ...]
    nodes: Indices | None = None
    neighbours: sparse.csr_array | None = None
    sizes: Floats | None = None
    exceeds: float | None = None
    explain: bool = False

    @property
    def n_rows(self) -> int:
        return len(self.covariates[0].values if self.nodes is None else self.nodes)
