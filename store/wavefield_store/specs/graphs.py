"""The JSON bodies that describe a graph, and the graphs they make."""

import math
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, StrictInt, ValidationError

from wavefield_core.errors import InvalidInput
from wavefield_core.graphs.build import build_lattice, count_lattice_edges, nearest_neighbours
from wavefield_core.graphs.graph import Graph
from wavefield_store.columns import as_ids, as_numbers
from wavefield_store.edges import check_ids_present
from wavefield_store.graphs import NamedGraph, canonical_order, graph_from_edges
from wavefield_store.join import check_ids_distinct
from wavefield_store.limits import Limits
from wavefield_store.origins import place
from wavefield_store.specs.base import Spec
from wavefield_store.store import Store
from wavefield_store.tables import load_table, table_from_json
from wavefield_store.wording import quoted

Name = Annotated[str, Field(min_length=1, max_length=1000)]


class EdgeListBody(Spec):
    """A table of edges, by column or by row, with `source`, `target` and optionally `weight`."""

    columns: dict[str, list[Any]] | None = None
    """Each column's values, such as {"source": ["a"], "target": ["b"]}."""
    rows: list[dict[str, Any]] | None = None
    """An object for each edge, such as [{"source": "a", "target": "b"}]."""
    nodes: list[str | int] | None = None
    """Further node ids; those in no edge are islands."""


class Lattice(Spec):
    """A grid whose ids count from 0, with the last axis running fastest."""

    shape: list[Annotated[StrictInt, Field(ge=1, le=2**31)]] = Field(min_length=1, max_length=16)
    """The number of cells along each axis."""
    diagonals: bool = False
    """Whether cells that share only a corner are neighbours too."""


class LatticeBody(Spec):
    """A graph built as a lattice."""

    lattice: Lattice
    """The lattice's shape."""


class Nearest(Spec):
    """Each row of a table joined to its k nearest rows, by Euclidean distance."""

    table: Name | dict[str, Any]
    """A stored table's id, or the JSON body that would have created it."""
    columns: list[Name] = Field(min_length=1, max_length=16)
    """The columns that hold the coordinates."""
    k: StrictInt = Field(ge=1, le=1000)
    """The number of neighbours that each row chooses. It may be chosen by more."""
    id_column: Name = "id"
    """The column that holds the node ids."""


class NearestBody(Spec):
    """A graph built from coordinates."""

    nearest: Nearest
    """The points, and how many neighbours each gets."""


GraphBody = EdgeListBody | LatticeBody | NearestBody


def graph_from_json(body: Any, *, weights: bool, store: Store, limits: Limits) -> NamedGraph:
    """Make the graph that any form of `GraphBody` describes."""
    keys = body.keys() if isinstance(body, dict) else set()
    if keys & {"columns", "rows"}:
        # Not through its spec: pydantic would copy every value.
        edges = table_from_json({key: body[key] for key in keys - {"nodes"}}, limits).table
        nodes = None if body.get("nodes") is None else node_ids(body["nodes"], limits)
        return graph_from_edges(edges, nodes=nodes, weights=weights, limits=limits)
    if not keys & {"lattice", "nearest"}:
        raise InvalidInput(
            "A graph in JSON has `columns` or `rows` (a table of source and target), `lattice` or "
            "`nearest`. For networkx's node-link JSON, send ?format=node-link."
        )
    if weights:
        raise InvalidInput("A lattice or nearest-neighbour graph has no weights. Leave them out.")
    try:
        if "lattice" in keys:
            return _lattice(LatticeBody.model_validate(body).lattice, limits)
        return _nearest(NearestBody.model_validate(body).nearest, store, limits)
    except ValidationError as error:
        faults = (
            f"{quoted('.'.join(map(str, fault['loc'])))}: {fault['msg']}"
            for fault in error.errors()[:5]
        )
        raise InvalidInput(f"The graph's description is not valid. {'. '.join(faults)}.") from None


def node_ids(values: Any, limits: Limits) -> pa.StringArray:
    """The ids in a JSON list of nodes."""
    table = table_from_json({"columns": {"nodes": values}}, limits).table
    ids = as_ids(table, "nodes")
    check_ids_present(table, "nodes", ids)
    return ids


def _lattice(spec: Lattice, limits: Limits) -> NamedGraph:
    n_nodes = math.prod(spec.shape)
    limits.enforce("max_nodes", n_nodes, "The lattice")
    n_edges = count_lattice_edges(spec.shape, diagonals=spec.diagonals)
    limits.enforce("max_rows", n_edges, "The lattice's edge list")
    ids = pa.array(np.arange(n_nodes)).cast(pa.string())
    return NamedGraph(ids, build_lattice(spec.shape, diagonals=spec.diagonals))


def _nearest(spec: Nearest, store: Store, limits: Limits) -> NamedGraph:
    if isinstance(spec.table, str):
        table = load_table(store, spec.table)
    else:
        table = table_from_json(spec.table, limits).table
    n_nodes = table.num_rows
    limits.enforce("max_nodes", n_nodes, "The graph")
    limits.enforce("max_rows", n_nodes * spec.k, "The graph's edge list")
    ids = as_ids(table, spec.id_column)
    check_ids_present(table, spec.id_column, ids)
    check_ids_distinct(table, ids)
    points = np.column_stack([as_numbers(table, name) for name in spec.columns])
    if len(gaps := np.argwhere(np.isnan(points))):
        row, axis = gaps[0]
        raise InvalidInput(
            f"Column {quoted(spec.columns[axis])}, {place(table, row)}, has no value. "
            "Give every row its coordinates."
        )
    order = canonical_order(ids)
    neighbours = nearest_neighbours(points[order], spec.k)
    graph = Graph.from_edges(n_nodes, np.repeat(np.arange(n_nodes), spec.k), neighbours.ravel())
    return NamedGraph(ids.take(order), graph)
