"""Accuracy and coverage of the default estimator: `python -m benchmarks.adaptive_accuracy`.

The data sets are read from WAVEFIELD_DATASETS, and the peers' errors from `peer-scores`.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pyarrow as pa
from scipy import special
from threadpoolctl import threadpool_limits

from benchmarks import latent_scenarios, scenarios
from harness.adaptive import (
    at_rows,
    draw,
    fit,
    fit_hiding,
    fit_sample,
    held_out,
    inside,
    planar,
    predict,
    rmse,
)
from harness.data import DATASETS
from harness.processes import Server
from harness.real_sets import read_real_set, read_table, read_task, sample_from_tables
from wavefield_core.families import Family
from wavefield_core.graphs.blocks import connected_split
from wavefield_core.graphs.graph import Graph

PEER_SCORES = Path(__file__).with_name("peer-scores")
SMOOTH_EXTRAS = {
    "noisy surface": scenarios.Scenario(
        "smooth", lambda x: np.sin(3 * x[:, 0]) * np.cos(4 * x[:, 1]), dimensions=2, noise_sd=1.5
    ),
    "sigmoid": scenarios.Scenario("smooth", lambda x: special.expit(10 * (x[:, 0] - 0.5))),
}
# The panel needs a field that moves in time.
LATENT = ("poisson_smooth", "overdispersed_clusters", "rare_binary")
LATENT_SEEDS = range(3)
GAUSSIAN_SETS = ("lucas-houses", "us-counties-1980", "ny-leukemia", "baltimore-houses")
LATENT_SETS = ("nc-sids", "scotland-lip", "nyc-injuries", "gambia-malaria", "munich-rent")
NETWORK_SETS = ("counties-2012", "twitch-ptbr")
FOLDS = ("fold_random", "fold_region")
LOSSES = {
    "gaussian": rmse,
    "count": lambda mean, y: Family("poisson").deviance(y, mean).mean(),
    "binomial": lambda mean, y: Family("binomial").deviance(y, mean).mean() / 2,
}
JUMP = "where(x <= 0.7, 2 + 8*x**2 - (1.7*x)**4, 2*(sqrt(4*abs(x - 0.7)) + 1))"
# On a square lattice η must stay below 0.25.
STUDIES = {
    "no dependence": (0.0, "0.5"),
    "strong dependence": (0.245, "0.5"),
    "noise that varies with x": (0.2, "0.1 + x"),
}
TAILS = {
    "Student's t, 3 degrees": lambda z, rng: z / np.sqrt(rng.chisquare(3, len(z)) / 3),
    "Student's t, 2 degrees": lambda z, rng: z / np.sqrt(rng.chisquare(2, len(z)) / 2),
    "centred log-normal": lambda z, rng: np.exp(z) - np.exp(0.5),
    "3% of responses off by 10⁵": lambda z, rng: z + 2e5 * (rng.random(len(z)) < 0.03),
}


def peer_scores(name: str):
    return json.loads((PEER_SCORES / f"{name}.json").read_text())


def known_functions(seeds: range) -> None:
    peers, ratios = peer_scores("scenarios"), {"irregular": [], "smooth": []}
    print(f"{'scenario':24} {'MSE':>8} {'best peer':>10} {'ratio':>6} {'covers m':>9}")
    for name, scenario in (scenarios.SCENARIOS | SMOOTH_EXTRAS).items():
        errors, covered = [], []
        for seed in seeds:
            sample = scenarios.draw(scenario, seed)
            graph = Graph.from_edges(scenario.nodes, *sample.edges.T)
            columns = predict(fit(sample.x, sample.y, graph), sample.x_test)
            errors.append(rmse(columns["mean"], sample.truth) ** 2)
            covered.append(inside(columns, sample.truth, "mean_").mean())
        error = np.mean(errors)
        best = min((peer["mse"] for peer in peers.get(name, ())), default=np.nan)
        print(f"{name:24} {error:8.5f} {best:10.5f} {best / error:6.2f} {np.mean(covered):9.1%}")
        ratios[scenario.kind] += [best / error] if name in peers else []
    print("geometric means:", *(f"{k} {geometric_mean(r):.2f}" for k, r in ratios.items()), "\n")


def known_rates(seeds: range) -> None:
    print(f"{'scenario':24} {'MSE':>8} {'best peer':>10} {'ratio':>6} {'covers η':>9}")
    for name in LATENT:
        errors, covered = [], []
        for seed in seeds:
            rows, edges, eta, task = latent_scenarios.make(name, seed)
            edges = pa.table({"source": edges[:, 0], "target": edges[:, 1]})
            sample = sample_from_tables(pa.table(rows), edges, task)
            if name == "overdispersed_clusters":
                sample = replace(sample, family="negative_binomial")
            fitted = fit_sample(sample)
            columns, family = at_rows(fitted, sample), fitted.model.family
            errors.append(rmse(family.linear_predictor(columns["rate"]), eta) ** 2)
            covered.append(inside(columns, family.mean(eta), "rate_").mean())
        error = np.mean(errors)
        best = min(peer["mse"] for peer in peer_scores("latent-scenarios")[name].values())
        print(f"{name:24} {error:8.5f} {best:10.5f} {best / error:6.2f} {np.mean(covered):9.1%}")
    print()


def best_peer(name: str, folds: str) -> float:
    peers = peer_scores(name)
    if isinstance(peers, dict):
        return min(peer["score"] for peer in peers[folds].values())
    return min(p["rmse"] for p in peers if p["folds"] == folds and len(p["fold_ids"]) == 5)


def cross_validated(sample, folds, loss):
    """The pooled loss on hidden rows, the intervals' coverage, and the families chosen."""
    y, families = sample.response.values, set()
    predictions, covered = np.empty((2, len(y)))
    for hidden in np.equal.outer(np.unique(folds), folds):
        fitted, columns = fit_hiding(sample, hidden)
        predictions[hidden], covered[hidden] = columns["prediction"], inside(columns, y[hidden])
        families.add(fitted.details["family"])
    return loss(predictions, y), covered.mean(), ", ".join(sorted(families))


