"""Cross-validation, its linear baseline, and the extract that a report draws."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

from wavefield_core.estimators.baseline import linear_predictions
from wavefield_core.estimators.cross_validation import cross_validate, standard_folds
from wavefield_core.estimators.data import Categories, Curves, Numbers, Sample
from wavefield_core.estimators.predictor import FitContext, FitResult, PredictedColumns
from wavefield_core.estimators.report_sample import draw_report_sample
from wavefield_core.families import GAUSSIAN
from wavefield_core.graphs.graph import Graph
from wavefield_core.graphs.lattice import build_path
from wavefield_core.graphs.rings import nearby_pairs


@dataclass
class Constant:
    """Predicts one value, with an interval of ±1."""

    value: float
    uses_graph = False
    response_family = GAUSSIAN

    def predict(self, query, level=None):
        values = np.full(query.n_rows, self.value)
        return PredictedColumns({"prediction": values, "lower": values - 1, "upper": values + 1})


def test_the_baseline_is_weighted_least_squares_when_rows_are_many():
    rng = np.random.default_rng(0)
    x, kind, weights = rng.normal(1e6, 50, 4000), rng.integers(3, size=4000), rng.random(4000)
    y = 0.1 * x + kind**2 + rng.normal(0, 0.1, 4000)
    learning = np.arange(4000) < 3000
    covariates = (Numbers("x", x), Categories("kind", kind, ("a", "b", "c")))
    design = np.column_stack([x - 1e6, np.eye(3)[kind]])
    root = np.sqrt(weights[learning])
    expected = design @ np.linalg.lstsq(design[learning] * root[:, None], y[learning] * root)[0]
    sample = Sample(covariates, Numbers("y", y), weights=weights)
    assert_allclose(linear_predictions(sample, learning), expected, rtol=0, atol=1e-3)


def test_the_baseline_does_not_chase_noise_in_long_curves():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(120, 70)), rng.normal(size=(120, 3))
    sample = Sample((Curves("x", x, np.arange(70.0)),), Curves("y", y, np.arange(3.0)))
    assert np.std(linear_predictions(sample, np.arange(120) < 80)[80:]) < 0.4


@pytest.mark.parametrize("on_graph", [False, True])
def test_each_response_is_hidden_once_for_each_kind_of_fold(on_graph):
    rng = np.random.default_rng(2)
    y = rng.normal(size=110)
    y[::11] = np.nan
    sample = Sample(
        (Numbers("x", rng.random(110)),), Numbers("y", y), build_path(110) if on_graph else None
    )
    hidden, errors = [], []

    def fit(learning, context):
        hidden.append(np.flatnonzero(sample.response.present & ~learning.response.present))
        mean = np.nanmean(learning.response.values)
        errors.append(y[hidden[-1]] - mean)
        return FitResult(Constant(mean), 0, {})

    scores = cross_validate(sample, fit, FitContext(), standard_folds(sample, 0))
    for name, folds in (("random", slice(5)), ("regions", slice(5, 10))):
        assert sorted(np.concatenate(hidden[folds])) == list(np.flatnonzero(~np.isnan(y)))
        pooled = np.concatenate(errors[folds])
        assert scores[name].rmse == pytest.approx(np.sqrt(np.mean(pooled**2)))
        assert scores[name].coverage == pytest.approx(np.mean(abs(pooled) <= 1))
    assert all(np.diff(rows).max() <= 2 for rows in hidden[5:])


@pytest.mark.parametrize("each", [5, 200])
def test_nearby_pairs_are_the_nearest_at_their_true_distances(each):
    reference = nx.gnm_random_graph(80, 100, seed=3)
    graph = Graph.from_edges(80, *np.array(reference.edges).T)
    pairs = nearby_pairs(graph, np.arange(80), each=each, farthest=4)
    for centre in range(80):
        distances = nx.single_source_shortest_path_length(reference, centre, cutoff=4)
        found = pairs[pairs[:, 0] == centre]
        assert [distances[node] for node in found[:, 1]] == list(found[:, 2])
        assert list(found[:, 2]) == sorted(distances.values())[1 : each + 1]


@pytest.mark.parametrize("on_graph", [False, True])
def test_the_report_sample_recovers_an_autoregression(on_graph):
    rng = np.random.default_rng(4)
    y = np.convolve(rng.normal(size=5050), 0.7 ** np.arange(51), "valid")
    sample = Sample((Numbers("x", y * 0),), Numbers("y", y), build_path(5000) if on_graph else None)
    report_sample = draw_report_sample(Constant(0.0), sample, seed=0)
    assert_allclose(report_sample.correlation, 0.7 ** np.arange(1, 7), atol=0.08)
