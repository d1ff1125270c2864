"""The job that fits a model."""

from dataclasses import asdict
from typing import Any

import orjson

from wavefield_core.regression.fitted import FitContext
from wavefield_core.regression.portrait import draw_portrait
from wavefield_core.regression.validation import FOLDS, check_enough_rows, cross_validate
from wavefield_store.binding import Binding, bind
from wavefield_store.graphs import load_graph
from wavefield_store.items import NewItem
from wavefield_store.limits import Limits
from wavefield_store.model import Model
from wavefield_store.model_file import encode_model
from wavefield_store.specs.base import EstimatorSpec
from wavefield_store.specs.fit import FitSpec
from wavefield_store.specs.registry import default_estimator
from wavefield_store.tables import load_table
from wavefield_worker.handler import Task, WholeJob


def check_fit(spec: FitSpec, binding: Binding, limits: Limits) -> EstimatorSpec:
    """Refuse what can be refused without fitting, and say which estimator will run."""
    estimator = spec.estimator or default_estimator(binding.sample)
    estimator.check(binding.sample, FitContext(spec.seed, max_basis_size=limits.max_basis_size))
    estimator.check_values(binding.sample)
    if spec.cross_validate:
        check_enough_rows(binding.sample)
    return estimator


class FitJob(WholeJob):
    def run(self, task: Task) -> NewItem:
        spec = FitSpec.model_validate(task.request)
        store = task.store
        graph = None if spec.graph is None else load_graph(store, task.request["graph"])
        binding = bind(spec, load_table(store, task.request["table"]), graph)
        sample = binding.sample
        estimator = check_fit(spec, binding, store.limits)
        context = FitContext(
            spec.seed, max_basis_size=store.limits.max_basis_size, progress=task.progress
        )
        fit_share = 1 / (1 + 2 * FOLDS) if spec.cross_validate else 1.0
        fit = estimator.fit(sample, context.part(0, fit_share))

        summary: dict[str, Any] = {
            "estimator": estimator.model_dump() | fit.chosen,
            "response": spec.response,
            "covariates": spec.covariates,
            "id_column": spec.id_column,
            "table_id": spec.table,
            "graph_id": spec.graph,
            "seed": spec.seed,
            "n_rows": sample.n_rows,
            "n_rows_used": fit.n_rows_used,
            "graph": None if sample.graph is None else sample.graph.counts,
            "notes": [*binding.notes, *fit.notes],
            **fit.details,
        }
        if binding.layout.grids:
            summary["grids"] = binding.layout.grids
        if binding.layout.series is not None:
            summary |= asdict(binding.layout.series)
        if spec.cross_validate:
            scores = cross_validate(sample, estimator.fit, context.part(fit_share, 1))
            summary["cross_validation"] = {name: asdict(score) for name, score in scores.items()}
        # The round trip turns NumPy values into plain ones, and NaN into null.
        summary = orjson.loads(orjson.dumps(summary, option=orjson.OPT_SERIALIZE_NUMPY))

        needs_ids = fit.model.uses_graph or fit.model.names_rows
        model = Model(
            fitted=fit.model,
            layout=binding.layout,
            ids=binding.row_ids() if needs_ids else None,
            portrait=draw_portrait(fit.model, sample, spec.seed),
            summary=summary,
        )
        return NewItem("model", encode_model(model), summary)
