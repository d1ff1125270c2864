"""What the modelling gives back, as Arrow tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Categories, Numbers
from wavefield_core.estimators.predictor import Columns, Ragged
from wavefield_formats.columns.cells import blank_as_null
from wavefield_modelling.model import Model

EFFECT_COLUMNS = ("term", "effect", "std_error", "lower", "upper")
RATIO_COLUMNS = ("ratio", "ratio_lower", "ratio_upper")
# The exponential of more is infinite, which JSON cannot hold.
LARGEST_LOG = 700.0


@dataclass(frozen=True)
class ResultTable:
    """A table, notes on it in plain words, and the entries that it adds to its summary."""

    table: pa.Table
    notes: list[str]
    summary: dict[str, Any] = field(default_factory=dict)


def to_arrays(columns: Columns, row_ids: pa.Array | None) -> dict[str, pa.Array]:
    return {name: _to_array(values, row_ids) for name, values in columns.items()}


def effect_table(model: Model, points: int, level: float) -> pa.Table:
    """A row for each point of each term; a covariate is null in the terms that lack it."""
    has_ratios = model.predictor.response_family.link != "identity"
    own = EFFECT_COLUMNS + RATIO_COLUMNS * has_ratios
    tables = []
    for effect in model.predictor.effects(points, level):
        values = [effect.estimate, effect.std_error, effect.lower, effect.upper]
        if has_ratios:
            logs = (effect.estimate, effect.lower, effect.upper)
            values += [np.exp(np.minimum(each, LARGEST_LOG)) for each in logs]
        tables.append(
            pa.table(
                {
                    "term": pa.repeat(effect.term, len(effect.estimate)),
                    **{_axis_name(axis.name, own): _axis_values(axis) for axis in effect.axes},
                    **dict(zip(own[1:], map(_from_numpy, values), strict=True)),
                }
            )
        )
    empty = {name: pa.array([], "string" if name == "term" else "double") for name in own}
    table = pa.concat_tables([pa.table(empty), *tables], promote_options="default")
    axes = table.column_names[len(own) :]
    return table.select(["term", *axes, *own[1:]]).combine_chunks()


def node_table(model: Model) -> pa.Table:
    """A row for each node or group."""
    columns = model.predictor.node_columns()
    if not columns or model.ids is None:
        raise InvalidInput(
            f"This model of type {model.summary['estimator']['type']!r} has no nodes to list. Fit "
            'with the estimator "adaptive", on a graph or on rows whose ids repeat.'
        )
    return pa.table({"id": blank_as_null(model.ids)} | to_arrays(columns, None))


def coefficient_table(model: Model) -> pa.Table:
    columns = model.predictor.coefficients()
    if not columns:
        raise InvalidInput(
            f"A model of type {model.summary['estimator']['type']!r} has no coefficients to "
            "list. Read its /effects instead."
        )
    return pa.table(to_arrays(columns, model.ids))


def _axis_name(covariate: str, taken: tuple[str, ...]) -> str:
    return f"{covariate} (covariate)" if covariate in taken else covariate


def _axis_values(axis: Numbers | Categories) -> pa.Array:
    if isinstance(axis, Numbers):
        return _from_numpy(axis.values)
    return pa.array(axis.levels, pa.string()).take(pa.array(axis.values, mask=axis.values < 0))


def _to_array(values: NDArray[Any] | Ragged, row_ids: pa.Array | None) -> pa.Array:
    if isinstance(values, Ragged):
        items = _from_numpy(values.values)
        if values.names_rows and row_ids is not None:
            items = row_ids.take(items)
        return pa.ListArray.from_arrays(values.offsets.astype(np.int32), items)
    if values.ndim == 1:
        return _from_numpy(values)
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, _from_numpy(values.reshape(-1)))


def _from_numpy(values: NDArray[Any]) -> pa.Array:
    return pa.array(values, from_pandas=True)
