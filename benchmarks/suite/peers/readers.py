"""Baselines for uploads, in pandas and SciPy."""

from io import BytesIO

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
from scipy import io, sparse, spatial


def table(body: bytes, form: str) -> pd.DataFrame:
    """pandas reads the {form}, by pyarrow or orjson."""
    if form == "json":
        columns = orjson.loads(body)["columns"]
        return pd.DataFrame({name: np.array(cells) for name, cells in columns.items()})
    if form == "arrow":
        return pa.ipc.open_stream(body).read_pandas()
    if form == "parquet":
        return pd.read_parquet(pa.BufferReader(body))
    layout = {"sep": " ", "header": None} if form == "edgelist" else {}
    return pd.read_csv(BytesIO(body), engine="pyarrow", **layout)


def edge_table(body: bytes, form: str) -> sparse.sparray:
    """pandas reads the {form}, and `factorize` numbers the integer ids."""
    codes, ids = pd.factorize(table(body, form).to_numpy().ravel())
    return _matrix(codes[::2], codes[1::2], len(ids))


def matrix_market(body: bytes, form: str) -> sparse.sparray:
    """SciPy's `mmread`."""
    return io.mmread(BytesIO(body), spmatrix=False)


def inla(body: bytes, form: str) -> sparse.sparray:
    """Python splits the lines."""
    records = [line.split() for line in body.splitlines()[1:]]
    sources = np.repeat([int(each[0]) for each in records], [int(each[1]) for each in records])
    targets = np.array([int(word) for record in records for word in record[2:]])
    return _matrix(sources - 1, targets - 1, len(records))


def nearest(body: bytes, points_file: str) -> sparse.sparray:
    """SciPy's `KDTree.query(workers=-1)` on saved points."""
    points, k = np.load(points_file), orjson.loads(body)["nearest"]["k"]
    found = spatial.KDTree(points).query(points, k + 1, workers=-1)[1][:, 1:]
    return _matrix(np.repeat(np.arange(len(points)), k), found.ravel(), len(points))


def _matrix(sources: np.ndarray, targets: np.ndarray, n_nodes: int) -> sparse.sparray:
    return sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (n_nodes, n_nodes))
