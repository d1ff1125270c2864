"""Shaping replies: stored items, pages of them, and tables in the format asked for."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from fastapi import Request, Response

from wavefield_service.codecs.media import ARROW_STREAM, JSON, negotiate
from wavefield_service.codecs.tables import write_table
from wavefield_store.items import Item

NOTES_HEADER = "Wavefield-Notes"
# Proxies commonly allow 4 KB for all of a reply's headers.
LONGEST_HEADER = 3000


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


def table_reply(table: pa.Table, media_type: str, notes: Sequence[str] = ()) -> Response:
    headers = {NOTES_HEADER: _notes_header(notes)} if notes and media_type != JSON else None
    return Response(write_table(table, media_type, list(notes)), 200, headers, media_type)


def _notes_header(notes: Sequence[str]) -> str:
    """A JSON array in printable ASCII, so that no column name or id can break the header."""
    for kept in range(len(notes), -1, -1):
        rest = [f"{len(notes) - kept} more notes are in the JSON reply."] * (kept < len(notes))
        header = json.dumps([*notes[:kept], *rest]).replace("\x7f", "\\u007f")
        if len(header) <= LONGEST_HEADER:
            break
    return header
