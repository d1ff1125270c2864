"""The p-value of Moran's I, against permutations."""

import itertools

import numpy as np
import pytest
from scipy import stats

from wavefield_core.graphs.graph import Graph
from wavefield_core.graphs.lattice import build_lattice, build_path
from wavefield_core.graphs.moran import moran_summary, moran_test, morans_i


def dense_statistics(graph, known, permuted):
    weights = graph.adjacency.toarray()[np.ix_(known, known)]
    z = permuted - permuted.mean(axis=1, keepdims=True)
    return known.sum() / weights.sum() * ((z @ weights) * z).sum(axis=1) / (z**2).sum(axis=1)


def test_the_moments_are_those_of_all_permutations_on_a_weighted_graph_with_gaps():
    rng = np.random.default_rng(0)
    graph = Graph.from_edges(9, *rng.integers(9, size=(2, 20)), rng.uniform(0.5, 3, 20))
    values = rng.exponential(size=9)
    values[[2, 5]] = np.nan
    known = ~np.isnan(values)
    every = dense_statistics(graph, known, np.array(list(itertools.permutations(values[known]))))
    statistic, p_value = moran_test(graph, values)
    assert statistic == pytest.approx(every[0])
    assert p_value == pytest.approx(2 * stats.norm.sf(abs(every[0] - every.mean()) / every.std()))


@pytest.mark.parametrize("pull", [-0.03, 0.0, 0.03])
def test_the_p_value_is_near_that_of_a_permutation_test(pull):
    rng, graph = np.random.default_rng(1), build_lattice([15, 15], diagonals=False)
    values = rng.exponential(size=225)
    values += pull * (graph.adjacency @ values)
    permuted = rng.permuted(np.tile(values, (5000, 1)), axis=1)
    null = dense_statistics(graph, np.ones(225, bool), permuted)
    statistic, p_value = moran_test(graph, values)
    as_far = np.mean(abs(null - null.mean()) >= abs(statistic - null.mean()))
    assert p_value == pytest.approx(as_far, abs=0.025)


def test_a_summary_tests_both_sets_of_residuals():
    graph, noise = build_path(300), np.random.default_rng(2).normal(size=300)
    summary = moran_summary(graph, noise.cumsum(), noise)
    assert list(summary) == ["before", "after", "before_p_value", "after_p_value"]
    assert summary["after"] == morans_i(graph, noise)
    assert summary["before_p_value"] < 1e-10 < 0.05 < summary["after_p_value"]


def test_there_is_no_p_value_where_permuting_changes_nothing():
    complete = Graph.from_edges(6, *np.triu_indices(6, 1))
    assert moran_test(complete, np.arange(6.0) ** 2) == (pytest.approx(-0.2), None)
    assert moran_test(build_path(3), np.arange(3.0)) == (0, None)
    assert moran_test(build_path(9), np.ones(9)) == (None, None)
