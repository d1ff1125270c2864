"""Quick fits on a part of the rows, scored on each row as if it had been held out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.sparse import csgraph

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.fitting.latent_fit import ROUGH, LatentFit
from wavefield_core.estimators.adaptive.fitting.node_structure import all_rows_incidence, has_nodes
from wavefield_core.estimators.adaptive.fitting.stored_units import law_at_rows
from wavefield_core.estimators.adaptive.stored.predictive_laws import CountLaw, expected_mean
from wavefield_core.estimators.adaptive.stored.response_scale import MAX_MATCHED_VARIANCE
from wavefield_core.estimators.data import Sample
from wavefield_core.families import FamilyName

_PILOT_ROWS, _PATCHES = 2500, 20
# No row's log score counts as lower than this far below the typical one.
_SCORE_FLOOR = 8.0
# In the fit's units; keeps squared errors finite.
_FAR = 50.0


def pilot_sample(sample: Sample, seed: int) -> Sample:
    """About `_PILOT_ROWS` responses: on a graph, those nearest to a few nodes."""
    observed = np.flatnonzero(sample.response.present)
    if len(observed) <= 1.5 * _PILOT_ROWS:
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
        sample.take(rows),
        graph=graph.subgraph(kept) if graph else None,
        nodes=renumbered if has_nodes(sample) else None,
    )


@dataclass(frozen=True, eq=False)
class HeldOutPilot:
    """A fit of main effects, and each row's linear predictor with that row left out.

    The coefficients and the nodes' effects are refitted without the row, in closed form.
    `variances` are those of its working response.
    """

    fit: LatentFit
    eta: Floats
    variances: Floats

    @classmethod
    def of(cls, sample: Sample, name: FamilyName, seed: int) -> "HeldOutPilot":
        fit = LatentFit(sample, name, seed)
        model, smoother = fit.model, fit.terms.smooth.smoother
        fit.update_covariance(rescale=True)
        fit.terms.smooth.update(model, final=True)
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
    def responses(self) -> Floats:
        response = self.fit.sample.response
        return response.values[response.present]

    @property
    def latent_variances(self) -> Floats:
        covariance = self.fit.model.covariance
        noise = covariance.dispersion * covariance.noise_variances
        return np.clip(self.variances - noise, 0, MAX_MATCHED_VARIANCE)

    @property
    def means(self) -> Floats:
        observations = self.fit.observations
        eta = observations.centre + observations.scale * np.clip(self.eta, -_FAR, _FAR)
        return expected_mean(observations.family, eta, self.latent_variances)

    @property
    def sds(self) -> Floats:
        """Of a Gaussian fit's responses."""
        return self.fit.observations.scale * np.sqrt(np.maximum(self.variances, 1e-12))


def log_score_gains(rival: HeldOutPilot, gaussian: HeldOutPilot) -> Floats:
    """Each row's log predictive probability or density under the rival, less the Gaussian's.

    The Gaussian law is rounded to the nearest count, or has its negative half put on zero.
    """
    y, sds = rival.responses, gaussian.sds
    law = law_at_rows(rival.fit, rival.eta, rival.latent_variances, known_weights=True)
    distances = np.abs(y - gaussian.means) / sds
    with np.errstate(divide="ignore"):
        if isinstance(law, CountLaw):
            half = law.unit / 2 / sds
            normal = np.log(special.ndtr(half - distances) - special.ndtr(-half - distances))
        else:
            normal = -0.5 * distances**2 - np.log(sds * (2 * np.pi) ** 0.5)
            normal = np.where(y > 0, normal, special.log_ndtr(-gaussian.means / sds))
        scores = np.array([law.log_density(y), normal])
    for alike in filter(np.any, (y > 0, y == 0)):
        floor = np.median(scores[:, alike].max(axis=0)) - _SCORE_FLOOR
        scores[:, alike] = np.maximum(scores[:, alike], max(floor, -1e3))
    return np.asarray(scores[0] - scores[1])
