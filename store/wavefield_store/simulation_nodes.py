"""The nodes of a simulation: its graph's, joined to its table if it has one."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.graphs.graph import Graph
from wavefield_store.columns import as_ids, as_numbers
from wavefield_store.graphs import NamedGraph, load_graph
from wavefield_store.join import join
from wavefield_store.origins import place
from wavefield_store.specs.formulas import LARGEST_VALUE
from wavefield_store.specs.simulation import SimulationSpec
from wavefield_store.store import Store
from wavefield_store.tables import load_table
from wavefield_store.wording import quoted


@dataclass(frozen=True)
class SimulationNodes:
    """Ids and columns are in the order of the graph's nodes."""

    ids: pa.StringArray
    graph: Graph
    columns: dict[str, Floats] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def time_steps(n_curves: int) -> SimulationNodes:
    """The rows of a series of curves: numbered from 0, and joined by no edge."""
    no_edges = Graph(np.zeros(n_curves + 1, np.int32), np.zeros(0, np.int32))
    return SimulationNodes(pa.array(np.arange(n_curves)).cast(pa.string()), no_edges)


def bind_nodes(spec: SimulationSpec, named: NamedGraph, table: pa.Table | None) -> SimulationNodes:
    if table is None:
        return SimulationNodes(named.ids, named.graph, notes=named.notes_for_results)
    ids = as_ids(table, spec.id_column)
    joined = join(ids, table, named, drop_unknown=spec.unknown_nodes == "drop")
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
    return SimulationNodes(ids.take(joined.rows), joined.graph, columns, notes)


def load_nodes(store: Store, spec: SimulationSpec) -> SimulationNodes:
    """The nodes of a queued request, whose graph and table are ids."""
    if spec.curves:
        return time_steps(spec.curves.n_curves)
    table = None if spec.table is None else load_table(store, str(spec.table))
    return bind_nodes(spec, load_graph(store, str(spec.graph)), table)
