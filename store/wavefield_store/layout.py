"""How a model's variables lie in a table, so that a predict body is read as the fit's was."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Floats
from wavefield_core.regression.data import (
    MISSING,
    UNSEEN,
    Categories,
    Curves,
    Numbers,
    Variable,
)
from wavefield_store.columns import as_labels, as_numbers, holds_lists, holds_numbers
from wavefield_store.curve_columns import read_curves
from wavefield_store.specs.curves import CurveSpec


@dataclass(frozen=True, eq=False)
class VariableLayout:
    """One variable: a category has `levels`; a curve has a `grid` and, if wide, a `prefix`."""

    name: str
    kind: Literal["number", "category", "curve"]
    levels: tuple[str, ...] = ()
    grid: Floats | None = None
    prefix: str | None = None

    def read(self, table: pa.Table) -> Variable:
        if self.kind == "number":
            return Numbers(self.name, as_numbers(table, self.name))
        if self.kind == "category":
            return _encode(self.name, as_labels(table, self.name), self.levels)
        return read_curves(table, self.name, self.prefix, self.grid)


@dataclass(frozen=True, eq=False)
class Layout:
    id_column: str
    covariates: tuple[VariableLayout, ...]
    response: VariableLayout

    @property
    def has_curves(self) -> bool:
        return any(each.kind == "curve" for each in (self.response, *self.covariates))


def discover(
    table: pa.Table, name: str, *, curve: CurveSpec | None, categorical: bool | None
) -> tuple[VariableLayout, Variable]:
    """Read a variable for a fit. With `categorical` None, the column's content decides."""
    if curve is not None or holds_lists(table, name):
        prefix = None if curve is None else curve.prefix
        curves: Curves = read_curves(table, name, prefix, None)
        return VariableLayout(name, "curve", grid=curves.grid, prefix=prefix), curves
    if categorical is None:
        categorical = not holds_numbers(table, name)
    if not categorical:
        return VariableLayout(name, "number"), Numbers(name, as_numbers(table, name))
    labels = as_labels(table, name)
    levels = tuple(sorted(pc.unique(labels).drop_null().to_pylist()))
    return VariableLayout(name, "category", levels=levels), _encode(name, labels, levels)


def _encode(name: str, labels: pa.Array, levels: tuple[str, ...]) -> Categories:
    positions = pc.index_in(labels, value_set=pa.array(levels, labels.type))
    codes = positions.fill_null(UNSEEN).to_numpy().astype(np.int64)
    if labels.null_count:
        codes[labels.is_null().to_numpy(zero_copy_only=False)] = MISSING
    return Categories(name, codes, levels)
