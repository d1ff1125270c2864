"""The summary of a model: its request, what the estimator found, and the rows it discounted."""

import heapq
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from wavefield_core.estimators.predictor import FitResult
from wavefield_formats.columns.cells import as_ids, column, find_column
from wavefield_formats.tables.origins import place, take_rows
from wavefield_formats.wording import counted, quoted
from wavefield_modelling.sample import BoundSample
from wavefield_modelling.specs.fit_spec import FitSpec

# A summary is stored as one record, and a page of models carries many.
MOST_OUTLIERS = 1000
OUTLIERS_IN_NOTE = 5


def summarise_fit(spec: FitSpec, bound: BoundSample, result: FitResult) -> dict[str, Any]:
    sample, schema, family = bound.sample, bound.schema, result.model.response_family
    table_id = spec.table if isinstance(spec.table, str) else ""
    graph_id = spec.graph if isinstance(spec.graph, str) else None
    outliers = _outliers(bound, result.discounted)
    summary = {
        "estimator": bound.estimator.model_dump() | result.chosen,
        "family": family.name,
        "link": family.link,
        "response": spec.response,
        "covariates": spec.covariates,
        "exposure_column": spec.exposure_column,
        "trials_column": spec.trials_column,
        "id_column": spec.id_column,
        "table_id": table_id,
        "graph_id": graph_id,
        "seed": spec.seed,
        "n_rows": sample.n_rows,
        "n_rows_used": result.n_rows_used,
        "graph": None if sample.graph is None else sample.graph.counts,
        "notes": [*bound.notes, *result.notes, *_outlier_notes(outliers, len(result.discounted))],
        **result.details,
        "outliers": outliers,
        "request": {"table": table_id, "graph": graph_id}
        | spec.model_dump(mode="json", exclude={"table", "graph"})
        | {"estimator": bound.estimator.model_dump(mode="json")},
    }
    if outliers:
        summary["n_outliers"] = len(result.discounted)
    if schema.grouped:
        summary["n_groups"] = int(sample.row_nodes.max()) + 1
    if schema.grids:
        summary["grids"] = schema.grids
    return summary if schema.series is None else summary | asdict(schema.series)


def _outliers(bound: BoundSample, discounted: Mapping[int, float]) -> list[dict[str, Any]]:
    """The discounted rows as their sender knows them, from the least weight up."""
    worst = heapq.nsmallest(MOST_OUTLIERS, discounted, key=lambda row: (discounted[row], row))
    if not worst:
        return []
    table = take_rows(bound.table, np.array(worst) if bound.rows is None else bound.rows[worst])
    name = find_column(table, bound.schema.id_column)
    has_ids = name is not None and not pa.types.is_list(column(table, name).type)
    ids = as_ids(table, bound.schema.id_column).to_pylist() if has_ids else [None] * len(worst)
    return [
        {
            "id": ids[position] or None,
            "place": place(table, position),
            "response": bound.sample.response.values[row],
            "weight": discounted[row],
        }
        for position, row in enumerate(worst)
    ]


def _outlier_notes(outliers: list[dict[str, Any]], count: int) -> list[str]:
    if not outliers:
        return []
    named = ", ".join(
        each["place"] if each["id"] is None else f"{quoted(each['id'])} ({each['place']})"
        for each in outliers[:OUTLIERS_IN_NOTE]
    )
    if count > OUTLIERS_IN_NOTE:
        shown = "them all" if count == len(outliers) else f"the worst {len(outliers):,}"
        named += f" and {count - OUTLIERS_IN_NOTE:,} more. `outliers` lists {shown}"
    return [f"Gave less weight to {counted(count, 'row')} far from the fit: {named}."]
