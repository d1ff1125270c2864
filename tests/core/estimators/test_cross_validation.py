"""Cross-validation, its linear baseline, and the extract that a report draws."""

from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from wavefield_core.estimators.baseline import linear_predictions
from wavefield_core.estimators.cross_validation import cross_validate, standard_folds
from wavefield_core.estimators.data import Categories, Curves, Numbers, Sample
from wavefield_core.estimators.predictor import FitContext, FitResult, PredictedColumns
from wavefield_core.estimators.report_sample import draw_report_sample
from wavefield_core.families import GAUSSIAN, Family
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


# Each family's draw and log likelihood, from a mean for one unit of the size s.
LAWS = {
    "gaussian": (lambda m, s: stats.norm(m, 0.1), lambda y, m, s: -((y - m) ** 2)),
    "poisson": (lambda m, s: stats.poisson(m * s), lambda y, m, s: stats.poisson.logpmf(y, m * s)),
    "negative_binomial": (
        lambda m, s: stats.nbinom(4, 4 / (4 + m * s)),
        lambda y, m, s: stats.nbinom.logpmf(y, 4, 4 / (4 + m * s)),
    ),
    "gamma": (
        lambda m, s: stats.gamma(5, scale=m * s / 5),
        lambda y, m, s: stats.gamma.logpdf(y, 5, scale=m * s / 5),
    ),
    "tweedie": (
        lambda m, s: stats.poisson(m * s),
        lambda y, m, s: -y / np.sqrt(m * s) - np.sqrt(m * s),
    ),
    "binomial": (lambda m, s: stats.binom(s, m), lambda y, m, s: stats.binom.logpmf(y, s, m)),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_baseline_maximises_the_family_s_likelihood_with_an_indicator_for_gaps(name):
    rng, n = np.random.default_rng(3), 3000
    x, kind, sizes = rng.normal(size=n), rng.integers(3, size=n), rng.integers(5, 40, n)
    gaps, weights, learning = rng.random(n) < 0.2, rng.uniform(0.5, 2, n), np.arange(n) < 2500
    design = np.column_stack([np.where(gaps, 0, x), gaps, np.eye(3)[kind]])
    inverse = {"gaussian": np.positive, "binomial": special.expit}.get(name, np.exp)
    law, log_likelihood = LAWS[name]
    y = law(inverse(design @ [0.5, 1, -1, 0, 0.5]), sizes).rvs(random_state=rng).astype(float)

    def loss(beta):
        each = log_likelihood(y, inverse(design @ beta), sizes)
        return -np.mean((weights * each)[learning])

    expected = inverse(design @ optimize.minimize(loss, np.zeros(5), method="Powell", tol=1e-10).x)
    covariates = (Numbers("x", np.where(gaps, np.nan, x)), Categories("k", kind, ("a", "b", "c")))
    sample = Sample(covariates, Numbers("y", y), weights=weights)
    if name != "gaussian":
        field = "trials" if name == "binomial" else "exposure"
        sample, expected = replace(sample, **{field: Numbers("s", 1.0 * sizes)}), expected * sizes
    found = linear_predictions(sample, learning, Family(name, size=4))
    assert_allclose(found, expected, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("ones", [0, 20, 40])
def test_the_baseline_stays_inside_the_range_where_classes_are_separated(ones):
    sample = Sample((Numbers("x", np.arange(40.0)),), Numbers("y", 1.0 * (np.arange(40) < ones)))
    found = linear_predictions(sample, np.ones(40, bool), Family("binomial"))
    assert ((found > 0) & (found < 1)).all()
    assert (found.round() == sample.response.values).all()


@pytest.mark.parametrize("on_graph", [False, True])
def test_the_rows_of_a_node_are_held_out_together(on_graph):
    rng = np.random.default_rng(5)
    nodes, y = rng.integers(40, size=200), rng.normal(size=200)
    y[nodes < 5] = np.nan
    sample = Sample((), Numbers("y", y), build_path(45) if on_graph else None, nodes=nodes)
    for folds in standard_folds(sample, 0).values():
        assert (folds[nodes < 5] == -1).all()
        assert all(len(set(folds[nodes == node])) == 1 for node in set(nodes))
        assert [len(set(nodes[folds == fold])) for fold in range(5)] == [7] * 5


def test_given_folds_are_scored_by_the_deviance_of_the_family_of_every_refit():
    rng = np.random.default_rng(6)
    y, weights, folds = rng.binomial(10, 0.4, 60), rng.random(60), np.arange(60) % 3 - 1
    sample = Sample(
        (), Numbers("y", 1.0 * y), None, weights, trials=Numbers("n", np.full(60, 10.0))
    )
    families = []

    def fit(learning, context):
        families.append(learning.family)
        assert learning.response.present[folds == -1].all()
        return FitResult(Constant(3.0), 0, {})

    score = cross_validate(sample, fit, FitContext(), {"own": folds}, Family("binomial"))["own"]
    rates = np.array([np.average(y[folds != f], weights=weights[folds != f]) / 10 for f in folds])
    for found, rate in ((score.deviance, 0.3), (score.linear_deviance, rates)):
        each = 2 * (stats.binom.logpmf(y, 10, y / 10) - stats.binom.logpmf(y, 10, rate))
        assert found == pytest.approx(np.average(each, weights=weights * (folds >= 0)))
    assert (families, score.n_rows) == (["binomial"] * 2, 40)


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
