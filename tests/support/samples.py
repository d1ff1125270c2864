"""Small data sets with a known answer, as the columns that a request carries."""

import numpy as np


def wave(x):
    return np.sin(5 * np.asarray(x))


def ring(n=240, seed=0):
    """The table and edges of a ring of nodes, with y = wave(x) + a field along the ring + noise."""
    rng = np.random.default_rng(seed)
    ids = [f"n{node:04}" for node in range(n)]
    x = rng.random(n)
    field = 0.4 * np.sin(np.arange(n) * 12 * np.pi / n)
    y = wave(x) + field + 0.05 * rng.standard_normal(n)
    table = {"id": ids, "x": x.tolist(), "y": y.tolist()}
    return table, {"source": ids, "target": ids[1:] + ids[:1]}


def ring_fit(n=240, seed=0, **fields):
    table, edges = ring(n, seed)
    inline = {"table": {"columns": table}, "graph": {"columns": edges}}
    return inline | {"response": "y", "covariates": ["x"]} | fields


def sieve_fit(**fields):
    return ring_fit(estimator={"type": "sieve", "level": 2}) | fields
