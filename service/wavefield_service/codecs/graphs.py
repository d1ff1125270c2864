"""Read a graph from a table of edges, a JSON description or a graph file."""

from typing import Any, Literal, get_args

from wavefield_core.errors import InvalidInput
from wavefield_service.codecs import graph_files, media
from wavefield_service.codecs.graph_files import GraphFile
from wavefield_service.codecs.tables import read_json, read_table
from wavefield_store.graphs import NamedGraph, graph_from_edges
from wavefield_store.limits import Limits
from wavefield_store.specs.graphs import graph_from_json, node_ids
from wavefield_store.store import Store
from wavefield_store.tables import table_from_json
from wavefield_store.wording import quoted

GraphFormat = Literal["gal", "gwt", "inla", "mtx", "node-link", "edgelist"]

_TEXT_READERS = {
    "gal": graph_files.read_gal,
    "gwt": graph_files.read_gwt,
    "inla": graph_files.read_inla,
    "mtx": graph_files.read_matrix_market,
    "edgelist": graph_files.read_edge_list,
}


def read_graph(
    body: bytes,
    content_type: str | None,
    *,
    format: str | None,
    weights: bool,
    store: Store,
    limits: Limits,
) -> NamedGraph:
    """With a `format`, the content type gives only the charset."""
    media_type, charset = media.split_content_type(content_type)
    formats = ", ".join(get_args(GraphFormat))
    if format == "node-link":
        file = _node_link(read_json(body, charset, limits), limits)
    elif format in _TEXT_READERS:
        file = _TEXT_READERS[format](media.as_utf8(body, charset), limits)
    elif format is not None:
        raise InvalidInput(f"There is no graph format {quoted(format)}. Use one of {formats}.")
    elif media_type == media.JSON:
        description = read_json(body, charset, limits, is_table=True)
        return graph_from_json(description, weights=weights, store=store, limits=limits)
    elif media_type in media.TABLE_TYPES:
        parsed = read_table(body, content_type, limits)
        file = GraphFile(parsed.table, notes=parsed.notes)
    else:
        raise media.UnsupportedMediaType(
            f"A graph cannot be read from Content-Type {quoted(media_type)}. Set it to one of "
            f"{', '.join(media.TABLE_TYPES)}, or name the file's ?format= ({formats})."
        )
    named = graph_from_edges(file.edges, nodes=file.nodes, weights=weights, limits=limits)
    named.notes[:0] = file.notes
    return named


def _node_link(document: Any, limits: Limits) -> GraphFile:
    """networkx has written the edges under `links` and, since 3.6, under `edges`."""
    keys = [key for key in ("edges", "links") if isinstance(document, dict) and key in document]
    if len(keys) != 1 or "nodes" not in document:
        raise InvalidInput(
            "Node-link JSON is an object with `nodes` and either `edges` or `links`."
        )
    nodes = node_ids(_attribute(document, "nodes", "id"), limits)
    columns = {end: _attribute(document, keys[0], end) for end in ("source", "target")}
    if any("weight" in edge for edge in document[keys[0]]):
        # networkx counts an edge with no weight as 1.
        columns["weight"] = [edge.get("weight", 1) for edge in document[keys[0]]]
    edges = table_from_json({"columns": columns}, limits).table
    return graph_files.with_declared_nodes(edges, nodes, "is not among `nodes`")


def _attribute(document: dict[str, Any], key: str, attribute: str) -> list[Any]:
    try:
        values = [entry[attribute] for entry in document[key]]
    except (KeyError, TypeError):
        values = None
    if values is None or not isinstance(document[key], list):
        raise InvalidInput(f"`{key}` must be a list of objects that each have `{attribute}`.")
    # A grid's nodes are tuples, which networkx writes as lists here and as "(0, 1)" in CSV.
    return [str(tuple(value)) if isinstance(value, list) else value for value in values]