def real_data(names: tuple[str, ...]) -> None:
    print(
        f"{'data set':18} {'folds':12} {'loss':>8} {'best peer':>10} {'ratio':>6} {'covers y':>9}"
    )
    ratios = []
    for name, folds in product(names, FOLDS):
        (rows, sample), family = read_real_set(name), read_task(name).get("family", "gaussian")
        loss, covered, chosen = cross_validated(sample, rows[folds].to_numpy(), LOSSES[family])
        best = best_peer(name, folds)
        ratios.append(loss / best)
        print(
            f"{name:18} {folds:12} {loss:8.4g} {best:10.4g} {ratios[-1]:6.3f} {covered:9.1%}",
            chosen,
        )
    print(f"geometric mean of the ratios: {geometric_mean(ratios):.3f}\n")


def networks() -> None:
    print(
        f"{'data set':18} {'response':12} {'R²':>8} {'best peer':>10} {'ratio':>6} {'covers y':>9}"
    )
    ratios = []
    for name in NETWORK_SETS:
        for response, peers in peer_scores(name).items():
            covariates = [
                c for c in read_table(name, "nodes").column_names if c not in ("id", response)
            ]
            sample = read_real_set(name, {"response": response, "covariates": covariates})[1]
            y, scores = sample.response.values, []
            for seed in range(5):
                hidden = np.random.default_rng(seed).random(len(y)) > 0.6
                columns = fit_hiding(sample, hidden)[1]
                unexplained = rmse(columns["prediction"], y[hidden]) ** 2 / y[hidden].var()
                scores.append([1 - unexplained, inside(columns, y[hidden]).mean()])
            (ours, covered), best = np.mean(scores, axis=0), max(peers.values())
            ratios.append(((1 - ours) / (1 - best)) ** 0.5)
            print(
                f"{name:18} {response:12} {ours:8.4f} {best:10.4f} {ratios[-1]:6.3f} {covered:9.1%}"
            )
    print(f"geometric mean of the ratios of RMSE: {geometric_mean(ratios):.3f}\n")


def studies(replications: int) -> None:
    print(f"{'study of the jump, 40 × 40 lattice':36} {'covers m':>9} {'covers y':>9}")
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for name, (eta, noise_sd) in STUDIES.items():
            fields = [{"name": "x", "eta": eta, "margin": "uniform"}, {"name": "e", "eta": eta}]
            simulation = {
                "graph": {"lattice": {"shape": [40, 40]}},
                "fields": fields,
                "response": {"mean": JUMP, "noise": "e", "noise_sd": noise_sd},
                "seed": 1,
                "replications": replications,
            }
            body = {"simulation": simulation, "estimators": {"default": {"type": "adaptive"}}}
            columns = server.client.rows(server.client.run("studies", body | {"coverage": True}))
            of_m, of_y = columns["mean_coverage"][0], columns["prediction_coverage"][0]
            print(f"{name:36} {of_m:9.1%} {of_y:9.1%}")


def heavy_tails(replications: int, n_nodes: int = 1000) -> None:
    print(f"\n{'noise about the wave, 1,000 nodes':36} {'covers m':>9} {'covers y':>9}")
    graph = planar(n_nodes)
    for name, noise in TAILS.items():
        covered = []
        for seed in range(replications):
            x, z = draw(n_nodes, strength=0.9, seed=seed)
            truth = scenarios.wave(x)
            y = truth + 0.5 * noise(z, np.random.default_rng([seed, 1]))
            hidden = connected_split(graph, 0.5, seed=seed)
            columns = held_out(x, y, graph, hidden)
            both = inside(columns, truth[hidden], "mean_"), inside(columns, y[hidden])
            covered.append(np.mean(both, axis=1))
        print(f"{name:36}", *(f"{share:9.1%}" for share in np.mean(covered, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=100, help="0 skips the simulations")
    parser.add_argument(
        "--first-seed",
        type=int,
        default=0,
        help="other samples of the scenarios; the peers' errors are for the default ones",
    )
    arguments = parser.parse_args()
    first = arguments.first_seed
    with threadpool_limits(1):
        known_functions(range(first, first + len(scenarios.SEEDS)))
        known_rates(range(first, first + len(LATENT_SEEDS)))
        if DATASETS.exists():
            real_data(GAUSSIAN_SETS)
            real_data(LATENT_SETS)
            networks()
        else:
            print("The data sets are absent; set WAVEFIELD_DATASETS to their folder.\n")
        if arguments.replications:
            studies(arguments.replications)
            heavy_tails(arguments.replications)


if __name__ == "__main__":
    main()
