"""The rows that a study learns from, and those that it tests on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.data import Curves, Numbers, Query, Sample
from wavefield_core.graphs.blocks import connected_split
from wavefield_core.graphs.graph import Graph
from wavefield_core.simulation.simulator import EXPOSURE, TRIALS, Simulator


@dataclass(frozen=True, eq=False)
class TrainTestSplit:
    """`graph` joins the learning rows. Without one, a series is learned from its start."""

    learning: Indices
    test: Indices
    graph: Graph | None

    @classmethod
    def of(cls, n_rows: int, graph: Graph | None, share: float, seed: int) -> "TrainTestSplit":
        if graph is None:
            n_learning = round(share * n_rows)
            return cls(np.arange(n_learning), np.arange(n_learning, n_rows), None)
        marked = connected_split(graph, share, seed=seed)
        learning = np.flatnonzero(marked)
        return cls(learning, np.flatnonzero(~marked), graph.subgraph(learning))

    def sample(
        self, drawn: Mapping[str, Floats], simulator: Simulator, *, dependent: bool
    ) -> Sample:
        """The learning rows of one replication. An independent one has neither graph nor order."""
        response, name = str(simulator.response), simulator.size_column
        sizes = Numbers(name, drawn[name][self.learning]) if name else None
        return Sample(
            tuple(_variable(each, drawn[each][self.learning]) for each in simulator.covariates),
            _variable(response, drawn[response][self.learning]),
            self.graph if dependent else None,
            serial=None if dependent and self.graph else dependent,
            exposure=sizes if name == EXPOSURE else None,
            trials=sizes if name == TRIALS else None,
        )

    def query(self, drawn: Mapping[str, Floats], simulator: Simulator) -> Query:
        """The test rows, as places off the graph: the target is the regression function alone."""
        return Query(
            tuple(_variable(name, drawn[name][self.test]) for name in simulator.covariates),
            sizes=drawn[simulator.size_column][self.test] if simulator.size_column else None,
        )


def _variable(name: str, values: Floats) -> Numbers | Curves:
    if values.ndim == 1:
        return Numbers(name, values)
    return Curves(name, values, np.linspace(0, 1, values.shape[1]))
