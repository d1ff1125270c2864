"""From a predict body to its reply: place the rows on the graph, predict, name the columns."""

import unicodedata
from dataclasses import replace
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from wavefield_core.arrays import Floats, Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Numbers, Query
from wavefield_formats.columns.cells import (
    as_id_lists,
    as_ids,
    as_numbers,
    blank_as_null,
    column,
    find_column,
    holds_lists,
)
from wavefield_formats.limits import Limits
from wavefield_formats.tables.origins import place
from wavefield_formats.wording import counted, listed, quoted
from wavefield_modelling.input_schema import InputSchema
from wavefield_modelling.model import Model
from wavefield_modelling.response_values import check_sizes, size_noun
from wavefield_modelling.result_tables import ResultTable, to_arrays
from wavefield_modelling.series import read_history
from wavefield_modelling.specs.estimators.registry import ESTIMATORS
from wavefield_modelling.specs.fit_spec import NEIGHBOURS_COLUMN

OFF_GRAPH = -1
UNKNOWN = -2
FEW_IDS = 500
# Diagnostics give about this many values for each predicted one.
DIAGNOSTIC_WIDTH = 10


def predict(
    model: Model,
    table: pa.Table,
    *,
    level: float | None = None,
    exceeds: float | None = None,
    explain: bool = False,
    limits: Limits,
) -> ResultTable:
    """A row for each of the table's, in order. A `level` asks for diagnostics."""
    if explain or exceeds is not None:
        _check_is_latent_model(model, "explain" if explain else "exceeds")
    schema = model.schema
    notes: list[str] = []
    if table.num_columns == 0 and schema.series is None:
        # An empty batch sent as {"rows": []} has no way to name its columns.
        schema = replace(
            schema, covariates=tuple(replace(c, prefix=None) for c in schema.covariates)
        )
        names = [*(each.name for each in schema.covariates), schema.size_column]
        table = pa.table({name: pa.array([], pa.string()) for name in names if name})
    for name in schema.case_twins:
        if name not in table.column_names:
            raise InvalidInput(
                f"The table has no column {quoted(name)}. The model has names that differ only in "
                "letter case, so spell it exactly."
            )
    has_ids = find_column(table, schema.id_column) is not None
    ids = as_ids(table, schema.id_column) if has_ids else None
    if schema.series is None:
        covariates = tuple(covariate.read(table, notes) for covariate in schema.covariates)
    else:
        covariates, starts = read_history(schema, schema.series, table, notes)
        if ids is not None and starts is not None:
            ids = ids.take(pa.array(starts, mask=starts >= len(ids)))
    n_rows = len(covariates[0].values) if covariates else len(table)
    sizes = _read_sizes(schema, table)

    nodes = neighbours = None
    if model.predictor.uses_graph:
        if not schema.grouped:
            nodes, neighbours = _place_rows(model, table, ids, notes)
        elif ids is not None:
            nodes = _place_in_known_groups(model, ids, notes)
    if nodes is None and not covariates:
        nodes = np.full(n_rows, OFF_GRAPH)
        if n_rows and not has_ids:
            notes.append(
                f"The table has no column {quoted(schema.id_column)} and the model no covariates, "
                "so each row was predicted as an unknown place."
            )
    query = Query(covariates, nodes, neighbours, sizes, exceeds, explain)
    limits.enforce("max_decoded_bytes", 8 * n_rows * _row_width(model, query, level), "The reply")
    prediction = model.predictor.predict(query, level)

    columns = dict(prediction.columns)
    if level is not None and schema.response.grid is None and not model.predictor.uses_graph:
        # With no field, a row's expected value is the regression function.
        for end in ("lower", "upper"):
            columns.setdefault(f"expected_{end}", columns[f"mean_{end}"])
    on_graph = columns.pop("on_graph", None)
    if ids is not None or neighbours is not None:
        columns["on_graph"] = np.zeros(n_rows, dtype=bool) if on_graph is None else on_graph
    arrays = to_arrays(columns, model.ids)
    if ids is not None:
        # An id column may share its name with one of the reply's, which then keeps the name.
        taken = schema.id_column in arrays
        arrays = {"id" if taken else schema.id_column: ids} | arrays
    reply = pa.Table.from_arrays(list(arrays.values()), names=list(arrays))
    return ResultTable(reply, [*notes, *prediction.notes])


def _check_is_latent_model(model: Model, option: str) -> None:
    estimator = model.summary["estimator"]["type"]
    if not ESTIMATORS[estimator].is_latent_model:
        raise InvalidInput(
            f"A model of type {estimator!r} does not take `{option}`. Leave it out, or fit with "
            'the estimator "adaptive".'
        )


def _read_sizes(schema: InputSchema, table: pa.Table) -> Floats | None:
    if (name := schema.size_column) is None:
        return None
    are_trials = schema.trials_column is not None
    try:
        column(table, name)
    except InvalidInput as error:
        raise InvalidInput(
            f"{error} The model needs each row's {size_noun(are_trials)} there; for the rate "
            "alone, leave its cells empty."
        ) from None
    sizes = Numbers(name, as_numbers(table, name))
    check_sizes(table, sizes, are_trials=are_trials)
    return sizes.values


