"""Segmentation under a Potts prior."""

from itertools import product

import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from wavefield_core.graphs.graph import Graph
from wavefield_core.graphs.potts import borders, connected_regions, merge_regions, sample_labels


def path(n_nodes):
    return Graph.from_edges(n_nodes, np.arange(n_nodes - 1), np.arange(1, n_nodes)).adjacency


def test_a_label_in_two_pieces_is_two_regions():
    regions = connected_regions(path(6), np.array([0, 0, 1, 1, 0, 0]))
    assert len(set(regions)) == 3 and np.array_equal(regions[::2], regions[1::2])
    assert borders(path(6), regions).sum() == 4


def test_merging_leaves_only_the_steps_that_repay_their_border():
    values = np.repeat([0.0, 3, 0], 20) + 0.2 * np.random.default_rng(0).normal(size=60)
    regions = merge_regions(path(60), np.arange(60), values, np.full(60, 25.0), 5.0, 2.0)
    assert np.flatnonzero(np.diff(regions)).tolist() == [19, 39]


def test_the_sampler_averages_over_borders_as_enumeration_does():
    """Nodes 1, 2 and 4 touch nodes of both labels, which the data fix, so they can take either."""
    source, target = [0, 0, 0, 0, 1, 2, 6, 6, 6, 5, 5, 6], [1, 2, 3, 4, 2, 4, 1, 2, 4, 1, 6, 7]
    adjacency = Graph.from_edges(8, np.array(source), np.array(target)).adjacency
    values = np.array([0, 0.3, 0.7, 0, 0.5, 1, 1, 1.0])
    precisions, levels = np.array([1e3, 4, 4, 1e3, 2, 1e3, 1e3, 1e3]), np.array([0.0, 1])
    states = np.array([[0, a, b, 0, c, 1, 1, 1] for a, b, c in product((0, 1), repeat=3)])
    agreements = [(adjacency.toarray() * np.equal.outer(s, s)).sum() / 2 for s in states]
    weights = special.softmax(
        0.6 * np.array(agreements) - 0.5 * (values - states) ** 2 @ precisions
    )
    rng = np.random.default_rng(0)
    means, variances = sample_labels(
        adjacency, states[0].copy(), levels, values, precisions, 0.6, 5000, rng
    )
    assert_allclose(means, weights @ states, atol=0.02)
    assert_allclose(variances, means * (1 - means), atol=1e-9)
