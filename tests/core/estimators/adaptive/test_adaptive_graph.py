"""How the adaptive estimator uses a graph, and whether its intervals hold."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from harness.adaptive import draw, fit, held_out, inside, numbers, planar, predict, rmse
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Categories
from wavefield_core.graphs.blocks import connected_blocks, connected_split
from wavefield_core.graphs.graph import Graph

pytestmark = pytest.mark.filterwarnings("error")

N = 600


def smoothed(graph, values, steps):
    for _ in range(steps):
        values = (values + graph.adjacency @ values) / (1 + graph.degrees)
    return (values - values.mean()) / values.std()


@pytest.fixture(scope="module")
def town():
    """y = sin 6x + a smooth field + a little noise, with every tenth response hidden."""
    graph, (x, noise) = planar(N), draw(N)
    y = np.sin(6 * x[:, 0]) + smoothed(graph, draw(N, seed=1)[1], 6) + 0.2 * noise
    hidden = np.arange(N) % 10 == 0
    return x, y, hidden, fit(x, np.where(hidden, np.nan, y), graph)


def test_neighbours_sharpen_the_prediction_and_its_interval(town):
    x, y, hidden, fitted = town
    on, off = predict(fitted, x[hidden], np.flatnonzero(hidden)), predict(fitted, x[hidden])
    assert rmse(on["prediction"], y[hidden]) < 0.45 * rmse(off["prediction"], y[hidden])
    assert np.mean(on["upper"] - on["lower"]) < 0.5 * np.mean(off["upper"] - off["lower"])
    assert inside(on, y[hidden]).mean() > 0.88
    assert_allclose(on["prediction"], on["mean"] + on["neighbourhood"])
    assert_allclose(off["prediction"], on["mean"])
    assert on["on_graph"].all() and not off["on_graph"].any()


def test_a_row_s_own_response_counts(town):
    x, y, hidden, fitted = town
    errors = predict(fitted, x, np.arange(N))["prediction"] - y
    assert errors[~hidden].std() < 0.6 * errors[hidden].std()


def test_a_new_node_is_predicted_nearly_as_well_as_a_hidden_one(town):
    x, y, hidden, fitted = town
    rows = np.flatnonzero(hidden)
    known = predict(fitted, x[rows], rows)
    new = predict(fitted, x[rows], np.full(len(rows), -1), planar(N).adjacency[rows])
    assert rmse(new["prediction"], y[rows]) < 1.25 * rmse(known["prediction"], y[rows])
    assert inside(new, y[rows]).mean() > 0.88
    assert new["on_graph"].all() and not new["no_observed_neighbour"].any()


def test_a_new_node_among_hidden_ones_is_flagged(town):
    x, _, _, fitted = town
    touches = sparse.csr_array(
        np.array([np.arange(N) == 10, np.arange(N) == 11, np.zeros(N)], float)
    )
    columns = predict(fitted, x[:3], None, touches)
    assert columns["no_observed_neighbour"].tolist() == [True, False, True]
    assert columns["on_graph"].tolist() == [True, True, False]


def test_the_summary_shows_the_dependence_and_its_removal(town):
    details = town[3].details
    assert details["dependence"]["strength"] > 0.8
    assert details["morans_i"]["before"] > 0.7 > 0.3 > abs(details["morans_i"]["after"])


def test_independent_errors_are_left_alone():
    x, noise = draw(N, seed=2)
    fitted = fit(x, x[:, 0] + noise, planar(N))
    assert fitted.details["dependence"]["strength"] == 0
    assert not predict(fitted, x, np.arange(N))["neighbourhood"].any()


def test_an_island_with_no_response_gets_the_mean_and_the_full_noise():
    x, noise = draw(N + 1)
    graph = Graph.from_edges(N + 1, *planar(N).edges()[:2])
    y = np.append(smoothed(planar(N), noise[:N], 6), np.nan)
    columns = predict(fit(x, y, graph), x[N:], np.array([N]))
    assert columns["neighbourhood"][0] == 0 and columns["no_observed_neighbour"][0]
    assert columns["upper"][0] - columns["lower"][0] > 2.5


def test_surrounding_covariates_inform_a_region_with_no_response():
    graph, (x, noise) = planar(1500), draw(1500)
    wealth = smoothed(graph, draw(1500, seed=1)[1], 20)
    x = (wealth + 3 * (x[:, 0] - 0.5))[:, None]
    y = x[:, 0] + 2 * wealth + 0.3 * noise
    hidden = connected_split(graph, 0.25)
    columns = held_out(x, y, graph, hidden)
    assert rmse(columns["prediction"], y[hidden]) < 0.4 * rmse(columns["mean"], y[hidden])


def test_edge_weights_tell_strong_ties_from_weak_ones():
    graph, (x, noise) = planar(N), draw(N)
    y = smoothed(graph, noise, 6)
    ends = np.hstack([graph.edges()[:2], np.random.default_rng(0).integers(N, size=(2, 2 * N))])
    weights = np.where(np.arange(ends.shape[1]) < graph.n_edges, 1.0, 1e-3)
    hidden = np.arange(N) % 5 == 0
    weighted, plain = (
        rmse(held_out(x, y, Graph.from_edges(N, *ends, w), hidden)["prediction"], y[hidden])
        for w in (weights, None)
    )
    assert weighted < 0.6 * plain


def test_a_graph_whose_factor_fills_in_is_still_used():
    n_nodes, rng = 8000, np.random.default_rng(0)
    later = np.repeat(np.arange(1, n_nodes), 4)
    graph = Graph.from_edges(n_nodes, later, (later * rng.random(len(later)) ** 1.5).astype(int))
    x, noise = draw(n_nodes)
    y = np.sin(6 * x[:, 0]) + smoothed(graph, noise, 2)
    hidden = np.arange(n_nodes) % 10 == 0
    columns = held_out(x, y, graph, hidden)
    assert rmse(columns["prediction"], y[hidden]) < 0.8 * rmse(columns["mean"], y[hidden])
    assert 0.92 < inside(columns, y[hidden]).mean() < 0.98


def test_a_field_that_multiplies_m_does_not_swallow_it():
    x, noise = draw(1500, 2)
    field = smoothed(planar(1500), noise, 6)
    y = np.exp(3 * x[:, 0] + x[:, 1] + 0.8 * field / field.std())
    mean = predict(fit(x, y, planar(1500)), x)["mean"]
    assert np.polyfit(mean, y, 1)[0] == pytest.approx(1, abs=0.25)


def test_districts_of_neighbours_get_their_own_effects():
    graph = planar(2000)
    x, noise = draw(2000, strength=0.9)
    codes = connected_blocks(graph, 100)
    truth = np.random.default_rng(1).standard_normal(100)[codes]
    x[:, 0] += 0.3 * truth
    truth += 3 * x[:, 0]
    covariates = (*numbers(x), Categories("district", codes, tuple(map(str, range(100)))))
    columns = predict(fit(covariates, truth + 0.7 * noise, graph), covariates)
    assert rmse(columns["mean"], truth) < 0.3
    assert inside(columns, truth, "mean_").mean() > 0.88


NOISES = {
    "independent": (0.0, lambda x, z, rng: z),
    "strongly dependent": (0.98, lambda x, z, rng: z),
    "varying with x": (0.9, lambda x, z, rng: (0.2 + 2 * x[:, 0]) * z),
    "heavy tails": (0.9, lambda x, z, rng: z / np.sqrt(rng.chisquare(3, len(z)) / 3)),
    "skewed": (0.0, lambda x, z, rng: np.exp(z) - np.exp(0.5)),
}


@pytest.mark.parametrize("kind", NOISES)
def test_intervals_hold_in_the_half_of_the_graph_that_was_not_seen(kind):
    strength, noise = NOISES[kind]
    covered = []
    for seed in range(25):
        x, z = draw(N, strength=strength, seed=seed)
        truth = np.sin(6 * x[:, 0]) + (x[:, 0] > 0.7)
        y = truth + 0.4 * noise(x, z, np.random.default_rng([seed, 1]))
        hidden = connected_split(planar(N), 0.5, seed=seed)
        columns = held_out(x, y, planar(N), hidden)
        covered.append([inside(columns, truth[hidden], "mean_"), inside(columns, y[hidden])])
    of_m, of_y = np.hstack(covered).mean(axis=1)
    assert 0.90 <= of_m <= 0.99
    assert 0.93 <= of_y <= 0.97


def test_intervals_hold_across_a_gap_in_a_very_smooth_field():
    nodes, covered = np.arange(240), []
    ring = Graph.from_edges(240, nodes, (nodes + 1) % 240)
    for start in range(0, 240, 10):
        x, noise = draw(240, seed=start)
        y = np.sin(6 * x[:, 0]) + smoothed(ring, draw(240, seed=start + 1)[1], 40) + 0.1 * noise
        hidden = (nodes - start) % 240 < 40
        covered.append(inside(held_out(x, y, ring, hidden), y[hidden]))
    assert np.mean(covered) > 0.9


def test_a_damaged_model_is_refused(town):
    model = town[3].model
    model.check()
    term, field = model.terms[0], model.field
    for damage in (
        {"terms": (replace(term, covariates=(5,)),)},
        {"terms": (replace(term, values=term.values[:2]),)},
        {"transforms": (replace(model.transforms[0], transformed_knots=np.zeros(1)),)},
        {"field": replace(field, n_rows=field.n_rows[1:])},
        {"intercept": model.intercept[:1]},
    ):
        with pytest.raises(InvalidInput, match="damaged"):
            replace(model, **damage).check()
