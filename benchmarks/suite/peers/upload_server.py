"""The least a service could do with an upload: read it by an adapter, and save it with fsync."""

import os
import uuid
from pathlib import Path

import pandas as pd
from fastapi import FastAPI, Request
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from benchmarks.suite.peers import find_adapter, what_ran

app = FastAPI()


@app.get("/readyz")
async def ready() -> None:
    pass


@app.post("/{name}")
async def upload(name: str, request: Request) -> dict[str, int | str]:
    adapter, arguments = find_adapter(name), dict(request.query_params)
    stored = adapter(await request.body(), **arguments)
    # A new file each time: writing over one would reuse its pages, and keep nothing.
    with Path(f"stored-{uuid.uuid4()}").open("xb") as file:
        if isinstance(stored, pd.DataFrame):
            stored.to_feather(file, compression="uncompressed")
            counts, saved = {"n_rows": len(stored)}, "Feather"
        else:
            matrix = (stored + stored.T).tocsr()
            n_components, _ = connected_components(matrix, directed=False)
            sparse.save_npz(file, matrix, compressed=False)
            counts = {"n_edges": matrix.nnz // 2, "n_components": n_components}
            saved = "components and `save_npz`"
        file.flush()
        os.fsync(file.fileno())
    return counts | {"ran": f"bare FastAPI: {what_ran(adapter, arguments)}; {saved}, with fsync"}
