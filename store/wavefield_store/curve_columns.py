"""Read curves from a table."""

import numpy as np
import pyarrow as pa

from wavefield_core.arrays import Floats
from wavefield_core.regression.data import Curves
from wavefield_store.columns import as_number_lists, as_numbers


def read_curves(table: pa.Table, name: str, prefix: str | None, grid: Floats | None) -> Curves:
    if prefix is None:
        values = np.array(as_number_lists(table, name).to_pylist(), dtype=np.float64)
        return Curves(name, values, np.linspace(0, 1, values.shape[1]) if grid is None else grid)
    names = [column for column in table.column_names if column.startswith(prefix)]
    arguments = np.array([float(column.removeprefix(prefix)) for column in names])
    return Curves(name, np.column_stack([as_numbers(table, each) for each in names]), arguments)
