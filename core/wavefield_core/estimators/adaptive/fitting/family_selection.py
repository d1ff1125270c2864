"""The family of a response, where the request leaves it open."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.sparse import csgraph

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.fitting.latent_fit import ROUGH, LatentFit
from wavefield_core.estimators.adaptive.fitting.node_structure import all_rows_incidence, has_nodes
from wavefield_core.estimators.adaptive.fitting.observations import is_whole
from wavefield_core.estimators.adaptive.fitting.stored_units import law_at_rows
from wavefield_core.estimators.adaptive.stored.predictive_laws import (
    ZeroInflatedGamma,
    expected_mean,
)
from wavefield_core.estimators.data import Sample
from wavefield_core.families import FamilyName

_MIN_ROWS, _PILOT_ROWS, _PATCHES = 20, 2000, 6
# Over a narrower range of the response than this factor, a log link is all but a line.
_MIN_RATIO = 1.5
# Whole numbers are counts if they are small, or vary little more than Poisson counts would.
_SMALL_COUNT, _POISSON_LIKE = 30, 4.0
# In standard errors, and in log probability for each row.
_CLEARLY, _LEAST_GAIN = 2.0, 0.01
# No row's log score counts as lower than this far below the typical one.
_SCORE_FLOOR = 8.0
# A Gaussian fit that expects this many negative responses is refuted by there being none.
_EXPECTED_NEGATIVES = 4.0


def choose_family(sample: Sample, seed: int) -> FamilyName:
    if sample.family != "auto":
        return sample.family
    y = sample.response.values[sample.response.present]
    if sample.trials:
        return "binomial"
    if sample.exposure:
        return _count_family(sample) if is_whole(y) else _amount_family(y)
    if np.array_equal(np.unique(y), [0, 1]):
        return "binomial"
    low, high = np.quantile(y, [0.01, 0.99], method="nearest")
    if y.min() < 0 or len(y) < _MIN_ROWS or high / _MIN_RATIO <= low:
        return "gaussian"
    pilot = _pilot_sample(sample, seed)
    gaussian = _HeldOut.of(pilot, "gaussian", seed)
    rival, positive = _amount_family(y), y[y > 0]
    if is_whole(y) and positive.max() < 2**31:
        poisson_like = (
            np.median(gaussian.variances) < _POISSON_LIKE * np.median(positive) / gaussian.unit**2
        )
        if np.median(positive) <= _SMALL_COUNT or poisson_like:
            rival = _count_family(sample)
    return rival if _beats_gaussian(_HeldOut.of(pilot, rival, seed), gaussian) else "gaussian"


def _count_family(sample: Sample) -> FamilyName:
    """Where a row is a node, spread beyond Poisson's belongs to the node's rate."""
    nodes = sample.row_nodes[sample.response.present]
    return "poisson" if has_nodes(sample) and np.bincount(nodes).max() == 1 else "negative_binomial"


def _amount_family(y: Floats) -> FamilyName:
    return "gamma" if y.min() > 0 else "tweedie"


def _pilot_sample(sample: Sample, seed: int) -> Sample:
    """About `_PILOT_ROWS` responses: on a graph, those nearest to a few nodes."""
    observed = np.flatnonzero(sample.response.present)
    if len(observed) <= _PILOT_ROWS:
        return sample
    rng, graph, nodes = np.random.default_rng(seed), sample.graph, sample.row_nodes
    distances = np.zeros(all_rows_incidence(sample).n_nodes)
    if graph and len(np.unique(nodes[observed])) > _PILOT_ROWS / 4:
        centres = nodes[rng.choice(observed, _PATCHES)]
        distances = csgraph.dijkstra(
            graph.adjacency, indices=centres, unweighted=True, min_only=True
        )
    shuffled = rng.permutation(observed)
    rows = np.sort(shuffled[np.argsort(distances[nodes[shuffled]], kind="stable")[:_PILOT_ROWS]])
    kept, renumbered = np.unique(nodes[rows], return_inverse=True)
    return replace(
        sample,
        covariates=tuple(covariate.take(rows) for covariate in sample.covariates),
        response=sample.response.take(rows),
        graph=graph.subgraph(kept) if graph else None,
        weights=None if sample.weights is None else sample.weights[rows],
        nodes=renumbered if has_nodes(sample) else None,
    )


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """A fit of main effects, and each row's linear predictor with that row left out.

    The coefficients and the nodes' effects are refitted without the row, in closed form.
    `variances` are those of its working response.
    """

    fit: LatentFit
    eta: Floats
    variances: Floats

    @classmethod
    def of(cls, sample: Sample, name: FamilyName, seed: int) -> "_HeldOut":
        fit = LatentFit(sample, name, seed)
        model, smoother = fit.model, fit.smooth.smoother
        fit.update_covariance(rescale=True)
        fit.smooth.update(model, final=True)
        fit.reweight(ROUGH)
        fit.update_covariance(rescale=True)
        covariance = model.covariance
        weighted = covariance.solve(smoother.design)
        explained = np.sum(smoother.posterior.covariance @ weighted * weighted, axis=0)
        precisions = covariance.precision_diagonal
        precisions = np.maximum(precisions - explained, 0.05 * precisions)
        eta = model.response - covariance.solve(model.residuals) / precisions
        return cls(fit, eta, 1 / precisions - covariance.dispersion * covariance.outlier_variances)

    @property
    def unit(self) -> float:
        return self.fit.observations.scale


def _beats_gaussian(rival: _HeldOut, gaussian: _HeldOut) -> bool:
    """By the log score, unless its means are clearly the worse by squared error."""
    sample, observations, covariance = (
        rival.fit.sample,
        rival.fit.observations,
        rival.fit.model.covariance,
    )
    y = sample.response.values[sample.response.present]
    means = gaussian.fit.observations.centre + gaussian.unit * gaussian.eta
    sds = gaussian.unit * np.sqrt(np.maximum(gaussian.variances, 1e-12))
    latent = np.clip(rival.variances - covariance.dispersion * covariance.noise_variances, 0, 2)
    law = law_at_rows(rival.fit, rival.eta, latent, known_weights=True)
    with np.errstate(divide="ignore"):
        if isinstance(law, ZeroInflatedGamma):
            of_rival = law.log_density(y)
            density = -0.5 * ((y - means) / sds) ** 2 - np.log(sds * (2 * np.pi) ** 0.5)
            of_gaussian = np.where(y > 0, density, special.log_ndtr(-means / sds))
        else:
            below, at_most = law.probabilities(y)
            of_rival = np.log(np.maximum(at_most - below, 0))
            distances = np.abs(y - means)
            of_gaussian = np.log(
                special.ndtr((0.5 - distances) / sds) - special.ndtr((-0.5 - distances) / sds)
            )
    scores = np.array([of_rival, of_gaussian])
    for alike in (y > 0, y == 0):
        if alike.any():
            floor = np.median(scores[:, alike].max(axis=0)) - _SCORE_FLOOR
            scores[:, alike] = np.maximum(scores[:, alike], max(floor, -1e3))
    gains = scores[0] - scores[1]
    rival_means = expected_mean(observations.family, observations.centre + rival.eta, latent)
    errors = (np.array([rival_means, means]) - y) / gaussian.unit
    tame = ~covariance.is_outlier
    losses = ((errors[0] ** 2 - errors[1] ** 2) * observations.precisions)[tame]
    refuted = (
        special.ndtr((-0.5 * observations.family.discrete - means) / sds).sum()
        > _EXPECTED_NEGATIVES
    )
    import os

    if os.environ.get("SHOW"):
        print(
            "   auto",
            rival.fit.family_name,
            f"gain {gains.mean():.3f} z {_z_score(gains):.1f} loss z {_z_score(losses):.1f} ratio {(errors[0] ** 2)[tame].sum() / (errors[1] ** 2)[tame].sum():.3f}",
            refuted,
        )
    if refuted:
        return _z_score(gains) > -_CLEARLY and (_z_score(losses) < _CLEARLY or gains.mean() > 0.1)
    return _z_score(gains) > _CLEARLY and gains.mean() > _LEAST_GAIN and _z_score(losses) < _CLEARLY


def _z_score(differences: Floats) -> float:
    return float(differences.sum() / (differences.std() * len(differences) ** 0.5 + 1e-300))
