"""Simulated samples on graphs, and short ways to fit and query the adaptive estimator."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import linalg, spatial, special

from wavefield_core.estimators.data import Numbers, Query, Sample
from wavefield_core.estimators.predictor import FitContext
from wavefield_core.graphs.graph import Graph
from wavefield_modelling.specs.estimators.adaptive import AdaptiveSpec


@cache
def planar(n_nodes):
    triangles = spatial.Delaunay(np.random.default_rng(n_nodes).random((n_nodes, 2))).simplices
    return Graph.from_edges(n_nodes, triangles.ravel(), triangles[:, [1, 2, 0]].ravel())


@cache
def _root(n_nodes, strength):
    adjacency = planar(n_nodes).adjacency.toarray()
    precision = np.eye(n_nodes) - strength / linalg.eigvalsh(adjacency)[-1] * adjacency
    root = linalg.solve_triangular(linalg.cholesky(precision), np.eye(n_nodes))
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def draw(n_nodes, n_covariates=1, strength=0.0, seed=0):
    """Uniform covariates and normal noise on `planar(n_nodes)`, at a share of the largest η."""
    fields = np.random.default_rng(seed).standard_normal((n_nodes, n_covariates + 1))
    if strength:
        fields = _root(n_nodes, strength) @ fields
    return special.ndtr(fields[:, 1:]), fields[:, 0]


def town(rng, n_nodes, length=0.2):
    """Random points, their Delaunay graph, and a smooth field of unit variance on them."""
    xy = rng.random((n_nodes, 2))
    triangles = spatial.Delaunay(xy).simplices
    source, target = triangles.ravel(), triangles[:, [1, 2, 0]].ravel()
    short = np.linalg.norm(xy[source] - xy[target], axis=1) < 4 / n_nodes**0.5
    return (
        xy,
        Graph.from_edges(n_nodes, source[short], target[short]),
        smooth_field(rng, xy, length),
    )


def smooth_field(rng, xy, length):
    """A Matérn 3/2 field at the points, by a dense factor."""
    distances = spatial.distance_matrix(xy, xy) * 3**0.5 / length
    covariance = (1 + distances) * np.exp(-distances) + 1e-8 * np.eye(len(xy))
    field = linalg.cholesky(covariance, lower=True) @ rng.standard_normal(len(xy))
    return (field - field.mean()) / field.std()


def dense_field_covariance(field, prior, kappa):
    """Q⁻¹, by dense algebra."""
    diagonal = field.diagonal(prior) + kappa
    covariance = linalg.inv(np.diag(diagonal) - prior.sign * field.adjacency.toarray())
    if prior.second_order:
        covariance = covariance @ covariance
    if not prior.laplacian:
        sds = np.sqrt(covariance.diagonal())
        covariance *= np.median(sds) ** 2 / np.outer(sds, sds)
    return covariance


def numbers(x):
    return tuple(Numbers(f"x{k + 1}", column.copy()) for k, column in enumerate(np.asarray(x).T))


def _covariates(x):
    return x if isinstance(x, tuple) else numbers(x)


def sample_of(x, y, graph=None, weights=None, *, exposure=None, trials=None, **others):
    """From an (n, p) array, or a tuple of variables."""
    sizes = {"exposure": exposure, "trials": trials}
    sizes = {role: Numbers(role, 1.0 * each) for role, each in sizes.items() if each is not None}
    return Sample(_covariates(x), Numbers("y", 1.0 * y), graph, weights, **sizes, **others)


def fit_sample(sample, **options):
    spec = AdaptiveSpec(type="adaptive", **options)
    spec.check(sample, FitContext())
    return spec.fit(sample, FitContext())


def fit(x, y, graph=None, weights=None, **options):
    return fit_sample(sample_of(x, y, graph, weights), **options)


def at_rows(fitted, sample, rows=slice(None), **options):
    """Predict some rows of a sample at their own nodes."""
    query = sample.query(np.arange(sample.n_rows)[rows], on_graph=True)
    return fitted.model.predict(replace(query, **options), 0.95).columns


def fit_hiding(sample, hidden):
    """Hide some responses; return the fit and its predictions of their rows."""
    fitted = fit_sample(sample.hiding(hidden))
    return fitted, at_rows(fitted, sample, hidden)


def predict(fitted, x, nodes=None, neighbours=None):
    return fitted.model.predict(Query(_covariates(x), nodes, neighbours), 0.95).columns


def held_out(x, y, graph, hidden, weights=None):
    return fit_hiding(sample_of(x, y, graph, weights), hidden)[1]


def rmse(estimate, truth):
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def inside(columns, values, prefix=""):
    return (columns[f"{prefix}lower"] <= values) & (values <= columns[f"{prefix}upper"])
