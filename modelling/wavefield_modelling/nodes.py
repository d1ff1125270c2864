"""The nodes of a simulation: its graph's, joined to its table if it has one."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.graphs.graph import Graph
from wavefield_formats.columns.cells import as_ids, as_numbers
from wavefield_formats.graphs.join import join
from wavefield_formats.graphs.named import NamedGraph
from wavefield_formats.tables.origins import place
from wavefield_formats.wording import quoted
from wavefield_modelling.specs.formulas import LARGEST_VALUE
from wavefield_modelling.specs.simulation_spec import SimulationSpec


@dataclass(frozen=True)
class SimulationNodes:
    """Ids and columns are in the order of the graph's nodes."""

    ids: pa.StringArray
    graph: Graph
    columns: dict[str, Floats] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _time_steps(n_curves: int) -> SimulationNodes:
    """The rows of a series of curves: numbered from 0, and joined by no edge."""
    no_edges = Graph(np.zeros(n_curves + 1, np.int32), np.zeros(0, np.int32))
    return SimulationNodes(pa.array(np.arange(n_curves)).cast(pa.string()), no_edges)


def simulation_nodes(
    spec: SimulationSpec, table: pa.Table | None, named: NamedGraph | None
) -> SimulationNodes:
    if spec.curves:
        return _time_steps(spec.curves.n_curves)
    if named is None or (table is None and spec.node_columns):
        raise InvalidInput("Give the graph, and any table, that the simulation names.")
    if table is None:
        return SimulationNodes(named.ids, named.graph, notes=named.notes_for_results)
    ids = as_ids(table, spec.id_column)
    joined = join(ids, table, named, unknown_nodes=spec.unknown_nodes)
    spreads = {field.sd for field in spec.fields}
    columns = {}
    for name in spec.node_columns:
        values, least = as_numbers(table, name), 0 if name in spreads else -LARGEST_VALUE
        usable = (values >= least) & (values <= LARGEST_VALUE)
        if not usable.all():
            row = int(np.argmin(usable))
            found = "no value" if np.isnan(values[row]) else f"{values[row]:g}"
            raise InvalidInput(
                f"The column {quoted(name)} has {found} at {place(table, row)}. Give every node a "
                f"number from {least:g} to {LARGEST_VALUE:g}."
            )
        columns[name] = values[joined.rows]
    notes = named.notes_for_results + joined.notes
    return SimulationNodes(joined.ids, joined.graph, columns, notes)
