"""K-fold cross-validation of any estimator, on random folds, spatial blocks or given folds.

A fold's responses are set to missing, so that its nodes stay in the graph.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wavefield_core.arrays import Flags, Floats, Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.baseline import linear_predictions
from wavefield_core.estimators.data import Sample
from wavefield_core.estimators.predictor import FitContext, FitResult
from wavefield_core.families import GAUSSIAN, Family
from wavefield_core.graphs.blocks import connected_blocks

FOLDS = 5
# The fold of a row that is never held out.
NO_FOLD = -1
CONFIDENCE_LEVEL = 0.95

FitFunction = Callable[[Sample, FitContext], FitResult]


@dataclass(frozen=True)
class HeldOutError:
    """Over all held-out rows: the errors, the linear baseline's, and the intervals' coverage.

    A deviance is the mean over the rows, by their weights, of each row's deviance.
    """

    rmse: float
    linear_rmse: float
    deviance: float
    linear_deviance: float
    coverage: float
    n_rows: int


def check_enough_rows(sample: Sample) -> None:
    """Refuse a sample that `standard_folds` cannot split."""
    n_observed = np.count_nonzero(sample.response.present)
    if n_observed < 2 * FOLDS:
        raise InvalidInput(
            f"cross_validate needs at least {2 * FOLDS} rows with a response, and there are "
            f"{n_observed}. Add rows, or leave cross_validate out."
        )
    if (n_nodes := np.count_nonzero(_observed_nodes(sample))) < FOLDS:
        raise InvalidInput(
            f"cross_validate holds out all the rows of an id together, so it needs {FOLDS} ids "
            f"with a response, and there are {n_nodes}. Give your own fold_column in its place."
        )


def standard_folds(sample: Sample, seed: int) -> dict[str, Indices]:
    """Each row's fold: `random`, and `regions`, which are connected in the graph or else runs.

    All the rows of a node or group are in one fold.
    """
    observed = _observed_nodes(sample)
    consecutive = (np.cumsum(observed) - 1) * FOLDS // np.count_nonzero(observed)
    shuffled = consecutive.copy()
    shuffled[observed] = np.random.default_rng(seed).permutation(consecutive[observed])
    blocks = (
        consecutive
        if sample.graph is None
        else connected_blocks(sample.graph, FOLDS, seed=seed, observed=observed)
    )
    return {
        name: np.where(sample.response.present, of_node[sample.row_nodes], NO_FOLD)
        for name, of_node in (("random", shuffled), ("regions", blocks))
    }


def count_refits(splits: Mapping[str, Indices]) -> int:
    return sum(len(_labels(folds)) for folds in splits.values())


def cross_validate(
    sample: Sample,
    fit: FitFunction,
    context: FitContext,
    splits: Mapping[str, Indices],
    family: Family = GAUSSIAN,
) -> dict[str, HeldOutError]:
    """Score each split of the rows into folds. Every refit, and the baseline, has the `family`."""
    sample = replace(sample, family=family.name)
    scores, done, total = {}, 0, count_refits(splits)
    for name, folds in splits.items():
        start, done = done, done + len(_labels(folds))
        held_out = _hold_out(sample, folds, fit, family, context.part(start / total, done / total))
        scores[name] = _score(sample, held_out, family)
    return scores


def _observed_nodes(sample: Sample) -> Flags:
    n_nodes = 0 if sample.graph is None else sample.graph.n_nodes
    return np.bincount(sample.row_nodes, sample.response.present, minlength=n_nodes) > 0


def _labels(folds: Indices) -> Indices:
    return np.unique(folds[folds != NO_FOLD])


def _hold_out(
    sample: Sample, folds: Indices, fit: FitFunction, family: Family, context: FitContext
) -> dict[str, Floats]:
    """What is predicted for each row by the fit that did not see its fold."""
    held_out: dict[str, Floats] = {
        name: np.full_like(sample.response.values, np.nan)
        for name in ("prediction", "lower", "upper", "linear")
    }
    labels = _labels(folds)
    for done, fold in enumerate(labels):
        rows = np.flatnonzero(sample.response.present & (folds == fold))
        learning = sample.hiding(rows)
        model = fit(learning, context.part(done / len(labels), (done + 1) / len(labels))).model
        query = sample.query(rows, on_graph=model.uses_graph)
        columns = model.predict(query, CONFIDENCE_LEVEL).columns
        columns["linear"] = linear_predictions(sample, learning.response.present, family)[rows]
        for name, values in held_out.items():
            values[rows] = np.asarray(columns[name])
    return held_out


def _score(sample: Sample, held_out: Mapping[str, Floats], family: Family) -> HeldOutError:
    response = sample.response.values
    scored = ~np.isnan(response - held_out["prediction"])
    outside = (response < held_out["lower"]) | (response > held_out["upper"])
    scored_rows, missed = (
        np.asarray(each.reshape(len(response), -1).any(axis=1)) for each in (scored, outside)
    )
    rows = np.nonzero(scored)[0]
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    trials = sample.trials.values[rows] if sample.trials else 1.0

    def rmse(name: str) -> float:
        return float(np.sqrt(np.mean((response - held_out[name])[scored] ** 2)))

    def deviance(name: str) -> float:
        unit = family.deviance(response[scored] / trials, held_out[name][scored] / trials)
        return float(weights @ (trials * unit) / weights.sum())

    return HeldOutError(
        rmse=rmse("prediction"),
        linear_rmse=rmse("linear"),
        deviance=deviance("prediction"),
        linear_deviance=deviance("linear"),
        coverage=float(1 - missed[scored_rows].mean()),
        n_rows=int(scored_rows.sum()),
    )
