"""The job that draws a table of random fields or curves."""

from typing import Any

import numpy as np
import pyarrow as pa

from wavefield_core.arrays import Floats
from wavefield_core.fields.correlations import column_correlations, neighbour_correlation
from wavefield_core.fields.simulator import Simulator
from wavefield_store.items import NewItem
from wavefield_store.limits import Limits
from wavefield_store.model_tables import to_arrays
from wavefield_store.simulation_nodes import SimulationNodes, load_nodes
from wavefield_store.specs.simulation import ID, REPLICATION, SimulationSpec
from wavefield_store.tables import new_table
from wavefield_worker.handler import Task, WholeJob


def check_simulation(spec: SimulationSpec, nodes: SimulationNodes, limits: Limits) -> None:
    """Refuse what can be refused without drawing."""
    spec.check(nodes.graph, limits, at_once=spec.replications)
    n_rows, subject = spec.replications * len(nodes.ids), "The simulated table"
    limits.enforce("max_rows", n_rows, subject)
    n_bytes = 8 * n_rows * (spec.n_columns - 1) + spec.replications * nodes.ids.nbytes
    limits.enforce("max_decoded_bytes", n_bytes, subject)


class SimulationJob(WholeJob):
    def run(self, task: Task) -> NewItem:
        spec = SimulationSpec.model_validate(task.request)
        nodes = load_nodes(task.store, spec)
        simulator = spec.prepare(nodes.graph, nodes.columns)
        columns = _draw_all(simulator, spec.replications, task)
        labels = {
            REPLICATION: np.repeat(np.arange(spec.replications), len(nodes.ids)),
            ID: nodes.ids.take(np.tile(np.arange(len(nodes.ids)), spec.replications)),
        }
        rows = {name: column.reshape(-1, *column.shape[2:]) for name, column in columns.items()}
        values = to_arrays(dict(rows), None)
        notes = [*nodes.notes, *simulator.notes()]
        return new_table(pa.table(labels | values), notes, **_summary(spec, nodes, columns))


def _draw_all(simulator: Simulator, n_replications: int, task: Task) -> dict[str, Floats]:
    columns: dict[str, Floats] = {}
    for batch in simulator.batches(range(n_replications)):
        for name, values in simulator.draw(batch).columns.items():
            if name not in columns:
                columns[name] = np.empty((n_replications, *values.shape[1:]))
            columns[name][batch.start : batch.stop] = values
        task.progress(batch.stop / n_replications)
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
