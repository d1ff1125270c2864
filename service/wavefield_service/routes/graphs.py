"""Storing graphs and reading them back."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from wavefield_formats.graphs.graph_reader import GraphFormat, read_graph
from wavefield_formats.graphs.named import edge_table, island_notes
from wavefield_formats.json_parser import parse_json
from wavefield_formats.media import JSON, split_content_type
from wavefield_modelling.specs.graph_bodies import GraphBody
from wavefield_service import examples
from wavefield_service.bodies import StrictRoute, content_type, read_body
from wavefield_service.documentation import (
    ARROW_REPLY,
    BINARY,
    TABLE_FILES,
    TABLE_REPLY,
    request_body,
)
from wavefield_service.replies import created, describe, page_of, reply_type, row_range, table_reply
from wavefield_service.routes.parameters import PAGE_SIZE, Id, Limit, Offset, PageSize, PageToken
from wavefield_service.runtime import TheStore, runtime_of
from wavefield_service.schemas import GraphPage, GraphSummary
from wavefield_store.items import Item
from wavefield_worker.items import described_graph, load_graph, new_graph

router = APIRouter(prefix="/v1/graphs", tags=["graphs"], route_class=StrictRoute)


@router.post(
    "",
    status_code=201,
    response_model=GraphSummary,
    openapi_extra=request_body(GraphBody, examples.GRAPHS, {"text/plain": BINARY} | TABLE_FILES),
)
async def create_graph(
    request: Request,
    response: Response,
    store: TheStore,
    format: Annotated[
        GraphFormat | None, Query(description="The format of a graph file that is not a table.")
    ] = None,
    weights: Annotated[
        bool, Query(description="Use the weights as strengths. They may be distances, so ask.")
    ] = False,
) -> dict[str, Any]:
    """Store a simple undirected graph: an edge list, a graph file, a lattice or nearest points."""
    body = await read_body(request)
    limits, sent_as = runtime_of(request).limits, content_type(request)
    media_type, charset = split_content_type(sent_as)

    def keep() -> Item:
        if media_type == JSON and format is None:
            description = parse_json(body, limits, charset)
            named = described_graph(store, description, weights=weights, limits=limits)
        else:
            named = read_graph(body, sent_as, format=format, weights=weights, limits=limits)
        return store.items.put(new_graph(named))

    return created(await run_in_threadpool(keep), response)


@router.get("", response_model=GraphPage)
def list_graphs(
    store: TheStore, page_size: PageSize = PAGE_SIZE, page_token: PageToken = None
) -> dict[str, Any]:
    """List the graphs, newest first."""
    return page_of(*store.items.page("graph", page_size, page_token))


@router.get("/{id}", response_model=GraphSummary)
def get_graph(id: Id, store: TheStore) -> dict[str, Any]:
    """Describe a graph."""
    return describe(store.items.get("graph", id))


@router.get(
    "/{id}/edges.arrow", name="get_edges_arrow", response_class=Response, responses=ARROW_REPLY
)
@router.get("/{id}/edges", responses=TABLE_REPLY)
def get_edges(
    id: Id, request: Request, store: TheStore, offset: Offset = 0, limit: Limit = None
) -> Response:
    """Read a graph's edges, each once, all or a range."""
    media_type = reply_type(request)
    named = load_graph(store, id)
    edges = row_range(edge_table(named), offset, limit)
    return table_reply(edges, media_type, island_notes(named.ids, named.graph))


@router.delete("/{id}", status_code=204)
def delete_graph(id: Id, store: TheStore) -> None:
    """Delete a graph. Models fitted on it still predict."""
    store.items.delete("graph", id)
