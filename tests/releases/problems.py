"""The requests of the golden master: each estimator on problems that reach its different parts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow.csv
from scipy import linalg, spatial

from harness.data import COUNTIES


@dataclass(frozen=True)
class Problem:
    request: dict
    rows: dict


def edges_of(pairs):
    source, target = np.ascontiguousarray(np.transpose(pairs))
    return {"columns": {"source": source, "target": target}}


def delaunay(points):
    triangles = spatial.Delaunay(points).simplices.astype(np.int64)
    pairs = np.column_stack([triangles.ravel(), triangles[:, [1, 2, 0]].ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def markov_field(rng, pairs, n, strength):
    """A draw from N(0, (I − ηH)⁻¹) at unit variances, with η this share of its bound."""
    adjacency = np.zeros((n, n))
    adjacency[tuple(pairs.T)] = adjacency[tuple(pairs.T[::-1])] = 1
    bound = abs(linalg.eigvalsh(adjacency)[-1 if strength > 0 else 0])
    root = linalg.inv(linalg.cholesky(np.eye(n) - strength / bound * adjacency))
    return root @ rng.standard_normal(n) / np.linalg.norm(root, axis=1)


def tabular(columns, y, pairs=None, hidden=0.1, **fields):
    """Queries: observed and hidden nodes, a new node, a gap, and values outside the range."""
    n = len(y)
    y = np.where(np.arange(n) < hidden * n, np.nan, y)
    table = {"id": np.arange(n), **columns, "y": y, **fields.pop("extra", {})}
    request = {"table": {"columns": table}, "response": "y", "covariates": list(columns), **fields}
    picked = [0, 1, 2, n // 2, n - 2, n - 1, 3, 4, 5, 6]
    rows = {name: [values[row] for row in picked] for name, values in columns.items()}
    for name, values in rows.items():
        is_text = isinstance(values[0], str)
        values[-1] = "unseen" if is_text else 1.3 * np.nanmax(columns[name]) + 0.1
    next(iter(rows.values()))[-2] = None
    if pairs is not None:
        request["graph"] = edges_of(pairs)
        rows["id"] = [*map(str, picked[:6]), "new", None, None, None]
        rows["neighbours"] = [None] * 6 + [["0", str(n // 2), str(n - 1)]] + [None] * 3
    return Problem(request, rows)


def on_plane(seed, n, mean, strength, n_covariates=2, noise=0.3, **fields):
    rng = np.random.default_rng(seed)
    pairs, x = delaunay(rng.random((n, 2))), rng.random((n_covariates, n))
    y = mean(*x) + noise * markov_field(rng, pairs, n, strength)
    return tabular({f"x{k}": column for k, column in enumerate(x)}, y, pairs, **fields)


def wave(x, *_):
    return np.sin(6 * x)


def jump(x, z):
    return np.sin(6 * z) + 2 * (x > 0.6)


def disc(x, z):
    return 2.0 * (np.hypot(x - 0.5, z - 0.5) < 0.3)


def three_way(x, z, w):
    return 3.0 * ((x > 0.5) ^ (z > 0.5) ^ (w > 0.5))


def smooth_surface(**fields):
    rng = np.random.default_rng(20)
    points, x = rng.random((900, 2)), rng.random(900)
    surface = np.sin(3 * points[:, 0]) * np.cos(4 * points[:, 1])
    y = x + 2 * surface + 0.02 * rng.standard_normal(900)
    return tabular({"x": x}, y, delaunay(points), **fields)


def prices():
    """Effects that multiply, and a field that follows the neighbours' covariates."""
    rng = np.random.default_rng(21)
    points = rng.random((2500, 2))
    district = np.sin(5 * points[:, 0]) + np.cos(7 * points[:, 1])
    area = np.exp(0.3 * district + 0.3 * rng.standard_normal(2500))
    age = 80 * rng.random(2500)
    y = 1e5 * area * np.exp(0.4 * district - age / 200 + 0.15 * rng.standard_normal(2500))
    return tabular({"area": area, "age": age}, y, delaunay(points))


def hubs():
    """So interconnected that the Cholesky factor fills in."""
    rng = np.random.default_rng(22)
    n = 5000
    pairs = np.column_stack([np.repeat(np.arange(n), 5), (n * rng.random(5 * n) ** 2).astype(int)])
    x, shock = rng.random(n), rng.standard_normal(n)
    y = wave(x) + 0.3 * shock + 0.15 * shock[pairs[:, 1]].reshape(n, 5).sum(axis=1)
    return tabular({"x": x}, y, pairs)


