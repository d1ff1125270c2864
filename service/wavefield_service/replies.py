"""Shaping replies: stored items, pages of them, and tables in the format asked for."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import pyarrow as pa
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from wavefield_formats.media import ARROW_STREAM, JSON, negotiate
from wavefield_formats.tables.json_writer import json_pieces
from wavefield_formats.tables.stored_table import as_shown
from wavefield_formats.tables.table_codec import write_table
from wavefield_store.items import Item

NOTES_HEADER = "Wavefield-Notes"
# Proxies commonly allow 4 KB for all of a reply's headers.
LONGEST_HEADER = 3000
# A JSON reply is streamed if its table takes more bytes than this.
LARGEST_WHOLE_JSON = 2**20


def describe(item: Item) -> dict[str, Any]:
    return {"id": item.id, "created_at": item.created_at, **item.summary}


def created(item: Item, response: Response) -> dict[str, Any]:
    response.headers["Location"] = f"/v1/{item.kind}s/{item.id}"
    return describe(item)


def page_of(items: Sequence[Item], next_token: str | None) -> dict[str, Any]:
    return {"items": [describe(item) for item in items], "next_page_token": next_token}


def reply_type(request: Request) -> str:
    """The media type in which to answer with a table."""
    if request.scope["path"].endswith(".arrow"):
        return ARROW_STREAM
    return negotiate(request.headers.get("accept"))


def row_range(table: pa.Table, offset: int, limit: int | None) -> pa.Table:
    return table.slice(min(offset, len(table)), limit)


def table_reply(table: pa.Table, media_type: str, notes: Sequence[str] = ()) -> Response:
    if media_type == JSON and len(table) > 1 and table.nbytes > LARGEST_WHOLE_JSON:
        return _Pieces(_in_turn(json_pieces(as_shown(table), notes)), media_type=JSON)
    headers = {NOTES_HEADER: _notes_header(notes)} if notes and media_type != JSON else None
    return Response(write_table(table, media_type, list(notes)), 200, headers, media_type)


class _Pieces(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["http_version"] != "1.0":
            return await super().__call__(scope, receive, send)
        # Some proxies speak HTTP/1.0, which has no chunks, and uvicorn would send them anyway.
        pieces: list[Any] = [piece async for piece in self.body_iterator]
        return await Response(b"".join(pieces), media_type=JSON)(scope, receive, send)


async def _in_turn(pieces: Iterator[bytes | memoryview]) -> AsyncIterator[bytes | memoryview]:
    """Let other requests in between the pieces. A thread would hold the interpreter lock anyway."""
    for piece in pieces:
        yield piece
        await asyncio.sleep(0)


def _notes_header(notes: Sequence[str]) -> str:
    """A JSON array in printable ASCII, so that no column name or id can break the header."""
    for kept in range(len(notes), -1, -1):
        rest = [f"{len(notes) - kept} more notes are in the JSON reply."] * (kept < len(notes))
        header = json.dumps([*notes[:kept], *rest]).replace("\x7f", "\\u007f")
        if len(header) <= LONGEST_HEADER:
            break
    return header
