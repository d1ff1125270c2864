"""From a request to a table of random fields or curves."""

from typing import Any

import numpy as np
import pyarrow as pa

from wavefield_core.arrays import Floats
from wavefield_core.estimators.predictor import Progress, unreported
from wavefield_core.simulation.realised_correlations import (
    column_correlations,
    neighbour_correlation,
)
from wavefield_core.simulation.simulator import Simulator
from wavefield_formats.graphs.named import NamedGraph
from wavefield_formats.limits import Limits
from wavefield_modelling.nodes import SimulationNodes, simulation_nodes
from wavefield_modelling.result_tables import ResultTable, to_arrays
from wavefield_modelling.specs.formulas import ID, REPLICATION
from wavefield_modelling.specs.simulation_spec import SimulationSpec


def check_simulation(
    spec: SimulationSpec, table: pa.Table | None, graph: NamedGraph | None, *, limits: Limits
) -> None:
    """Refuse what can be refused without drawing."""
    _checked_nodes(spec, table, graph, limits)


def simulate(
    spec: SimulationSpec,
    table: pa.Table | None = None,
    graph: NamedGraph | None = None,
    *,
    limits: Limits,
    progress: Progress = unreported,
) -> ResultTable:
    """A row for each node of `graph`, or for each curve, in each replication."""
    nodes = _checked_nodes(spec, table, graph, limits)
    simulator = spec.prepare(nodes.graph, nodes.columns)
    columns = _draw_all(simulator, spec.replications, progress)
    labels = {
        REPLICATION: np.repeat(np.arange(spec.replications), len(nodes.ids)),
        ID: nodes.ids.take(np.tile(np.arange(len(nodes.ids)), spec.replications)),
    }
    rows = {name: column.reshape(-1, *column.shape[2:]) for name, column in columns.items()}
    drawn = pa.table(labels | to_arrays(dict(rows), None))
    return ResultTable(drawn, [*nodes.notes, *simulator.notes()], _summary(spec, nodes, columns))


def _checked_nodes(
    spec: SimulationSpec, table: pa.Table | None, graph: NamedGraph | None, limits: Limits
) -> SimulationNodes:
    nodes = simulation_nodes(spec, table, graph)
    spec.check(nodes.graph, limits, at_once=spec.replications)
    n_rows, subject = spec.replications * len(nodes.ids), "The simulated table"
    limits.enforce("max_rows", n_rows, subject)
    n_bytes = 8 * n_rows * (spec.n_columns - 1) + spec.replications * nodes.ids.nbytes
    limits.enforce("max_decoded_bytes", n_bytes, subject)
    return nodes


def _draw_all(simulator: Simulator, n_replications: int, progress: Progress) -> dict[str, Floats]:
    columns: dict[str, Floats] = {}
    for batch in simulator.batches(range(n_replications)):
        for name, values in simulator.draw(batch).columns.items():
            if name not in columns:
                columns[name] = np.empty((n_replications, *values.shape[1:]))
            columns[name][batch.start : batch.stop] = values
        progress(batch.stop / n_replications)
    return columns


def _summary(
    spec: SimulationSpec, nodes: SimulationNodes, columns: dict[str, Floats]
) -> dict[str, Any]:
    fields = {field.name: columns[field.name] for field in spec.fields}
    request = spec.model_dump(mode="json")
    if spec.curves:
        return {"simulation": request}
    if spec.sampler == "conclique":
        request["sweeps"] = spec.n_sweeps(nodes.graph)
    return {
        "simulation": request,
        "graph": nodes.graph.counts,
        "realised_correlation": column_correlations(list(fields.values())).tolist(),
        "neighbour_correlation": {
            name: neighbour_correlation(nodes.graph, values) for name, values in fields.items()
        },
    }