def untidy(**fields):
    """No graph; gaps, categories few and many, a constant, weights and wild responses."""
    rng = np.random.default_rng(23)
    n = 1200
    x, few, many = rng.lognormal(size=n), rng.integers(4, size=n), rng.integers(90, size=n)
    weights = rng.uniform(0.2, 5, n)
    y = np.log(x) + few**2 / 4 + np.sin(many) + rng.standard_normal(n) / np.sqrt(8 * weights)
    y[::97] += 50
    columns = {
        "x": np.where(rng.random(n) < 0.05, np.nan, x),
        "few": [f"kind {code}" for code in few],
        "many": [f"shop {code}" for code in many],
        "constant": np.ones(n),
    }
    return tabular(columns, y, extra={"w": weights}, weight_column="w", **fields)


def no_graph(n, **fields):
    rng = np.random.default_rng(n)
    x = rng.random(n)
    return tabular({"x": x}, wave(x) + (0.1 + x / 2) * rng.standard_normal(n), hidden=0, **fields)


def counties(**fields):
    nodes, edges = (pyarrow.csv.read_csv(COUNTIES / f"{name}.csv") for name in ("nodes", "edges"))
    ids = nodes["id"].to_numpy()
    order = np.argsort(ids)
    pairs = order[np.searchsorted(ids[order], [edges["source"], edges["target"]])].T
    names = ["pc_college", "pc_homeownership", "pc_income"]
    columns = {name: nodes[name].to_numpy() for name in names}
    return tabular(columns, nodes["pc_turnout"].to_numpy(), pairs, **fields)


def draw_curves(rng, n, n_points=16, memory=0.0):
    modes = np.cos(np.pi * np.outer(np.arange(5), np.linspace(0, 1, n_points)))
    scores = rng.standard_normal((n, 5)) / (1 + np.arange(5))
    for row in range(1, n):
        scores[row] += memory * scores[row - 1]
    return scores @ modes, scores


def curves(seed, n, *, scalar=False, beside=False, memory=0.0, jitter=0.0, ring=False, **fields):
    """A curve predicts a curve or a number, perhaps with a number and a category beside it."""
    rng = np.random.default_rng(seed)
    x, scores = draw_curves(rng, n + 4, memory=memory)
    if scalar:
        y = np.sin(2 * scores[:, 1]) + scores[:, 2] ** 2 + 0.05 * rng.standard_normal(n + 4)
    else:
        y = np.sin(x) + 0.3 * draw_curves(rng, n + 4, memory=memory)[0]
    if jitter:
        y += jitter * rng.standard_normal(y.shape)
    x[5, 3:6] = x[n + 1, 8:] = np.nan
    x[n + 3] += 30
    columns = {"x": x.tolist()}
    if beside:
        number, kind = rng.random(n + 4), rng.integers(3, size=n + 4)
        y = (y.T + 2 * number + kind / 2).T
        number[[7, n + 2]] = np.nan
        columns |= {"number": number.tolist(), "kind": [f"kind {code}" for code in kind]}
    table = {name: values[:n] for name, values in columns.items()} | {"y": y[:n].tolist()}
    request = {"table": {"columns": table}, "response": "y", "covariates": list(columns), **fields}
    if ring:
        table["id"] = np.arange(n)
        request["graph"] = edges_of([(node, (node + 1) % n) for node in range(n)])
    return Problem(request, {name: values[n:] for name, values in columns.items()})


def series(**fields):
    rng = np.random.default_rng(40)
    days = draw_curves(rng, 122, n_points=8, memory=0.8)[0].ravel()
    warmth = np.repeat(rng.random(122), 8) + np.tile(np.linspace(0, 1, 8), 122)
    load = 10 + days + warmth
    table = {"load": load[:-24], "warmth": warmth[:-24]}
    request = {"table": {"columns": table}, "response": "load", "covariates": ["warmth"]}
    rows = {"load": [*load[-24:-8].tolist(), *[None] * 8], "warmth": warmth[-24:]}
    return Problem(request | {"period": 8, "lags": 2} | fields, rows)


def sieve(**options):
    return {"estimator": {"type": "sieve", **options}}


def neighbours(**options):
    return {"estimator": {"type": "neighbours", **options}}


ADDITIVE = {"estimator": {"type": "adaptive", "interactions": False}}


def with_family(kind):
    """A raised cluster and an effect of the neighbours, seen through a family's noise."""
    rng, n = np.random.default_rng(12), 500
    points, x, sizes = rng.random((n, 2)), rng.random(n), rng.integers(5, 60, n)
    pairs = delaunay(points)
    around = np.bincount(pairs.ravel(), x[pairs[:, ::-1].ravel()]) / np.bincount(pairs.ravel())
    eta = x + 3 * around - 2.5 + 1.5 * (np.hypot(*(points - 0.4).T) < 0.2)
    y, role = {
        "counts": (rng.poisson(sizes**0.8 * np.exp(eta)), {"exposure_column": "size"}),
        "trials": (rng.binomial(sizes, 1 / (1 + np.exp(-eta))), {"trials_column": "size"}),
        "amounts": (rng.gamma(rng.poisson(3 * np.exp(eta / 2)), np.exp(eta / 2)), {}),
    }[kind]
    problem = tabular({"x": x}, y, pairs, extra={"size": sizes}, **role)
    problem.rows["size"] = [*range(10, 100, 10), 1]
    if kind == "trials":
        del problem.request["graph"], problem.rows["neighbours"]
        problem.request["table"]["columns"]["id"] = np.argsort(points[:, 0]).argsort() // 10
        problem.rows["id"] = ["0", "1", "2", "3", "4", "5", "new", None, None, None]
    return problem


