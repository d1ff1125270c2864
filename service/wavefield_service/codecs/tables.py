"""Read and write a table in any of its media types."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wavefield_service.codecs import media
from wavefield_service.codecs.arrow import read_arrow, read_parquet
from wavefield_service.codecs.csv_reader import read_csv
from wavefield_service.codecs.csv_writer import write_csv
from wavefield_service.codecs.json import parse_json
from wavefield_service.codecs.json_writer import write_json
from wavefield_store.limits import Limits
from wavefield_store.tables import Parsed, as_shown, table_from_json, to_ipc
from wavefield_store.wording import quoted

_JSON_TABLE = re.compile(rb'\s*\{\s*"(columns|rows)"\s*:')


def read_table(body: bytes, content_type: str | None, limits: Limits) -> Parsed:
    media_type, charset = media.split_content_type(content_type)
    if media_type == media.JSON:
        return table_from_json(read_json(body, charset, limits, is_table=True), limits)
    if media_type in (media.ARROW_STREAM, media.ARROW_FILE):
        return read_arrow(body, limits)
    if media_type == media.PARQUET:
        return read_parquet(body, limits)
    if media_type in (media.CSV, media.TSV):
        if _JSON_TABLE.match(body):
            raise media.UnsupportedMediaType(
                f"The body is JSON, but its Content-Type is {media_type}. Set it to {media.JSON}."
            )
        delimiters = "\t;,|" if media_type == media.CSV else "\t"
        return read_csv(media.as_utf8(body, charset), delimiters, limits)
    sent = f"is {quoted(media_type)}" if media_type else "is missing"
    raise media.UnsupportedMediaType(
        f"The Content-Type {sent}. Set it to one of {', '.join(media.TABLE_TYPES)}."
    )


def read_json(body: bytes, charset: str, limits: Limits, *, is_table: bool = False) -> Any:
    text = body if charset == "utf-8" else media.as_utf8(body, charset)
    return parse_json(text, limits, is_table=is_table)


def write_table(table: pa.Table, media_type: str, notes: Sequence[str] = ()) -> bytes | memoryview:
    """Only JSON has room for the notes; the other formats leave them to a header."""
    table = as_shown(table)
    if media_type == media.JSON:
        return write_json(table, notes)
    if media_type == media.ARROW_FILE:
        return to_ipc(table)
    if media_type in (media.CSV, media.TSV):
        return memoryview(write_csv(table, "," if media_type == media.CSV else "\t")).cast("B")
    sink = pa.BufferOutputStream()
    if media_type == media.PARQUET:
        pq.write_table(table, sink, use_dictionary=False)
    else:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")
