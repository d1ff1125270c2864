"""Upload, fit, wait and predict with the generated client, by JSON and by Arrow."""

import io
import json
import math
import os
from typing import Any

import pyarrow as pa
from wavefield_client import Client
from wavefield_client.api.fits import start_fit
from wavefield_client.api.graphs import create_graph
from wavefield_client.api.jobs import get_job
from wavefield_client.api.models import predict, predict_arrow
from wavefield_client.api.tables import create_table
from wavefield_client.models import EdgeListBody, FitSpec, Problem, TableByColumns
from wavefield_client.types import File

client = Client(os.environ["WAVEFIELD_URL"])

ids = list(range(100))
x = [node * 37 % 100 / 100 for node in ids]
nodes = {"id": ids, "x": x, "y": [2 * x[node] + 0.1 * math.sin(node) for node in ids]}
edges = {"source": ids[:-1], "target": ids[1:]}
places = {"x": [0.25, 0.75]}


def call(operation: Any, *path: str, **arguments: Any) -> Any:
    reply = operation.sync(*path, client=client, **arguments)
    if isinstance(reply, Problem):
        raise RuntimeError(reply.detail)
    return reply


def fit(table: str, graph: str) -> str:
    job = call(start_fit, body=FitSpec(table=table, graph=graph, response="y", covariates=["x"]))
    while job.state in ("queued", "running"):
        job = call(get_job, job.id, prefer="wait=30")
    if job.result is None:
        raise RuntimeError(job.error.detail if job.error else job.state)
    return str(job.result.id)


def as_arrow(columns: dict[str, Any]) -> File:
    table, sink = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return File(io.BytesIO(sink.getvalue()))


def by_json() -> Any:
    table = call(create_table, body=TableByColumns.from_dict({"columns": nodes}))
    graph = call(create_graph, body=EdgeListBody.from_dict({"columns": edges}))
    body = TableByColumns.from_dict({"columns": places})
    return call(predict, fit(table.id, graph.id), body=body, diagnostics=True).columns["prediction"]


def by_arrow() -> Any:
    table = call(create_table, body=as_arrow(nodes))
    graph = call(create_graph, body=as_arrow(edges))
    reply = call(predict_arrow, fit(table.id, graph.id), body=as_arrow(places), diagnostics=True)
    return pa.ipc.open_stream(reply.payload).read_all()["prediction"].to_pylist()


print(json.dumps({"json": by_json(), "arrow": by_arrow()}))
