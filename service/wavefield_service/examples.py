"""The request examples of /docs. Each runs as it stands, and they fit one another."""

from typing import Any

_IDS = list("abcdefghijkl")

TABLE: dict[str, Any] = {
    "columns": {
        "id": _IDS,
        "x": [0.05, 0.1, 0.2, 0.3, 0.35, 0.45, 0.55, 0.6, 0.7, 0.8, 0.9, 0.95],
        "y": [1.1, 1.4, 1.9, 2.4, 2.4, 2.9, 2.8, None, 2.5, 2.0, 1.6, 1.2],
    }
}
EDGES: dict[str, Any] = {"columns": {"source": _IDS[:-1], "target": _IDS[1:]}}
FIT: dict[str, Any] = {"table": TABLE, "graph": EDGES, "response": "y", "covariates": ["x"]}

TABLES = {
    "By columns": TABLE,
    "By rows": {"rows": [{"id": "a", "x": 0.05, "y": 1.1}, {"id": "b", "x": 0.1, "y": None}]},
}
GRAPHS = {"An edge list": EDGES, "A lattice": {"lattice": {"shape": [50, 50]}}}
FITS = {
    "The default estimator, on a graph": FIT,
    "The wavelet sieve": FIT | {"estimator": {"type": "sieve", "wavelet": "haar", "level": 2}},
}
QUERIES = {
    "A node, and a place off the graph, for the example fit": {
        "columns": {"id": ["h", None], "x": [0.6, 0.25]}
    }
}
