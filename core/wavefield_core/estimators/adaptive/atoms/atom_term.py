"""A term for jumps, spikes and fast oscillations along one or two covariates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import comb

import numpy as np
from scipy import ndimage

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.adaptive.atoms.atom_chain import AtomChain, BinnedRows
from wavefield_core.estimators.adaptive.atoms.atom_dictionary import (
    EDGE,
    N_PARAMETERS,
    PROFILES,
    SHAPE,
    superpose,
)
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction
from wavefield_core.estimators.adaptive.terms.additive_smoother import AdditiveSmoother
from wavefield_core.estimators.adaptive.terms.empirical_bayes import CoefficientPosterior

_MAX_COMPETING_COLUMNS = 32
_CYCLES = 6
_DRAWS_PER_CYCLE = 12
# For one covariate and for two: the factor on the noise variance as annealing starts, and the
# epochs over which a new chain is annealed.
_START_TEMPERATURE = {1: 5.0, 2: 80.0}
_FIRST_ANNEALING_EPOCHS = {1: 5, 2: 70}
_STARTS, _FEW_ATOMS = {1: 1, 2: 4}, 6
# An atom whose squared z-score is above the first is needed, and not merely passing through the
# chain. One below the second was only just detected.
_SIGNIFICANT_Z2, _WEAK_Z2 = 12.0, 50.0
# For one covariate and for two: the variance's relative gain for a misspecification of 1.
_MISSPECIFICATION_ALLOWANCE = {1: 1.0, 2: 0.5}
# Atoms are slight beside the noise if they have less than this share of its variance.
_SLIGHT_VARIANCE_SHARE = 0.03
# A few rows from a long tail agree far more often than normal ones would, so a narrow atom must
# earn this much more log likelihood, until the atoms have shown that m is rough.
_NARROW_PENALTY = 10.0
# The local variance around a row is judged from this many rows.
_WINDOW_ROWS = 21


@dataclass(frozen=True, eq=False)
class _ChainDraw:
    """One state of the chain.

    The coefficients have two rows: the posterior mean given the atoms, then a random draw for the
    atoms with the competing columns' mean given that draw. Those columns' own variance is the
    smooth terms' to count. `misspecification` has, among the significant atoms, one point for
    each wavelet or peak, and two for each that is weak.
    """

    atoms: Floats
    coefficients: Floats
    competing_coefficients: Floats
    edf: float
    misspecification: int

    @classmethod
    def of(
        cls, posterior: CoefficientPosterior, atoms: Floats, rng: np.random.Generator
    ) -> "_ChainDraw":
        mean, n_smooth = posterior.mean, len(posterior.mean) - len(atoms)
        covariance = posterior.covariance[n_smooth:, n_smooth:]
        values, vectors = np.linalg.eigh(covariance)
        inverse_root = vectors / np.sqrt(values.clip(1e-14 * values.max(initial=0))) @ vectors.T
        normals = rng.standard_normal(len(atoms))
        both = np.array(
            [mean, mean + posterior.covariance[:, n_smooth:] @ (inverse_root @ normals)]
        )
        z2 = mean[n_smooth:] ** 2 / covariance.diagonal()
        points = (atoms[:, SHAPE] < EDGE) + 2 * (z2 < _WEAK_Z2)
        misspecification = int(points[z2 > _SIGNIFICANT_Z2].sum())
        edf = float(posterior.edf[n_smooth:].sum())
        return cls(atoms, both[:, n_smooth:].copy(), both[:, :n_smooth], edf, misspecification)


class AtomTerm:
    """f(t) = Σ_k β_k φ(t; θ_k), with the number of atoms and their parameters θ sampled.

    The estimate is the average of E(f | θ, data) over states from short runs of an annealed
    chain. It is not the posterior mean: the variances are plug-in estimates that change along
    the way, the noise's is multiplied by `temperature`, and each run counts equally whatever the
    probability of its mode.

    The chain resumes where it stopped as the other terms change. Rows are binned, so its cost
    stops growing with their number. Smooth functions of the same covariates compete with the
    atoms for one signal, so their coefficients are refitted with them.
    """

    def __init__(self, covariates: tuple[int, ...], transformed: Floats) -> None:
        self.covariates = covariates
        own = transformed[list(covariates)]
        self.rows = np.flatnonzero(~np.isnan(own).any(axis=0))
        own, n_rows = own[:, self.rows], len(self.rows)
        side = int(min(8 * n_rows, 8192) if len(covariates) == 1 else min(3 * n_rows**0.5, 160))
        self._grid_shape = (side,) * len(covariates)
        nearest = np.ravel_multi_index(np.rint(own * (side - 1)).astype(int), self._grid_shape)
        _, of_row, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        points = np.array([np.bincount(of_row, values) / counts for values in own])
        order = np.argsort(points[0], kind="stable")
        self._bins = BinnedRows(points[:, order].copy(), np.argsort(order)[of_row])
        # Rows that follow one another in this order are close in every covariate.
        self._order = np.lexsort((own[-1], np.floor(own[0] * n_rows**0.5 / 2)))
        self._draws: list[_ChainDraw] = []
        self.fitted = np.zeros(n_rows)
        self.temperature = 1.0

    @property
    def edf(self) -> float:
        return float(np.mean([draw.edf for draw in self._draws]))

    def local_variance_ratios(self, scores: Floats) -> Floats:
        """By how much to multiply the variance in noisy patches too short for ς to follow."""
        squares, ratios = np.minimum(scores[self._order], 3) ** 2, np.empty(len(scores))
        running_mean = ndimage.uniform_filter1d(squares, _WINDOW_ROWS)
        ratios[self._order] = running_mean / max(squares.mean(), 1e-12)
        # Twice the average comes about by chance.
        return np.maximum(ratios - 1, 1.0)

    def outlier_scores(self, response: Floats, residuals: Floats, sds: Floats) -> Floats:
        """How many `sds` each row lies from the fit or, if less, from a running median.

        A spike has several rows that agree. The more lone outliers there are, the more it takes.
        """
        for half in (2, 3, 5, 8, 12):
            windows = np.lib.stride_tricks.sliding_window_view(response[self._order], 2 * half + 1)
            medians = np.empty(len(response))
            medians[self._order] = np.pad(np.sort(windows)[:, half], half, "edge")
            scores = np.minimum(np.abs(residuals), np.abs(response - medians)) / sds
            outlier_rate = np.mean(scores > 6)
            if len(scores) * comb(2 * half + 1, half) * outlier_rate ** (half + 1) < 0.005:
                break
        return scores

    def competing_columns(self, smoother: AdditiveSmoother) -> Indices:
        """The intercept, and the columns of the same covariates with the most signal."""
        own = np.concatenate(list(smoother.terms_within(self.covariates).values()))
        signal_to_noise = smoother.prior_variances[own] * smoother.gram.diagonal()[own]
        strongest = np.argsort(-signal_to_noise, kind="stable")[:_MAX_COMPETING_COLUMNS]
        return np.append(0, np.sort(own[strongest[signal_to_noise[strongest] > 0.003]]))

    def sample(
        self,
        smoother: AdditiveSmoother,
        competing: Indices,
        response: Floats,
        weights: Floats,
        rng: np.random.Generator,
        *,
        final: bool,
    ) -> Floats:
        """Run the chain on a working response of `rows`, as if they were independent.

        Returns the coefficients of the `competing` columns, and updates their prior variances.
        """
        bins = self._bins
        sums = np.array([bins.total(weights * smoother.design[c, self.rows]) for c in competing])
        slot_of = np.full(len(smoother.design), -1)
        slot_of[competing] = np.arange(len(competing))
        blocks = [
            replace(block, columns=slot_of[block.columns[kept]], spectra=block.spectra[:, kept])
            for block in smoother.blocks
            if (kept := slot_of[block.columns] >= 0).any()
        ]
        start = self._draws[-1].atoms if self._draws else np.empty((0, N_PARAMETERS))
        strength = float(self.fitted.var() * np.median(weights)) / _SLIGHT_VARIANCE_SHARE
        basis, penalty = sums / bins.total(weights), _NARROW_PENALTY / (1 + strength)
        variances = smoother.prior_variances[competing]
        begin = partial(AtomChain, bins, start, basis, variances, response, weights, penalty)
        chain = begin() if self._draws else self._first_chain(begin, rng)
        self._draws = []
        # Several modes are worth visiting only where the atoms are not slight beside the noise.
        cycling = final and strength > 1
        for _ in range(_CYCLES if cycling else 1):
            if cycling:
                self._anneal(chain, 2 + 2 * chain.n_atoms // 3, rng)
            states: list[tuple[CoefficientPosterior, Floats]] = []
            while len(states) < 1.5 * (4 + chain.n_atoms) * (1 + (final and not cycling)):
                states.append(
                    chain.advance(blocks if len(states) % 6 == 2 else [], rng, self.temperature)
                )
            kept = np.linspace(len(states) // 2, len(states) - 1, _DRAWS_PER_CYCLE).astype(int)
            self._draws += [_ChainDraw.of(states[k][0], states[k][1], rng) for k in kept]
        self.fitted = self._evaluate(bins.points)[0].mean(axis=0)[bins.of_row]
        self._competing = competing
        smoother.prior_variances[competing] = chain.prior_variances[: len(competing)]
        return np.asarray(np.mean([draw.competing_coefficients[0] for draw in self._draws], axis=0))

    def _first_chain(self, begin: Callable[[], AtomChain], rng: np.random.Generator) -> AtomChain:
        """Along a pair, many small atoms can pave a shape that one would fit. So start again."""
        chains: list[AtomChain] = []
        for _ in range(_STARTS[len(self.covariates)]):
            chains.append(begin())
            self._anneal(chains[-1], _FIRST_ANNEALING_EPOCHS[len(self.covariates)], rng)
            if chains[-1].n_atoms <= _FEW_ATOMS:
                break
        return max(chains, key=lambda chain: chain.schwarz_criterion)

    def _anneal(self, chain: AtomChain, epochs: int, rng: np.random.Generator) -> None:
        """A high temperature lets a large atom move although small ones patch up its errors."""
        for factor in np.geomspace(_START_TEMPERATURE[len(self.covariates)], 1, epochs):
            chain.advance([], rng, factor * self.temperature)

    def _evaluate(self, points: Floats) -> Floats:
        """(2, n_draws, n_points) values: with the mean coefficients, and with the drawn ones."""
        totals = np.zeros((len(self._draws), 2, points.shape[1]))
        for draw, total in zip(self._draws, totals, strict=True):
            superpose(draw.atoms, draw.coefficients, points, PROFILES, total)
        return totals.swapaxes(0, 1)

    def tabulate(self, smoother: AdditiveSmoother) -> GridFunction:
        """The estimate, and the variance that the smooth terms' own lacks."""
        shape, draws = self._grid_shape, self._draws
        grid = np.indices(shape).reshape(len(shape), -1) / (shape[0] - 1)
        means, drawn = self._evaluate(grid)
        transformed = np.zeros((len(smoother.transformed), grid.shape[1]))
        transformed[list(self.covariates)] = grid
        basis = [np.ones((1, grid.shape[1]))]
        for term, own in smoother.terms_within(self.covariates).items():
            functions = term.basis.values[..., np.isin(own, self._competing)]
            basis.append(GridFunction(term.covariates, functions).at(transformed).T)
        drawn += np.array([draw.competing_coefficients[1] for draw in draws]) @ np.vstack(basis)
        # An edge can be exactly right, but a curved atom only resembles what it stands for, and
        # weak atoms point to others just too weak to find. The prior allows for neither.
        per_atom = sum(d.misspecification for d in draws) / sum(1 + len(d.atoms) for d in draws)
        variance = (1 + _MISSPECIFICATION_ALLOWANCE[len(shape)] * per_atom) * drawn.var(axis=0)
        values = np.stack([means.mean(axis=0), variance], axis=-1).reshape(*shape, 2)
        padded = np.pad(values, [(0, 1)] * len(shape) + [(0, 0)])
        return GridFunction(self.covariates, padded.astype(np.float32))
