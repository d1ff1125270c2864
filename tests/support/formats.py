"""Short ways to read tables and graphs without a service."""

from types import SimpleNamespace

import orjson
import pyarrow as pa
from hypothesis import HealthCheck, settings

from wavefield_service.codecs import media
from wavefield_service.codecs.graphs import read_graph
from wavefield_service.codecs.tables import read_table
from wavefield_store.graphs import edge_table
from wavefield_store.limits import Limits
from wavefield_store.tables import load_table, new_table

LIMITS = Limits()

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)


def from_csv(text, limits=LIMITS):
    return read_table(text.encode(), media.CSV, limits).table


def from_json(**columns):
    return read_table(orjson.dumps({"columns": columns}), media.JSON, LIMITS).table


def to_stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def holding(item):
    """A store with this one item in it."""
    return SimpleNamespace(items=SimpleNamespace(read=lambda *_: pa.py_buffer(item.payload)))


def stored(table):
    return load_table(holding(new_table(table)), "any")


def graph_of(body, content_type=media.CSV, *, format=None, weights=False, limits=LIMITS):
    if isinstance(body, dict):
        body, content_type = orjson.dumps(body), media.JSON
    body = body.encode() if isinstance(body, str) else body
    return read_graph(body, content_type, format=format, weights=weights, store=None, limits=limits)


def pairs_of(named):
    return {frozenset((row["source"], row["target"])) for row in edge_table(named).to_pylist()}
