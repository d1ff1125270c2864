"""The benchmark suite judges rightly, and its inputs are what it says. Nothing is timed here."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from benchmarks.graphs import SHAPES, planar
from benchmarks.suite import peer_runs
from benchmarks.suite.__main__ import SUBJECTS
from benchmarks.suite.inputs import on_graph
from benchmarks.suite.rows import HEADINGS, Measure, Row, Target, as_markdown


@pytest.mark.parametrize(
    ("ours", "peer", "target", "verdict"),
    [
        (Measure(1), Measure(2), Target(least_ratio=2), "yes"),
        (Measure(1), Measure(1.9), Target(least_ratio=2), "no"),
        (Measure(1, 501), Measure(20), Target(least_ratio=10, most_megabytes=500), "no"),
        (Measure(1), Measure(None), Target(least_ratio=2), "no peer"),
        (Measure(1), Measure(None), Target(most_seconds=3), "yes"),
        (Measure(4), Measure(None), Target(least_ratio=2, most_seconds=3), "no"),
        (Measure(None), Measure(1), Target(least_ratio=2), "not run"),
    ],
)
def test_a_target_is_met_only_if_every_bound_is(ours, peer, target, verdict):
    assert Row("task", ours, peer, target).verdict == verdict


def test_a_peers_complaint_stays_in_its_cell():
    row = Row("task", Measure(1), Measure(None, result="a | b\nc"))
    _, _, line = as_markdown([("case", row)]).split("\n\n")[1].splitlines()
    assert line.count(" | ") == len(HEADINGS) - 1


def test_a_missing_peer_is_reported_in_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(peer_runs, "PEER_PYTHON", tmp_path / "absent")
    measure = peer_runs.python_peer(tmp_path, "spreg.error_model", str)
    assert (measure.seconds, measure.result) == (None, "not installed")


def test_each_case_has_its_own_name():
    names = [case.name for subject in SUBJECTS for case in subject.CASES]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("shape", "mean_degree", "has_hubs"),
    [("planar", 6, False), ("road", 2.4, False), ("lattice", 3.9, False), ("hubs", 4, True)],
)
def test_graphs_are_simple_connected_and_of_their_shape(shape, mean_degree, has_hubs):
    adjacency = SHAPES[shape](2500, np.random.default_rng(0)).adjacency
    degrees = adjacency.sum(axis=1)
    assert adjacency.max() == 1
    assert connected_components(adjacency)[0] == 1
    assert degrees.mean() == pytest.approx(mean_degree, abs=0.1)
    assert (degrees.max() > 100) == has_hubs


def test_wavefield_sees_neither_the_hidden_responses_nor_the_coordinates():
    rng = np.random.default_rng(0)
    problem = on_graph(planar(500, rng), 2, rng)
    assert list(problem.table) == ["id", "x1", "x2", "y"]
    assert list(problem.queries) == ["id", "x1", "x2"]
    assert problem.table["y"].take(problem.queries["id"]).null_count == len(problem.expected) > 0
