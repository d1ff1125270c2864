"""Stochastic gradient boosting of oblivious trees, for what pairs of covariates cannot express."""

from dataclasses import dataclass, replace

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.adaptive.stored.grid_functions import Singles
from wavefield_core.estimators.adaptive.stored.tree_ensemble import (
    CovariateBinning,
    TreeEnsemble,
    add_trees,
)
from wavefield_core.estimators.adaptive.terms.tree_growing import N_BINS, grow_tree
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel

_MIN_ROWS = 150
# The trees are kept if held-out rows gain this many standard errors. Few rows cannot show that,
# so fewer will do where the squared error falls by a material share.
_CLEAR_Z_SCORE, _MATERIAL_Z_SCORE, _MATERIAL_SHARE = 1.5, 0.5, 0.02
# Where it falls by this share there may be edges, which the best splits find sooner.
_LARGE_SHARE = 0.2
# A missing value goes to the middle, where it disturbs least.
_BINNING = CovariateBinning(N_BINS, imputed=0.5)
_MAX_TREES, _TREES_PER_SOLVE, _ROWS_PER_TREE = 300, 5, 10_000
# Boosting stops once the learning rates since the best tree add up to this.
_PATIENCE = 1.5
# By the number of rows: the folds, how many of them are boosted, and the learning rate.
_SCHEDULES = {500: (8, 8, 0.05), 5000: (4, 4, 0.1), np.inf: (8, 1, 0.15)}
# Each depth chooses among splits drawn at random, as in extremely randomised trees: this many for
# each covariate, or one for this many rows if that is more.
_SPLITS_PER_COVARIATE, _ROWS_PER_SPLIT = 0.7, 100
# A leaf is shrunk as if it held this many more rows, with no residual.
_RIDGE_ROWS = 3.0

_Tree = tuple[Indices, Indices, Singles]


@dataclass(frozen=True)
class _Recipe:
    depth: int
    share_of_splits: float
    rate: float


class BoostedTerm:
    """The trees, their values at the rows, and the degrees of freedom that their optimism shows."""

    def __init__(self, n_rows: int) -> None:
        self.transformed: Floats = np.empty((0, n_rows))
        self.trees: TreeEnsemble | None = None
        self.fitted, self.edf = np.zeros(n_rows), 0.0

    def update(self, model: WorkingModel, *, final: bool) -> None:
        """There are no trees until they are given `transformed` covariates."""
        n_covariates, n_rows = self.transformed.shape
        if n_covariates < 2 or n_rows < _MIN_ROWS:
            return
        n_folds, n_used, rate = next(each for most, each in _SCHEDULES.items() if n_rows < most)
        booster = _Booster(self.transformed, model, n_folds, n_used)
        share = max(_SPLITS_PER_COVARIATE, n_rows / _ROWS_PER_SPLIT / n_covariates) / N_BINS
        grown, losses = booster.run(_Recipe(6, share, rate))
        initial = booster.initial_losses
        if losses.sum() < (1 - _LARGE_SHARE) * initial.sum() and share < 0.5:
            greedy = booster.run(_Recipe(int(np.clip(np.log2(n_rows / 30), 3, 6)), 1.0, 0.15))
            grown, losses = min((grown, losses), greedy, key=lambda each: each[1].sum())
        gains = initial - losses
        material = gains.sum() > _MATERIAL_SHARE * initial.sum()
        z_score = _MATERIAL_Z_SCORE if material else _CLEAR_Z_SCORE
        if gains.sum() <= z_score * gains.std() * len(gains) ** 0.5:
            return
        covariates, thresholds, leaves = (np.concatenate(part) for part in zip(*grown, strict=True))
        trees = TreeEnsemble(_BINNING, covariates, thresholds, leaves / np.float32(n_used), 0.0)
        fitted = trees.at(self.transformed)
        # A projection's error on its own rows is (n − edf) / (n + edf) times that on new ones.
        ratio = booster.in_sample_ratio(fitted) * initial.mean() / losses.mean()
        optimism = float(np.clip((1 - ratio) / (1 + ratio), 0.0, 0.5))
        variance = optimism / float(np.mean(booster.weights)) + 0.25 * float(fitted.var())
        variance /= float(np.mean(model.covariance.scale**2))
        self.trees = replace(trees, variance=variance)
        self.fitted, self.edf = fitted, optimism * n_rows


