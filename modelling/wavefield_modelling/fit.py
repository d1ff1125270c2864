"""From a request, a table and a graph to a model."""

from dataclasses import asdict

import numpy as np
import orjson
import pyarrow as pa

from wavefield_core.arrays import Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.cross_validation import (
    NO_FOLD,
    check_enough_rows,
    count_refits,
    cross_validate,
    standard_folds,
)
from wavefield_core.estimators.predictor import FitContext, Predictor, Progress, unreported
from wavefield_core.estimators.report_sample import draw_report_sample
from wavefield_formats.graphs.named import NamedGraph
from wavefield_formats.limits import Limits
from wavefield_formats.wording import quoted
from wavefield_modelling.fit_summary import summarise_fit
from wavefield_modelling.model import Model
from wavefield_modelling.sample import BoundSample, build_sample
from wavefield_modelling.specs.fit_spec import FitSpec


def check_fit(
    spec: FitSpec, table: pa.Table, graph: NamedGraph | None = None, *, limits: Limits
) -> None:
    """Refuse what can be refused without fitting."""
    _checked_sample(spec, table, graph, limits)


def fit_model(
    spec: FitSpec,
    table: pa.Table,
    graph: NamedGraph | None = None,
    *,
    limits: Limits,
    progress: Progress = unreported,
) -> Model:
    """Fit `table` on `graph`. The request's own `table` and `graph` serve only as their ids."""
    bound = _checked_sample(spec, table, graph, limits)
    sample, fit = bound.sample, bound.estimator.fit
    context = FitContext(spec.seed, max_basis_size=limits.max_basis_size, progress=progress)
    folds: dict[str, Indices] = standard_folds(sample, spec.seed) if spec.cross_validate else {}
    if bound.folds is not None:
        folds["fold_column"] = bound.folds
    fit_share = 1 / (1 + count_refits(folds))
    result = fit(sample, context.part(0, fit_share))
    predictor, summary = result.model, summarise_fit(spec, bound, result)
    if folds:
        rest, family = context.part(fit_share, 1), predictor.response_family
        scores = cross_validate(sample, fit, rest, folds, family)
        summary["cross_validation"] = {name: asdict(score) for name, score in scores.items()}
    return Model(
        predictor=predictor,
        schema=bound.schema,
        ids=_ids(bound, predictor),
        report_sample=draw_report_sample(predictor, sample, spec.seed),
        # The round trip turns NumPy values into plain ones, and NaN into null.
        summary=orjson.loads(orjson.dumps(summary, option=orjson.OPT_SERIALIZE_NUMPY)),
    )


def _checked_sample(
    spec: FitSpec, table: pa.Table, graph: NamedGraph | None, limits: Limits
) -> BoundSample:
    bound = build_sample(spec, table, graph)
    context = FitContext(spec.seed, max_basis_size=limits.max_basis_size)
    bound.estimator.check(bound.sample, context)
    bound.estimator.check_values(bound.sample)
    if spec.cross_validate:
        check_enough_rows(bound.sample)
    if (folds := bound.folds) is not None:
        largest = np.bincount(folds[folds != NO_FOLD]).argmax()
        try:
            bound.estimator.check(bound.sample.hiding(folds == largest), context)
        except InvalidInput as error:
            raise type(error)(
                f"With the largest fold of {quoted(spec.fold_column)} held out: {error}"
            ) from None
    return bound


def _ids(bound: BoundSample, predictor: Predictor) -> pa.StringArray | None:
    if predictor.uses_graph and bound.node_ids is not None:
        return bound.node_ids
    return bound.row_ids() if predictor.uses_graph or predictor.names_rows else None