PROBLEMS = {
    "adaptive-counties": counties,
    "adaptive-jump": partial(on_plane, 1, 800, jump, 0.97),
    "adaptive-disc": partial(on_plane, 2, 1600, disc, 0.5),
    "adaptive-trees": partial(on_plane, 3, 1800, three_way, 0.5, 3),
    "adaptive-contrast": partial(on_plane, 4, 700, wave, -0.97, **ADDITIVE),
    "adaptive-small": partial(on_plane, 5, 70, wave, 0.9, noise=1, cross_validate=True),
    "adaptive-surface": smooth_surface,
    "adaptive-prices": prices,
    "adaptive-hubs": hubs,
    "adaptive-untidy": untidy,
    "adaptive-tiny": partial(no_graph, 11),
    "adaptive-many-rows": partial(no_graph, 12_000, seed=7),
    **{f"adaptive-{k}": partial(with_family, k) for k in ("counts", "trials", "amounts")},
    "sieve-counties": partial(counties, **sieve(level=1)),
    "sieve-auto": partial(on_plane, 6, 900, wave, 0.97, 1, cross_validate=True, **sieve()),
    "sieve-haar": partial(on_plane, 7, 900, jump, 0.5, **sieve(wavelet="haar", level=[2, 1])),
    "sieve-rule": partial(no_graph, 3000, **sieve(wavelet="sym4", smoothness=2, domain=[0.1, 0.9])),
    "sieve-quincunx": partial(
        on_plane, 8, 1000, disc, 0.5, **sieve(level=2, dilation=[[1, 1], [1, -1]], truncation=0.2)
    ),
    "functional-curves": partial(curves, 30, 200, memory=0.7),
    "functional-scalar": partial(curves, 31, 250, scalar=True, cross_validate=True),
    "functional-beside": partial(curves, 32, 200, beside=True),
    "functional-scalar-beside": partial(curves, 33, 200, scalar=True, beside=True),
    "functional-noisy": partial(curves, 41, 60, beside=True, jitter=1.5),
    "functional-graph": partial(curves, 34, 150, memory=0.8, ring=True),
    "functional-many-rows": partial(curves, 35, 4000, scalar=True),
    "functional-series": series,
    "functional-numbers": partial(no_graph, 300, estimator={"type": "functional"}),
    "neighbours-auto": partial(curves, 36, 200, memory=0.7, **neighbours()),
    "neighbours-beside": partial(curves, 37, 150, beside=True, **neighbours(weights="knn", k=5)),
    "neighbours-ranked": partial(
        curves, 38, 150, scalar=True, **neighbours(weights="ranked", metric="pls")
    ),
    "neighbours-window": partial(
        curves, 39, 150, **neighbours(weights="nadaraya_watson", metric="derivative", order=2)
    ),
    "neighbours-series": partial(series, **neighbours(weights="kernel_knn", metric="pca")),
}

FIELDS = {
    "graph": {"lattice": {"shape": [5, 4], "diagonals": True}},
    "fields": [{"name": "x", "eta": 0.1, "margin": "uniform"}, {"name": "e", "eta": -0.2}],
    "response": {"mean": "sin(6 * x)", "noise": "e", "noise_sd": "0.2 + x"},
    "seed": 3,
}
CURVES = {"n_curves": 6, "n_points": 4, "autoregression": 0.6, "innovations": "student_t"}
TABLE_JOBS = {
    "simulation-exact": ("simulations", FIELDS | {"replications": 2}),
    "simulation-conclique": ("simulations", FIELDS | {"sampler": "conclique"}),
    "simulation-curves": ("simulations", {"curves": CURVES | {"response": {"mean": "x_integral"}}}),
    "study-graph": (
        "studies",
        {
            "simulation": FIELDS | {"graph": {"lattice": {"shape": [14, 14]}}, "replications": 4},
            "estimators": {"sieve": {"type": "sieve"}, "adaptive": {"type": "adaptive"}},
            "independent_reference": True,
            "coverage": True,
        },
    ),
    "study-curves": (
        "studies",
        {
            "simulation": {"curves": CURVES | {"n_curves": 80}, "replications": 3},
            "estimators": {"default": {"type": "functional"}, "knn": {"type": "neighbours"}},
            "coverage": True,
        },
    ),
}
