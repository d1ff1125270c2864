"""The state of the Markov chain over sets of atoms, and the updates between its compiled runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.adaptive.atoms.atom_dictionary import (
    BOX,
    CUSP,
    EDGE,
    EMPTY,
    LOG_VARIANCE,
    N_PARAMETERS,
    PROFILES,
    SHAPE,
    SMOOTH,
    superpose,
)
from wavefield_core.estimators.adaptive.atoms.reversible_jump import N_UNIFORMS, run_proposals
from wavefield_core.estimators.adaptive.terms.empirical_bayes import (
    CoefficientPosterior,
    PriorBlock,
)

_MAX_ATOMS = 120
_PROPOSALS_PER_EPOCH = 250
# An atom is narrow if it rests on no more than this many rows, or this share of them.
_NARROW_ROWS, _NARROW_SHARE = 2, 0.002


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Rows pooled on a fine grid: `of_row` gives each its bin, and `points` each bin's centroid."""

    points: Floats
    of_row: Indices

    def total(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.of_row, values), np.float64)


class AtomChain:
    """The arrays that `run_proposals` works on. The first slots hold smooth basis functions."""

    def __init__(
        self,
        bins: BinnedRows,
        start: Floats,
        basis: Floats,
        prior_variances: Floats,
        response: Floats,
        weights: Floats,
        narrow_penalty: float = 0.0,
    ) -> None:
        self.points, self.n_rows, self._narrow_penalty = bins.points, len(response), narrow_penalty
        self.weights = bins.total(weights)
        self.weighted_sums = bins.total(weights * response)
        self._sum_of_squares = float(weights @ response**2)
        self._current: tuple[CoefficientPosterior, Indices] | None = None
        n_bins, n_smooth, n_used = len(self.weights), len(basis), len(basis) + len(start)
        size = n_smooth + min(_MAX_ATOMS, n_bins // 6)
        self.atoms = np.full((size, N_PARAMETERS), float(EMPTY))
        self.atoms[:n_smooth, SHAPE], self.atoms[n_smooth:n_used] = SMOOTH, start
        self.design = np.zeros((size, n_bins))
        self.design[:n_smooth] = basis
        self.supports = np.zeros((size, 2), np.int64)
        self.supports[:n_smooth, 1] = n_bins
        for slot in range(n_smooth, n_used):
            one = slice(slot, slot + 1)
            superpose(self.atoms[one], np.ones((1, 1)), self.points, PROFILES, self.design[one])
            covered = np.flatnonzero(self.design[slot])
            if len(covered):
                self.supports[slot] = covered[0], covered[-1] + 1
        used = self.design[:n_used]
        self.gram = np.zeros((size, size))
        self.gram[:n_used, :n_used] = used * self.weights @ used.T
        self.moments = np.pad(used @ self.weighted_sums, (0, size - n_used))
        self.prior_variances = np.pad(prior_variances, (0, size - n_smooth))
        noise_variance = 1 / np.median(weights)
        narrow_rows = max(_NARROW_ROWS, _NARROW_SHARE * self.n_rows)
        self._narrow_weight_share = narrow_rows / (noise_variance * weights.sum())
        largest = 30 * max(noise_variance, float(np.var(response)))
        log_variances = np.log([0.5 * noise_variance, largest])
        ranges: list[tuple[float, float]]
        if len(self.points) == 1:
            narrowest = np.log(4 / min(n_bins, 4000))
            ranges = [(0, EDGE + 1), (0, 1), (0, 0), (narrowest, 0), (0, 0), (0, 0)]
        else:
            log_widths = (np.log(1.5 / n_bins**0.5), 0)
            ranges = [(CUSP, BOX + 1), (0, 1), (0, 1), log_widths, log_widths, (0, 2 * np.pi)]
        self.bounds = np.array([*ranges, log_variances], dtype=np.float64).T.copy()
        self.atoms[:, LOG_VARIANCE] = self.atoms[:, LOG_VARIANCE].clip(*log_variances)

    @property
    def n_atoms(self) -> int:
        return int(np.count_nonzero(self.atoms[:, SHAPE] >= 0))

    @property
    def schwarz_criterion(self) -> float:
        """The log likelihood with the noise profiled out, less log n for each atom."""
        rss = self._residual_sum_of_squares(*self._posterior()) / self.weights.sum()
        return float(-0.5 * self.n_rows * np.log(rss) - self.n_atoms * np.log(self.n_rows))

    def _residual_sum_of_squares(self, posterior: CoefficientPosterior, slots: Indices) -> float:
        mean, total = posterior.mean, self._sum_of_squares
        explained = mean @ (self.moments[slots] + mean / posterior.prior_variances)
        return max(total - float(explained), 1e-9 * total, 1e-300)

    def _posterior(self) -> tuple[CoefficientPosterior, Indices]:
        shapes = self.atoms[:, SHAPE]
        slots = np.flatnonzero(shapes != EMPTY)
        self.prior_variances[shapes >= 0] = np.exp(self.atoms[shapes >= 0, LOG_VARIANCE])
        gram = self.gram[slots][:, slots]
        return CoefficientPosterior(gram, self.moments[slots], self.prior_variances[slots]), slots

    def advance(
        self, blocks: Sequence[PriorBlock], rng: np.random.Generator, temperature: float
    ) -> tuple[CoefficientPosterior, Floats]:
        """One epoch: re-estimate the priors of `blocks`, move the atoms, and rescale the weights.

        The noise variance is not sampled: it is set to `temperature` · RSS / (n − edf). Returns
        the atoms that the epoch ends with, after the posterior of the coefficients given them.
        """
        posterior, slots = self._posterior() if blocks or not self._current else self._current
        posterior.update_priors(blocks)
        self.prior_variances[slots] = posterior.prior_variances
        # Empty slots cost time, so the sampler sees only a few of them.
        size = min(slots[-1] + 9, len(self.atoms))
        covariance, mean = np.zeros((size, size)), np.zeros(size)
        covariance[slots[:, None], slots], mean[slots] = posterior.covariance, posterior.mean
        uniforms = rng.random((_PROPOSALS_PER_EPOCH, N_UNIFORMS))
        state = (self.atoms, self.design, self.supports, self.gram, self.moments, covariance, mean)
        data = (self.points, self.weights, self.weighted_sums)
        narrow = (self._narrow_penalty, self.weights.sum() * self._narrow_weight_share)
        run_proposals(*state, *data, PROFILES, self.bounds, uniforms, *narrow)
        posterior, slots = self._posterior()
        rss = self._residual_sum_of_squares(posterior, slots)
        precision_ratio = max(self.n_rows - posterior.edf.sum(), 1) / (rss * temperature)
        self._current = posterior, slots
        # A change this small is within the noise variance's own uncertainty.
        if abs(precision_ratio - 1) > 0.02:
            for scaled in (self.weights, self.weighted_sums, self.gram, self.moments):
                scaled *= precision_ratio
            self._sum_of_squares *= precision_ratio
            self._current = None
        return posterior, self.atoms[self.atoms[:, SHAPE] >= 0]
