"""Storing tables and reading them back."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from wavefield_formats.tables.table_codec import read_table
from wavefield_modelling.specs.table_bodies import TableBody
from wavefield_service import examples
from wavefield_service.bodies import StrictRoute, content_type, read_body
from wavefield_service.documentation import ARROW_REPLY, TABLE_FILES, TABLE_REPLY, request_body
from wavefield_service.replies import created, describe, page_of, reply_type, row_range, table_reply
from wavefield_service.routes.parameters import PAGE_SIZE, Id, Limit, Offset, PageSize, PageToken
from wavefield_service.runtime import TheStore, runtime_of
from wavefield_service.schemas import TablePage, TableSummary
from wavefield_store.items import Item
from wavefield_worker.items import load_table, new_table

router = APIRouter(prefix="/v1/tables", tags=["tables"], route_class=StrictRoute)


@router.post(
    "",
    status_code=201,
    response_model=TableSummary,
    openapi_extra=request_body(TableBody, examples.TABLES, TABLE_FILES),
)
async def create_table(request: Request, response: Response, store: TheStore) -> dict[str, Any]:
    """Store a table, sent as JSON, Arrow, Parquet or CSV."""
    body = await read_body(request)

    def keep() -> Item:
        parsed = read_table(body, content_type(request), runtime_of(request).limits)
        return store.items.put(new_table(parsed.table, parsed.notes))

    return created(await run_in_threadpool(keep), response)


@router.get("", response_model=TablePage)
def list_tables(
    store: TheStore, page_size: PageSize = PAGE_SIZE, page_token: PageToken = None
) -> dict[str, Any]:
    """List the tables, newest first."""
    return page_of(*store.items.page("table", page_size, page_token))


@router.get("/{id}", response_model=TableSummary)
def get_table(id: Id, store: TheStore) -> dict[str, Any]:
    """Describe a table."""
    return describe(store.items.get("table", id))


@router.get(
    "/{id}/rows.arrow", name="get_rows_arrow", response_class=Response, responses=ARROW_REPLY
)
@router.get("/{id}/rows", responses=TABLE_REPLY)
def get_rows(
    id: Id, request: Request, store: TheStore, offset: Offset = 0, limit: Limit = None
) -> Response:
    """Read a table's rows, all or a range."""
    media_type = reply_type(request)
    table = load_table(store, id)
    return table_reply(row_range(table, offset, limit), media_type)


@router.delete("/{id}", status_code=204)
def delete_table(id: Id, store: TheStore) -> None:
    """Delete a table. Models fitted to it still predict."""
    store.items.delete("table", id)
