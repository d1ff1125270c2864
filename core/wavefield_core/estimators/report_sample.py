"""A small extract of a fit's data beside the model's predictions, kept for drawing a report."""

from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.data import Curves, Numbers, Sample
from wavefield_core.estimators.predictor import Predictor
from wavefield_core.graphs.rings import nearby_pairs

MAX_ROWS = 1000
MAX_CURVES = 100
N_EXAMPLES = 4
BAND_LEVEL = 0.95
MAX_LAG = 6
PAIRS_PER_CENTRE = 100
MIN_PAIRS = 20


@dataclass(frozen=True, eq=False)
class ReportSample:
    """Rows that the model learned from, predicted from their covariates and sizes alone.

    With no covariates they are predicted `at_nodes`. `rugs` has the values of the numeric
    covariates. For a curve response, `lower` and `upper` are bands for the first few
    rows. `correlation[i]` is that of residuals at distance i + 1, along the graph if `along_graph`
    and otherwise along the rows. Groups have no distances, and curve models report their own.
    """

    rugs: dict[str, Floats]
    observed: Floats
    predicted: Floats
    lower: Floats | None
    upper: Floats | None
    correlation: Floats
    along_graph: bool
    at_nodes: bool


def draw_report_sample(model: Predictor, sample: Sample, seed: int) -> ReportSample:
    learned = np.flatnonzero(sample.response.present)
    has_curves = any(isinstance(each, Curves) for each in (sample.response, *sample.covariates))
    size = min(len(learned), MAX_CURVES if has_curves else MAX_ROWS)
    rows = np.random.default_rng(seed).choice(learned, size, replace=False)
    lower = upper = None
    if isinstance(sample.response, Curves):
        examples = sample.query(rows[:N_EXAMPLES], on_graph=False)
        bands = model.predict(examples, BAND_LEVEL).columns
        lower, upper = np.asarray(bands["lower"]), np.asarray(bands["upper"])
    at_nodes = not sample.covariates and model.uses_graph
    has_distances = not has_curves and (sample.graph is not None or sample.nodes is None)
    return ReportSample(
        rugs={x.name: x.values[rows] for x in sample.covariates if isinstance(x, Numbers)},
        observed=sample.response.values[rows],
        predicted=_predict(model, sample, rows, at_nodes=at_nodes),
        lower=lower,
        upper=upper,
        correlation=_residual_correlogram(model, sample, rows) if has_distances else np.empty(0),
        along_graph=sample.graph is not None,
        at_nodes=at_nodes,
    )


def _predict(model: Predictor, sample: Sample, rows: Indices, *, at_nodes: bool = False) -> Floats:
    return np.asarray(model.predict(sample.query(rows, on_graph=at_nodes)).columns["prediction"])


def _node_residuals(model: Predictor, sample: Sample, rows: Indices, n_nodes: int) -> Floats:
    """The mean Pearson residual of these rows at each node, or NaN."""
    trials = sample.trials.values[rows] if sample.trials else 1.0
    mean = _predict(model, sample, rows) / trials
    nodes = sample.row_nodes[rows]
    with np.errstate(all="ignore"):
        spread = np.sqrt(model.response_family.variance(mean) / trials)
        residuals = (sample.response.values[rows] / trials - mean) / spread
        return np.bincount(nodes, residuals, n_nodes) / np.bincount(nodes, minlength=n_nodes)


def _residual_correlogram(model: Predictor, sample: Sample, drawn: Indices) -> Floats:
    """Pearson's correlation between the residuals of sampled pairs of nodes at each lag."""
    centres = drawn if sample.nodes is None else np.unique(sample.nodes[drawn])
    if sample.graph is None:
        n_nodes = sample.n_rows
        lags = np.tile(np.arange(1, MAX_LAG + 1), len(centres))
        starts = np.repeat(centres, MAX_LAG)
        pairs = np.column_stack([starts, starts + lags, lags])[starts + lags < n_nodes]
    else:
        n_nodes = sample.graph.n_nodes
        pairs = nearby_pairs(sample.graph, centres, each=PAIRS_PER_CENTRE, farthest=MAX_LAG)
    needed = np.zeros(n_nodes, dtype=bool)
    needed[pairs[:, :2]] = True
    rows = np.flatnonzero(needed[sample.row_nodes] & sample.response.present)
    correlogram = np.full(MAX_LAG, np.nan)
    if len(rows) == 0:
        return correlogram
    residuals = _node_residuals(model, sample, rows, n_nodes)
    first, second = residuals[pairs[:, 0]], residuals[pairs[:, 1]]
    known = ~np.isnan(first + second)
    for lag in range(1, MAX_LAG + 1):
        at_lag = known & (pairs[:, 2] == lag)
        if np.count_nonzero(at_lag) >= MIN_PAIRS:
            with np.errstate(all="ignore"):
                correlogram[lag - 1] = np.corrcoef(first[at_lag], second[at_lag])[0, 1]
    return correlogram
