"""From a fit's request, table and graph to the sample that an estimator learns from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Categories, Sample, Variable
from wavefield_formats.columns.cells import (
    as_ids,
    as_labels,
    as_numbers,
    column,
    find_column,
    holds_numbers,
)
from wavefield_formats.columns.curves import wide_columns
from wavefield_formats.graphs.named import NamedGraph
from wavefield_formats.tables.origins import take_rows
from wavefield_formats.wording import counted, listed, quoted
from wavefield_modelling.fold_labels import read_folds
from wavefield_modelling.input_schema import InputSchema, Series, discover
from wavefield_modelling.placement import place_in_groups, place_on_graph
from wavefield_modelling.response_values import with_family, with_weights
from wavefield_modelling.series import fold_series
from wavefield_modelling.specs.base import EstimatorSpec
from wavefield_modelling.specs.estimators.registry import default_estimator
from wavefield_modelling.specs.fit_spec import FitSpec

# Pairs of fields that cannot name one column. An exposure may be a covariate too, and folds may
# follow the ids or a covariate.
_EXCLUSIVE_ROLES = (
    *(
        (size, other)
        for size in ("exposure_column", "trials_column")
        for other in ("response", "weight_column", "id_column", "fold_column")
    ),
    ("fold_column", "response"),
)


@dataclass(frozen=True, eq=False)
class BoundSample:
    """Row i of the sample is row `rows[i]` of the filtered `table`, or row i if `rows` is None.

    `node_ids` name the sample's nodes or groups. `folds` are those of the `fold_column`.
    """

    sample: Sample
    schema: InputSchema
    estimator: EstimatorSpec
    notes: list[str]
    table: pa.Table
    rows: Indices | None
    node_ids: pa.StringArray | None = None
    folds: Indices | None = None

    def row_ids(self) -> pa.StringArray:
        """The id of each row of the sample; without an id column, its number from 0."""
        if find_column(self.table, self.schema.id_column) is None:
            rows = np.arange(self.sample.n_rows) if self.rows is None else self.rows
            return pa.array(rows).cast(pa.string())
        ids = as_ids(self.table, self.schema.id_column).fill_null("")
        return ids if self.rows is None else ids.take(self.rows)


def build_sample(spec: FitSpec, table: pa.Table, graph: NamedGraph | None) -> BoundSample:
    if len(table) == 0:
        raise InvalidInput("The table has no rows. Fit to one that has.")
    _check_roles_distinct(spec, table)
    if spec.filter:
        table = _filter(table, spec.filter)
    notes: list[str] = []
    sample, schema = _read_variables(spec, table, notes)
    estimator = spec.estimator or default_estimator(sample, is_series=spec.period is not None)
    estimator.check_family(spec.family, spec.size_field)
    if spec.weight_column is not None:
        sample = with_weights(sample, table, spec.weight_column, notes)
    sample = with_family(sample, spec, table, notes)
    if not sample.response.present.any():
        raise InvalidInput(
            f"No row has a value of the response {quoted(spec.response)}"
            + (f" with {quoted(spec.size_column)} above 0" if spec.size_column else "")
            + ", so there is nothing to learn from."
        )
    if graph is None and spec.id_column != "id":
        column(table, spec.id_column)
    if spec.period is not None:
        sample, schema, starts = fold_series(sample, schema, Series(spec.period, spec.lags), notes)
        return BoundSample(sample, schema, estimator, notes, table, starts)

    folds = placement = None
    if spec.fold_column is not None:
        folds = read_folds(table, spec.fold_column, sample.response.present, notes)
    if graph is not None:
        placement = place_on_graph(sample, folds, spec, estimator, table, graph, notes)
    elif estimator.is_latent_model and spec.id_column != spec.response:
        placement = place_in_groups(sample, folds, spec.id_column, table, notes)
    if not spec.covariates and not (placement and estimator.is_latent_model):
        raise InvalidInput(
            "covariates is empty. Name at least one, or give a series' period. Only the estimator "
            '"adaptive" does without, given a graph or ids that repeat.'
        )
    if placement is None:
        return BoundSample(sample, schema, estimator, notes, table, None, folds=folds)
    sample, rows = placement.applied_to(sample), placement.rows
    folds = folds if folds is None or rows is None else folds[rows]
    schema = replace(schema, grouped=graph is None)
    return BoundSample(sample, schema, estimator, notes, table, rows, placement.ids, folds)


def _read_variables(spec: FitSpec, table: pa.Table, notes: list[str]) -> tuple[Sample, InputSchema]:
    found = [
        discover(
            table,
            name,
            notes,
            curve=spec.curves.get(name),
            categorical=name in spec.categorical or None,
        )
        for name in spec.covariates
    ]
    covariates = tuple(variable for _, variable in found)
    response_schema, response = discover(
        table, spec.response, notes, curve=spec.curves.get(spec.response), categorical=False
    )
    assert not isinstance(response, Categories)
    notes += _category_notes(spec, covariates)
    if spec.period is None and (n_unobserved := int(np.count_nonzero(~response.present))):
        notes.append(
            f"Did not learn from {counted(n_unobserved, 'row')} with no value of "
            f"{quoted(spec.response)}. Such a row stays in any graph, and can be predicted."
        )
    return Sample(covariates, response, serial=spec.serial), InputSchema(
        spec.id_column,
        tuple(each for each, _ in found),
        response_schema,
        exposure_column=spec.exposure_column,
        trials_column=spec.trials_column,
    )


def _check_roles_distinct(spec: FitSpec, table: pa.Table) -> None:
    """Names match in any letter case, and a prefix takes many, so two may mean one column."""
    named_by: dict[str, str] = {}
    for name in (spec.response, *spec.covariates):
        prefix = spec.curves[name].prefix if name in spec.curves else None
        for found in wide_columns(table, prefix) if prefix else [find_column(table, name) or name]:
            if named_by.setdefault(found, name) != name:
                raise InvalidInput(
                    f"{quoted(named_by[found])} and {quoted(name)} both name the column "
                    f"{quoted(found)}. Use it once, as the response or as a covariate."
                )
    for roles in _EXCLUSIVE_ROLES:
        first, second = ((n := getattr(spec, role)) and find_column(table, n) for role in roles)
        if first and first == second:
            raise InvalidInput(
                f"{roles[0]} and {roles[1]} both name the column {quoted(first)}, which cannot "
                "serve as both. Name another column for one of them, or leave one out."
            )


def _filter(table: pa.Table, wanted: Mapping[str, bool | int | float | str]) -> pa.Table:
    kept = np.ones(len(table), dtype=bool)
    for name, value in wanted.items():
        if isinstance(value, int | float) and abs(value) < 2**53 and holds_numbers(table, name):
            kept &= as_numbers(table, name) == value
        else:
            label = as_labels(pa.table({name: [str(value)]}), name)[0]
            matches = pc.equal(as_labels(table, name), label).fill_null(False)
            kept &= matches.to_numpy(zero_copy_only=False)
        if not kept.any():
            seen = as_labels(table, name).unique().drop_null()
            raise InvalidInput(
                f"The filter leaves no row once {quoted(name)} must be {quoted(value)}. That "
                f"column holds {listed(seen) or 'no value'}."
            )
    return take_rows(table, np.flatnonzero(kept))


def _category_notes(spec: FitSpec, covariates: tuple[Variable, ...]) -> list[str]:
    return [
        f"Read {quoted(each.name)} as a category, with {counted(len(each.levels), 'level')}."
        for each in covariates
        if isinstance(each, Categories) and each.name not in spec.categorical
    ]
