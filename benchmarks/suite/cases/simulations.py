"""Both samplers, and studies, from a stored graph to a finished job."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.linalg import eigsh

from benchmarks.graphs import SHAPES, Network
from benchmarks.suite.case import Case, Setting
from benchmarks.suite.peer_runs import python_peer
from benchmarks.suite.rows import Row
from benchmarks.suite.service import Json

REPLICATIONS, SWEEPS = 8, 100
STUDY_LEVEL = 3


def simulate(setting: Setting, shape: str, full_size: int) -> Iterator[Row]:
    service = setting.service
    network = SHAPES[shape](setting.count(full_size), setting.rng)
    eta = strong_eta(network)
    request = {
        "graph": service.store_graph(network),
        "fields": [{"name": "x", "eta": eta}],
        "replications": REPLICATIONS,
    }

    def score(fields: np.ndarray) -> str:
        ends = fields.reshape(REPLICATIONS, -1)[:, network.edges]
        return f"neighbours agree in sign {np.mean(ends.prod(axis=2) > 0):.1%}"

    def read_fields(result: Json) -> np.ndarray:
        table = service.read_rows(result)
        order = np.lexsort([table["id"].cast("int64"), table["replication"]])
        return table["x"].to_numpy()[order]

    for sampler, options in (("exact", {}), ("conclique", {"sweeps": SWEEPS})):
        body = request | {"sampler": sampler, **options}
        ours = service.time_job(
            lambda body=body: service.finish("simulations", body | new_seed(setting)),
            lambda result: score(read_fields(result)),
        )
        peer = python_peer(
            setting.folder,
            f"fields.{sampler}",
            score,
            edges=network.edges,
            eta=eta,
            replications=REPLICATIONS,
            **options,
        )
        draws = f"chains of {SWEEPS} conclique sweeps" if options else "exact draws"
        yield Row(f"{REPLICATIONS} {draws} on {network.n_nodes:,} nodes ({shape})", ours, peer)


def study(setting: Setting, shape: str, n_nodes: int, full_size: int) -> Iterator[Row]:
    service, replications = setting.service, setting.count(full_size)
    network = SHAPES[shape](n_nodes, setting.rng)
    eta, graph = strong_eta(network), service.store_graph(network)
    ours = service.time_job(
        lambda: service.finish(
            "studies", study_request(eta, replications, graph=graph, **new_seed(setting))
        ),
        lambda result: f"RMSE {service.read_rows(result)['rmse_mean'][0].as_py():.3g}",
    )
    peer = python_peer(
        setting.folder,
        "fields.study",
        lambda rmse: f"RMSE {rmse[0]:.3g}",
        edges=network.edges,
        eta=eta,
        replications=replications,
        level=STUDY_LEVEL,
    )
    task = f"Study a Haar sieve in {replications:,} replications on {n_nodes:,} nodes ({shape})"
    yield Row(task, ours, peer)


def study_request(eta: float, replications: int, **simulation: object) -> Json:
    """The study that the baseline `fields.study` runs."""
    haar = {"type": "sieve", "wavelet": "haar", "level": STUDY_LEVEL, "domain": [[0, 1]]}
    return {
        "simulation": {
            "fields": [{"name": "x", "eta": eta, "margin": "uniform"}, {"name": "e", "eta": eta}],
            "response": {"mean": "sin(2*pi*x)", "noise": "e", "noise_sd": 0.5},
            "replications": replications,
            **simulation,
        },
        "estimators": {"haar": haar},
        "learning_share": 0.5,
        "independent_reference": False,
    }


def strong_eta(network: Network) -> float:
    """Four fifths of the largest that the graph admits."""
    start = np.ones(network.n_nodes)
    return float(0.8 / eigsh(network.adjacency, 1, which="LA", v0=start, tol=1e-2)[0][0])


def new_seed(setting: Setting) -> Json:
    """So that no repeat can be answered from what the one before left in a cache."""
    return {"seed": int(setting.rng.integers(2**31))}


CASES = [
    Case("simulate/planar/small", "small", simulate, "planar", 1000),
    # A hub-heavy graph has no small separators, so its Cholesky factor is far denser.
    *(
        Case(
            f"simulate/{shape}/large",
            "large",
            simulate,
            shape,
            20_000 if shape == "hubs" else 90_000,
        )
        for shape in SHAPES
    ),
    Case("study/small", "small", study, "lattice", 400, 100),
    Case("study/large", "large", study, "planar", 2500, 4000),
]
