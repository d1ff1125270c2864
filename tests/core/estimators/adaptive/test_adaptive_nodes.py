"""Rows that share nodes, a node's context, and fields with sharp edges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from harness.adaptive import (
    at_rows,
    fit_hiding,
    fit_sample,
    inside,
    predict,
    rmse,
    sample_of,
    town,
)
from wavefield_core.estimators.adaptive.terms.sharp_regions import SharpRegions
from wavefield_core.graphs.graph import Graph

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("noise_sd", [0.01, 1.0])
def test_a_node_with_no_rows_borrows_from_its_neighbours_within_honest_limits(noise_sd):
    covered, gains = [], []
    for rng in map(np.random.default_rng, range(3)):
        _, graph, field = town(rng, 300)
        nodes = np.repeat(np.arange(300), 4)
        truth = (field + 0.3 * rng.normal(size=300))[nodes]
        y, hidden = truth + noise_sd * rng.normal(size=1200), nodes % 4 == 0
        columns = fit_hiding(sample_of((), y, graph, nodes=nodes), hidden)[1]
        covered.append([inside(columns, truth[hidden], "expected_"), inside(columns, y[hidden])])
        gains.append(rmse(columns["prediction"], truth[hidden]) / truth.std())
    assert_allclose(np.hstack(covered).mean(axis=1), 0.945, atol=0.045)
    assert max(gains) < 0.7


def test_the_nodes_table_agrees_with_the_predictions():
    rng = np.random.default_rng(0)
    _, graph, field = town(rng, 200)
    nodes = np.sort(rng.integers(1, 200, 500))
    y = rng.poisson(np.exp(1 + 0.6 * field[nodes]))
    sample = sample_of((), y, graph, nodes=nodes, exposure=np.ones(500))
    fitted = fit_sample(sample)
    table, columns = fitted.model.node_columns(), at_rows(fitted, sample, explain=True)
    counts = np.bincount(nodes, minlength=200)
    assert np.array_equal(table["n_rows"], counts)
    assert np.array_equal(np.isnan(table["residual"]), counts == 0)
    totals = np.bincount(nodes, y - columns["prediction"], 200)
    assert_allclose(np.nan_to_num(table["residual"] * counts), totals, atol=1e-3)
    averaged = table["field"] + table["field_std_error"] ** 2 / 2
    assert_allclose(averaged[nodes], columns["part:graph"], atol=1e-5)


@pytest.fixture(scope="module")
def network():
    """The response depends on a node's degree, and on its neighbours' first covariate."""
    rng = np.random.default_rng(0)
    later = np.repeat(np.arange(1, 900), rng.integers(1, 4, 899))
    graph = Graph.from_edges(900, later, (later * rng.random(len(later)) ** 2).astype(int))
    x = rng.normal(size=(900, 2))
    truth = x[:, 1] + np.log(graph.degrees) + 2 * graph.adjacency @ x[:, 0] / graph.degrees
    hidden = np.arange(900) % 5 == 0
    fitted, columns = fit_hiding(sample_of(x, truth + 0.3 * rng.normal(size=900), graph), hidden)
    return graph, x, truth, hidden, fitted, columns


def test_degree_and_neighbours_covariates_become_terms(network):
    _, _, truth, hidden, fitted, columns = network
    large = {term["name"] for term in fitted.details["terms"] if term["size"] > 0.1}
    assert large == {"x2", "log degree", "neighbours' x1"}
    assert large <= {effect.term for effect in fitted.model.effects(5, 0.9)}
    assert rmse(columns["prediction"], truth[hidden]) < 0.15
    assert_allclose(columns["prediction"], columns["mean"] + columns["neighbourhood"])


def test_a_new_node_gets_its_context_and_a_row_off_the_graph_does_without(network):
    graph, x, truth, hidden, fitted, columns = network
    rows = np.flatnonzero(hidden)
    new = predict(fitted, x[rows], np.full(len(rows), -1), graph.adjacency[rows])
    assert rmse(new["prediction"], columns["prediction"]) < 0.05
    off = predict(fitted, x[rows])
    assert_allclose(off["prediction"], columns["mean"])
    assert abs(np.mean(off["prediction"] - truth[rows])) < 0.3
    assert inside(off, truth[rows]).mean() > 0.88


def test_idle_context_is_left_out():
    for rng in map(np.random.default_rng, range(5)):
        _, graph, field = town(rng, 500)
        x = rng.random((500, 1))
        sample = sample_of(x, np.sin(6 * x[:, 0]) + 0.5 * field + 0.5 * rng.normal(size=500), graph)
        assert not fit_sample(sample).model.context


SHAPES = {
    "border": lambda xy, field: 1.5 * (xy[:, 0] + 0.2 * np.sin(6 * xy[:, 1]) > 0.5) + 0.3 * field,
    "cluster": lambda xy, field: 1.5 * (np.hypot(*(xy - 0.4).T) < 0.15),
    "smooth": lambda xy, field: field,
}


@pytest.mark.parametrize(("shape", "most"), [("border", 0.7), ("cluster", 0.4), ("smooth", 1.05)])
def test_edges_are_sharp_where_the_data_have_them(monkeypatch, shape, most):
    def errors_and_coverage():
        results = []
        for rng in map(np.random.default_rng, range(3)):
            xy, graph, field = town(rng, 800)
            truth = SHAPES[shape](xy, field)
            sample = sample_of((), truth + 0.35 * rng.normal(size=800), graph)
            columns = at_rows(fit_sample(sample), sample)
            covered = inside(columns, truth, "expected_").mean()
            results.append([rmse(columns["prediction"], truth) ** 2, covered])
        return np.mean(results, axis=0)

    error, coverage = errors_and_coverage()
    monkeypatch.setattr(SharpRegions, "search", lambda *_: False)
    assert error < most * errors_and_coverage()[0]
    assert coverage > 0.9


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "gamma"])
def test_the_parts_add_up_and_exceedance_agrees_with_the_band(family):
    rng = np.random.default_rng(0)
    _, graph, field = town(rng, 300)
    x, sizes = rng.random((300, 2)), rng.integers(5, 40, 300)
    eta = x[:, 0] + np.sin(5 * x[:, 1]) + 0.5 * field
    y, role = {
        "gaussian": (eta + 0.3 * rng.normal(size=300), {}),
        "poisson": (rng.poisson(sizes * np.exp(eta)), {"exposure": sizes}),
        "binomial": (rng.binomial(sizes, special.expit(eta)), {"trials": sizes}),
        "gamma": (np.exp(eta) * rng.gamma(10, 0.1, 300), {}),
    }[family]
    fitted = fit_sample(sample_of(x, y, graph, family=family, **role))
    x[:5, 0] = 1.5
    sample = sample_of(x, y, graph, **role)
    columns = at_rows(fitted, sample, explain=True)
    total = sum(values for name, values in columns.items() if name.startswith("part:"))
    explained = columns["rate" if family == "binomial" else "prediction"]
    assert_allclose(fitted.model.family.mean(total), explained, rtol=1e-6, atol=1e-6)
    assert_allclose(columns["prediction"], columns["mean"] + columns["neighbourhood"], atol=1e-9)
    for end, probability in (("lower", 0.975), ("upper", 0.025)):
        limit = columns[f"rate_{end}" if role else f"expected_{end}"][9]
        found = at_rows(fitted, sample, [9], exceeds=limit)["exceedance"]
        assert found == pytest.approx([probability], abs=0.002)