class _Booster:
    """Boosting on the leave-one-out residuals z (Friedman 2002), in folds that stop it early.

    A leaf's value is rate · Σ w z / (Σ w + ridge).
    """

    def __init__(self, transformed: Floats, model: WorkingModel, n_folds: int, n_used: int) -> None:
        self._covariance = covariance = model.covariance
        self._residuals, self._rng = model.residuals, model.rng
        self._bins = _BINNING(transformed)
        self._by_row = np.ascontiguousarray(self._bins.T)
        folds = self._rng.permutation(len(self._residuals)) % n_folds
        self._held_out = [np.flatnonzero(folds == k) for k in range(n_used)]
        self._training = [np.flatnonzero(folds != k) for k in range(n_used)]
        self._start, variances = covariance.leave_one_out(self._residuals)
        weights = covariance.precision_diagonal
        if not covariance.structure.known_dispersion:
            # ς also grows where the terms have missed something, so it must not downweight a row.
            weights = covariance.kept_weights * covariance.scale**2 / covariance.noise_variances
        self.weights = weights / (np.average(variances, weights=weights) * weights.mean())
        self._ridge = _RIDGE_ROWS * float(np.median(self.weights))
        self.initial_losses = self._losses(np.array([self._start] * n_used))

    def _losses(self, working: Floats) -> Floats:
        folds = zip(self._held_out, working, strict=True)
        return np.concatenate([self.weights[rows] * z[rows] ** 2 for rows, z in folds])

    def in_sample_ratio(self, fitted: Floats) -> float:
        after = self._covariance.leave_one_out(self._residuals - fitted)[0]
        return float(self.weights @ after**2 / (self.weights @ self._start**2))

    def run(self, recipe: _Recipe) -> tuple[list[_Tree], Floats]:
        """Every fold's trees up to the best number, and each held-out row's loss with them."""
        working = np.array([self._start] * len(self._training))
        fitted, best, n_best = np.zeros_like(working), self.initial_losses, 0
        trees: list[_Tree] = []
        while len(trees) < _MAX_TREES * len(working):
            for training, z, total in zip(self._training, working, fitted, strict=True):
                for _ in range(_TREES_PER_SOLVE):
                    trees.append(self._grow(recipe, training, z))
                    step = np.zeros(len(z))
                    add_trees(self._bins, *trees[-1], step)
                    total += step
                    z -= step
                z[:] = self._covariance.leave_one_out(self._residuals - total)[0]
            if (losses := self._losses(working)).sum() < best.sum():
                best, n_best = losses, len(trees)
            waited = (len(trees) - n_best) / len(working) * recipe.rate
            if waited >= _PATIENCE * (1 if n_best else 0.6):
                break
        return trees[:n_best], best

    def _grow(self, recipe: _Recipe, training: Indices, working: Floats) -> _Tree:
        rows = training[self._rng.random(len(training)) < min(0.7, _ROWS_PER_TREE / len(training))]
        covariates, thresholds = np.empty((2, 1, recipe.depth), np.int64)
        leaves = np.empty((1, 2**recipe.depth), np.float32)
        shape = (recipe.depth, len(self._bins), N_BINS)
        drawn = self._rng.random(shape, np.float32) < recipe.share_of_splits
        data = self._by_row, rows, working, self.weights, self._ridge
        grow_tree(*data, drawn, covariates[0], thresholds[0], leaves[0])
        return covariates, thresholds, leaves * np.float32(recipe.rate)
