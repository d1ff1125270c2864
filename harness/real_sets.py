"""The public data sets, as samples."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from harness.data import dataset
from wavefield_core.estimators.data import Categories, Numbers, Sample
from wavefield_core.graphs.graph import Graph


def read_table(name, *stems):
    [path] = [path for stem in stems for path in dataset(name).glob(f"{stem}.*")]
    return (pyarrow.csv.read_csv if path.suffix == ".csv" else pyarrow.parquet.read_table)(path)


def read_task(name):
    return json.loads((dataset(name) / "task.json").read_text())


def sample_from_tables(rows, edges, task):
    """`rows` has the column `id`, and `edges` has `source` and `target`."""

    def variable(column):
        values = rows[column].to_numpy()
        if values.dtype != object and column not in task.get("categorical", ()):
            return Numbers(column, values.astype(np.float64))
        levels, codes = np.unique(values, return_inverse=True)
        return Categories(column, codes, tuple(map(str, levels)))

    columns = [rows["id"], *(edges[end].cast(rows["id"].type) for end in ("source", "target"))]
    ids = pa.chunked_array([chunk for column in columns for chunk in column.chunks]).unique()
    nodes, *ends = (pc.index_in(each, ids).to_numpy().astype(np.int64) for each in columns)
    return Sample(
        tuple(map(variable, task["covariates"])),
        variable(task["response"]),
        Graph.from_edges(len(ids), *ends),
        nodes=None if len(ids) == len(rows) == nodes[-1] + 1 == len(set(nodes)) else nodes,
        **{role: variable(task[role]) for role in ("exposure", "trials") if task.get(role)},
    )


def read_real_set(name, task=None):
    rows = read_table(name, "nodes", "rows")
    return rows, sample_from_tables(rows, read_table(name, "edges"), task or read_task(name))
