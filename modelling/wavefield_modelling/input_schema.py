"""How a model's variables lie in a table, so that a predict body is read as the fit's was."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Floats
from wavefield_core.estimators.curves.grids import MAX_GAP_FRACTION
from wavefield_core.estimators.data import (
    MISSING,
    UNSEEN,
    Categories,
    Numbers,
    Variable,
)
from wavefield_formats.columns.cells import as_labels, as_numbers, holds_lists, holds_numbers
from wavefield_formats.columns.curves import read_curves
from wavefield_formats.columns.spelling import Spellings
from wavefield_modelling.specs.curve_spec import CurveSpec


@dataclass(frozen=True, eq=False)
class VariableSchema:
    """One variable: a category has `levels`; a curve has a `grid` and, if wide, a `prefix`."""

    name: str
    kind: Literal["number", "category", "curve"]
    levels: tuple[str, ...] = ()
    grid: Floats | None = None
    prefix: str | None = None
    max_gap: float = MAX_GAP_FRACTION
    """The longest gap in a curve that interpolation bridges, as a fraction of its grid."""

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.name, self.levels)

    def read(self, table: pa.Table, notes: list[str]) -> Variable:
        if self.kind == "number":
            return Numbers(self.name, as_numbers(table, self.name))
        if self.kind == "category":
            labels = as_labels(table, self.name)
            categories = _encode(self.name, labels, self.levels)
            if (unseen := categories.values == UNSEEN).any():
                notes += self.spellings.notes_on(labels.filter(unseen).unique().to_pylist())
            return categories
        return read_curves(table, self.name, self.prefix, self.grid, notes, self.max_gap)


@dataclass(frozen=True, eq=False)
class Series:
    """The response was one long series, and its last `lags` periods are the first covariates."""

    period: int
    lags: int


@dataclass(frozen=True, eq=False)
class InputSchema:
    """With `grouped`, ids name groups of rows and there is no graph."""

    id_column: str
    covariates: tuple[VariableSchema, ...]
    response: VariableSchema
    series: Series | None = None
    exposure_column: str | None = None
    trials_column: str | None = None
    grouped: bool = False

    @property
    def size_column(self) -> str | None:
        return self.exposure_column or self.trials_column

    @property
    def grids(self) -> dict[str, Floats]:
        """The arguments of each curve, by name."""
        variables = (self.response, *self.covariates)
        return {each.name: each.grid for each in variables if each.grid is not None}

    @cached_property
    def case_twins(self) -> list[str]:
        """Covariates, such as t and T, that a match in any letter case would confuse."""
        names = [each.name for each in (*self.covariates, self.response) if each.prefix is None]
        sizes = [self.size_column] if self.size_column else []
        names += sizes
        counts = Counter(name.casefold() for name in {self.id_column, *names})
        wanted = {*sizes, *(each.name for each in self.covariates)}
        return [name for name in names if name in wanted and counts[name.casefold()] > 1]


def discover(
    table: pa.Table,
    name: str,
    notes: list[str],
    *,
    curve: CurveSpec | None,
    categorical: bool | None,
) -> tuple[VariableSchema, Variable]:
    """Read a variable for a fit. With `categorical` None, the column's content decides."""
    if curve is not None or holds_lists(table, name):
        curve = curve or CurveSpec()
        grid = None if curve.grid is None else np.array(curve.grid)
        curves = read_curves(table, name, curve.prefix, grid, notes)
        return VariableSchema(name, "curve", grid=curves.grid, prefix=curve.prefix), curves
    if categorical is None:
        categorical = not holds_numbers(table, name)
    if not categorical:
        return VariableSchema(name, "number"), Numbers(name, as_numbers(table, name))
    labels = as_labels(table, name)
    levels = tuple(sorted(pc.unique(labels).drop_null().to_pylist()))
    notes += Spellings(name, levels).notes_on(levels)
    return VariableSchema(name, "category", levels=levels), _encode(name, labels, levels)


def _encode(name: str, labels: pa.Array, levels: tuple[str, ...]) -> Categories:
    positions = pc.index_in(labels, value_set=pa.array(levels, labels.type))
    codes = positions.fill_null(UNSEEN).to_numpy().astype(np.int64)
    if labels.null_count:
        codes[labels.is_null().to_numpy(zero_copy_only=False)] = MISSING
    return Categories(name, codes, levels)
