"""Read and write a table in any of its media types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wavefield_service.codecs import media
from wavefield_service.codecs.arrow import read_arrow, read_parquet
from wavefield_service.codecs.csv_reader import read_csv
from wavefield_service.codecs.csv_writer import write_csv
from wavefield_service.codecs.json import parse_json
from wavefield_store.limits import Limits
from wavefield_store.tables import Parsed, as_shown, table_from_json, to_ipc
from wavefield_store.wording import quoted

# Below this many rows, Python lists are quicker to make than NumPy views.
_FEW_ROWS = 16
_LARGEST_EXACT_INTEGER = 2**53


def read_table(body: bytes, content_type: str | None, limits: Limits) -> Parsed:
    media_type, charset = media.split_content_type(content_type)
    if media_type == media.JSON:
        return table_from_json(read_json(body, charset, limits), limits)
    if media_type in (media.ARROW_STREAM, media.ARROW_FILE):
        return read_arrow(body, limits)
    if media_type == media.PARQUET:
        return read_parquet(body, limits)
    if media_type in (media.CSV, media.TSV):
        delimiters = "\t;,|" if media_type == media.CSV else "\t"
        return read_csv(media.as_utf8(body, charset), delimiters, limits)
    sent = f"is {quoted(media_type)}" if media_type else "is missing"
    raise media.UnsupportedMediaType(
        f"The Content-Type {sent}. Set it to one of {', '.join(media.TABLE_TYPES)}."
    )


def read_json(body: bytes, charset: str, limits: Limits) -> Any:
    return parse_json(body if charset == "utf-8" else media.as_utf8(body, charset), limits)


def write_table(table: pa.Table, media_type: str, notes: Sequence[str] = ()) -> bytes | memoryview:
    """Only JSON has room for the notes; the other formats leave them to a header."""
    table = as_shown(table)
    if media_type == media.JSON:
        columns = dict(zip(table.column_names, map(_json_values, table.columns), strict=True))
        return orjson.dumps({"columns": columns, "notes": notes}, option=orjson.OPT_SERIALIZE_NUMPY)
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


def _json_values(values: pa.ChunkedArray) -> Any:
    kind = values.type
    if pa.types.is_integer(kind) and _has_long_integers(values):
        # JavaScript, jq and R would round them, and they are most likely ids.
        return values.cast(pa.string()).to_pylist()
    if len(values) <= _FEW_ROWS and kind != pa.float32():
        return values.to_pylist()
    is_plain = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if pa.types.is_floating(kind) or (is_plain and not values.null_count):
        return values.to_numpy()
    if pa.types.is_nested(kind) and pa.types.is_floating(kind.value_type) and not values.null_count:
        lengths = pc.list_value_length(values).to_numpy()
        if len(lengths) and lengths[0] and np.all(lengths == lengths[0]):
            return pc.list_flatten(values).to_numpy().reshape(len(values), -1)
    return values.to_pylist()


def _has_long_integers(values: pa.ChunkedArray) -> bool:
    extremes = (
        values.to_pylist() if len(values) <= _FEW_ROWS else pc.min_max(values).as_py().values()
    )
    return any(abs(value or 0) >= _LARGEST_EXACT_INTEGER for value in extremes)
