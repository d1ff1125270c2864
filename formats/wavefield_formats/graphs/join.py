"""Join a table to a graph by node id."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Flags, Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.graphs.graph import Graph
from wavefield_formats.graphs.edges import check_ids_present
from wavefield_formats.graphs.named import NamedGraph, canonical_order
from wavefield_formats.tables.origins import place
from wavefield_formats.wording import counted, listed, quoted

UnknownNodes = Literal["error", "drop", "keep"]

_RESPELLINGS: dict[str, Callable[[pa.StringArray], pa.StringArray]] = {
    "if zero-padded": lambda ids: pc.utf8_ltrim(ids, "0"),
    "without '.0'": lambda ids: pc.replace_substring_regex(ids, r"[.,]0+$", ""),
    "if zero-padded and without '.0'": lambda ids: pc.utf8_ltrim(
        pc.replace_substring_regex(ids, r"[.,]0+$", ""), "0"
    ),
    "if capitals, outer spaces and the encoding of accents were ignored": lambda ids: pc.utf8_lower(
        pc.utf8_trim_whitespace(pc.utf8_normalize(ids, "NFKD"))
    ),
}


@dataclass
class Joined:
    """Row i of the table lies at node `nodes[i]` of `graph`, whose nodes have the `ids`."""

    nodes: Indices
    ids: pa.StringArray
    graph: Graph
    notes: list[str]

    @property
    def one_row_each(self) -> bool:
        return bool((np.bincount(self.nodes, minlength=len(self.ids)) == 1).all())

    @property
    def rows(self) -> Indices:
        """The row of each node, where each has one."""
        rows = np.empty_like(self.nodes)
        rows[self.nodes] = np.arange(len(rows))
        return rows


def join(
    ids: pa.StringArray,
    table: pa.Table,
    named: NamedGraph,
    *,
    unknown_nodes: UnknownNodes,
    any_rows: bool = False,
    alternative: str = "",
) -> Joined:
    """The graph's nodes in its order, then the table's other ids, whatever order the rows have.

    With `any_rows` a node may have many rows, or none. Without, a refusal of either ends with the
    sentence `alternative`.
    """
    check_ids_present(table, None, ids)
    graph, node_ids, notes = named.graph, named.ids, []
    nodes, has_rows = np.arange(len(ids)), np.ones(len(ids), dtype=bool)
    if not ids.equals(named.ids):
        nodes = np.array(pc.index_in(ids, named.ids).fill_null(-1), np.int64)
        outside = nodes < 0
        other_ids = ids.filter(outside)
        others = other_ids.unique()
        others = others.take(canonical_order(others))
        nodes[outside] = graph.n_nodes + pc.index_in(other_ids, others).to_numpy()
        has_rows = np.bincount(nodes, minlength=graph.n_nodes) > 0
        if not any_rows and np.count_nonzero(has_rows) < len(ids):
            check_ids_distinct(table, ids, alternative)
        absent = ~has_rows[: graph.n_nodes]
        graph = Graph(np.pad(graph.indptr, (0, len(others)), "edge"), graph.indices, graph.weights)
        node_ids = pa.concat_arrays([node_ids, others])
        if absent.any():
            _check_absent_nodes(named, absent, others, unknown_nodes, any_rows, alternative)
            notes = _absent_node_notes(named, absent, kept=unknown_nodes == "keep")
            if unknown_nodes != "keep":
                known = np.flatnonzero(has_rows)
                graph, node_ids = graph.subgraph(known), node_ids.take(known)
                nodes, has_rows = (np.cumsum(has_rows) - 1)[nodes], has_rows[known]
    repeats = np.count_nonzero(has_rows) < len(ids)
    if len(islands := node_ids.filter(has_rows & (graph.degrees == 0))):
        notes.append(
            f"Kept {counted(len(islands), 'island')} ({'ids' if repeats else 'rows'} with no "
            f"neighbour in the graph): {listed(islands)}."
        )
    return Joined(nodes, node_ids, graph, notes)


def check_ids_distinct(table: pa.Table, ids: pa.StringArray, alternative: str = "") -> None:
    """Refuse a repeated id, naming it and two of its places."""
    encoded = ids.dictionary_encode()
    if len(encoded.dictionary) == len(ids):
        return
    # Codes are handed out in order of appearance, so they equal the row until the first repeat.
    codes = encoded.indices.to_numpy()
    again = int(np.argmax(codes != np.arange(len(codes))))
    repeated = encoded.dictionary.filter(np.bincount(codes) > 1)
    others = f" Repeated ids: {listed(repeated)}." if len(repeated) > 1 else ""
    raise InvalidInput(
        f"The id {quoted(ids[again])} is repeated, at {place(table, int(codes[again]))} and "
        f"{place(table, again)}.{others} Give each node one row, or choose rows with `filter`. "
        f"{alternative}".rstrip()
    )


def _check_absent_nodes(
    named: NamedGraph,
    absent: Flags,
    spare_ids: pa.StringArray,
    unknown_nodes: UnknownNodes,
    any_rows: bool,
    alternative: str,
) -> None:
    """Refuse nodes with no row, unless the request says what to do with them, and that can be."""
    if len(unknown := _unknown_ends(named, absent)):
        # Dropping or keeping ids that are merely spelt another way would make islands of rows.
        if respelling := _respelling(named.ids.take(unknown), spare_ids):
            remedy = f"{respelling} Write the ids the same way in both."
        elif absent.all():
            remedy = "No id of the table is in the graph: check `id_column`."
        elif unknown_nodes == "error":
            keep = ', or "keep" to predict them from their neighbours' if any_rows else ""
            remedy = (
                f'Add their rows, or set "unknown_nodes": "drop" to leave their edges out{keep}.'
            )
        else:
            remedy = ""
        if remedy:
            raise InvalidInput(f"{_unknown_ids_message(named, unknown)} {remedy}")
    if unknown_nodes == "keep" and not any_rows:
        lacking = named.ids.filter(absent)
        raise InvalidInput(
            f'"unknown_nodes": "keep" leaves {counted(len(lacking), "node")} with no row: '
            f'{listed(lacking)}. Add their rows, or set it to "drop". {alternative}'.rstrip()
        )


def _unknown_ends(named: NamedGraph, absent: Flags) -> Indices:
    """The absent nodes that have an edge, in the order of the edge list."""
    unknown = np.flatnonzero(absent & (named.graph.degrees > 0))
    if named.first_places is None:
        return unknown
    return unknown[np.argsort(named.first_places[unknown], kind="stable")]


def _absent_node_notes(named: NamedGraph, absent: Flags, *, kept: bool) -> list[str]:
    if kept:
        lacking = named.ids.filter(absent)
        return [
            f"Kept {counted(len(lacking), 'node')} of the graph that the table lacks: "
            f"{listed(lacking)}. Such a node can be predicted."
        ]
    notes = []
    if len(unknown := _unknown_ends(named, absent)):
        source, target, _ = named.graph.edges()
        n_dropped = int(np.count_nonzero(absent[source] | absent[target]))
        notes.append(
            f"Dropped {counted(n_dropped, 'edge')} to {counted(len(unknown), 'id')} that the "
            f"table lacks: {listed(named.ids.take(unknown))}."
        )
    if len(lone := named.ids.filter(absent & (named.graph.degrees == 0))):
        notes.append(
            f"Left out {counted(len(lone), 'island')} of the graph that the table lacks: "
            f"{listed(lone)}."
        )
    return notes


def _unknown_ids_message(named: NamedGraph, unknown: Indices) -> str:
    verb = "is" if len(unknown) == 1 else "are"
    message = (
        f"{counted(len(unknown), 'edge id')} {verb} not in the table: "
        f"{listed(named.ids.take(unknown))}."
    )
    if named.first_places is not None:
        first = named.first_places[unknown[0]]
        message += f" The first is at {named.place_unit} {first} of the edge list."
    return message


def _respelling(unknown: pa.StringArray, spare: pa.StringArray) -> str | None:
    """How the unknown ids differ from the table's unmatched ones, if only in spelling."""
    for remedy, simplified in _RESPELLINGS.items():
        twins = pc.index_in(simplified(unknown), simplified(spare))
        if n_matches := len(twins) - twins.null_count:
            first = pc.index(twins.is_valid(), True).as_py()
            share = "All" if n_matches == len(unknown) else f"{n_matches:,} of them"
            return (
                f"{share} would match {remedy}: the graph has {quoted(unknown[first])} where the "
                f"table has {quoted(spare[twins[first].as_py()])}."
            )
    return None