def _row_width(model: Model, query: Query, level: float | None) -> int:
    """About how many values a row of the reply has."""
    if query.explain:
        # Only the predictor knows its parts, and it names them for no rows as for many.
        none = np.zeros(0, np.int64)
        sizes = None if query.sizes is None else query.sizes[none]
        covariates = tuple(each.take(none) for each in query.covariates)
        empty = Query(covariates, none, None, sizes, query.exceeds, explain=True)
        return len(model.predictor.predict(empty, level).columns)
    if (grid := model.schema.response.grid) is not None:
        return len(grid) * (1 if level is None else DIAGNOSTIC_WIDTH)
    has_rate = query.sizes is not None or model.predictor.response_family.discrete
    # Diagnostics add the two ends of an interval to the expected value, and to the rate.
    width = 1 + has_rate if level is None else DIAGNOSTIC_WIDTH + 2 + 3 * has_rate
    return width + (query.exceeds is not None)


def _place_in_known_groups(model: Model, ids: pa.StringArray, notes: list[str]) -> Indices:
    groups = _look_up(model, blank_as_null(ids))
    if groups.min(initial=0) == UNKNOWN:
        unknown = groups == UNKNOWN
        new = ids.filter(unknown).unique()
        notes.append(
            f"Took {counted(len(new), 'id')} that the fit did not have as new groups, with no "
            f"effect of their own: {listed(new, 5)}{_hint(model, new[0].as_py())}."
        )
        groups[unknown] = OFF_GRAPH
    return groups


def _place_rows(
    model: Model, table: pa.Table, ids: pa.StringArray | None, notes: list[str]
) -> tuple[Indices | None, sparse.csr_array | None]:
    nodes = None if ids is None else _look_up(model, ids)
    neighbours = None
    if (name := _neighbours_column(table)) is not None:
        lists = as_id_lists(table, name)
        if nodes is None:
            nodes = np.full(len(table), OFF_GRAPH)
        nodes[(nodes == UNKNOWN) & lists.is_valid().to_numpy(zero_copy_only=False)] = OFF_GRAPH
        neighbours = _new_edges(model, table, lists, nodes, notes)
    if ids is not None and nodes is not None and nodes.min(initial=0) == UNKNOWN:
        rows = np.flatnonzero(nodes == UNKNOWN)
        first = ids[rows[0]].as_py()
        raise InvalidInput(
            f"The id {quoted(first)} ({place(table, int(rows[0]))}, column "
            f"{model.schema.id_column!r}) is not a node of the model's graph"
            f"{_hint(model, first)}"
            + (f", and nor are {len(rows) - 1:,} more" if len(rows) > 1 else "")
            + f". For a new node, list the ids that it touches in the column {NEIGHBOURS_COLUMN!r};"
            " for a place off the graph, make the id null (in CSV, an empty cell)."
        )
    return nodes, neighbours


def _neighbours_column(table: pa.Table) -> str | None:
    """Lists under the American spelling count too: ignored, they would leave rows off the graph."""
    if name := find_column(table, NEIGHBOURS_COLUMN):
        return name
    name = find_column(table, "neighbors")
    return name if name and holds_lists(table, name) else None


def _new_edges(
    model: Model, table: pa.Table, lists: pa.ListArray, nodes: Indices, notes: list[str]
) -> sparse.csr_array:
    items = lists.flatten()
    rows = pc.list_parent_indices(lists).to_numpy()
    touched = _look_up(model, items)
    if touched.min(initial=0) < 0:
        entry = int(np.argmax(touched < 0))
        name = items[entry].as_py()
        raise InvalidInput(
            f"The column {NEIGHBOURS_COLUMN!r} lists {quoted(name)} "
            f"({place(table, int(rows[entry]))}), which is not a node of the model's graph"
            f"{_hint(model, name)}. List only nodes that were in the fit."
        )
    is_new = nodes[rows] == OFF_GRAPH
    if not is_new.all():
        notes.append(
            f"{len(np.unique(rows[~is_new])):,} rows name a node of the graph and also list "
            f"{NEIGHBOURS_COLUMN}; the graph's own edges were used for them."
        )
    entries = (rows[is_new].astype(np.int32), touched[is_new].astype(np.int32))
    shape = (len(table), model.predictor.n_nodes)
    matrix = sparse.csr_array((np.ones(len(entries[0])), entries), shape=shape)
    # A neighbour listed twice is still one edge.
    matrix.data[:] = 1
    return matrix


def _look_up(model: Model, ids: pa.StringArray) -> Indices:
    if len(ids) > max(len(model.node_of) // 4, FEW_IDS):
        # Arrow hashes the model's ids anew at each call, which a batch this large repays.
        nodes = pc.index_in(ids, model.ids).fill_null(UNKNOWN)
        return np.array(pc.if_else(ids.is_valid(), nodes, OFF_GRAPH), np.int64)
    found = map(model.node_of.get, ids.to_numpy(zero_copy_only=False), repeat(UNKNOWN))
    return np.fromiter(found, np.int64, len(ids))


def _hint(model: Model, unknown: str) -> str:
    """Name the node that a spreadsheet or another keyboard would have turned into this id."""
    bare = " ".join(unknown.split()).removesuffix(".0")
    for form in ("NFC", "NFD"):
        accented = unicodedata.normalize(form, bare)
        if accented != bare and accented in model.node_of:
            return " (though one is that differs only in how its accents are encoded)"
    padded = ("0" * zeros + bare for zeros in range(12) if bare)
    spellings = (*padded, bare.lower(), bare.upper(), bare.title())
    near = next((each for each in spellings if each in model.node_of), None)
    return "" if near is None else f" (though {quoted(near)} is)"
