"""Stochastic gradient boosting of oblivious trees, for what pairs of covariates cannot express."""

from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.compiled import kernel
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.stored.grid_functions import Singles
from wavefield_core.estimators.adaptive.stored.tree_ensemble import (
    Bytes,
    CovariateBinning,
    TreeEnsemble,
    add_trees,
)
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel

_MIN_ROWS = 150
_MIN_Z_SCORE = 1.5
_N_BINS = 64
# A missing value goes to the middle, where it disturbs least.
_BINNING = CovariateBinning(_N_BINS, imputed=0.5)
_MAX_TREES = 300
_TREES_PER_SOLVE = 5
_PATIENCE = 3
_ROWS_PER_TREE = 10_000
_LEARNING_RATE = 0.15
# A leaf is shrunk as if it held this many more rows, with no residual.
_RIDGE_ROWS = 20.0


class BoostedTerm:
    """The trees, their values at the rows, and the degrees of freedom that their optimism shows."""

    def __init__(self, transformed: Floats) -> None:
        self._transformed = transformed
        self.trees: TreeEnsemble | None = None
        self.fitted, self.edf = np.zeros(transformed.shape[1]), 0.0

    def update(self, model: WorkingModel, *, final: bool) -> None:
        """Trees take only what the finished smooth terms leave."""
        n_covariates, n_rows = self._transformed.shape
        if not final or n_covariates < 2 or n_rows < _MIN_ROWS:
            return
        if boosted := _boost(self._transformed, model.residuals, model.covariance, model.rng):
            self.trees, self.fitted, self.edf = boosted


class _BoostingFold:
    """One sequence of trees, with a share of the rows held out to stop it early."""

    def __init__(self, held_out: Indices, n_rows: int) -> None:
        self.held_out, self.training = held_out, np.setdiff1d(np.arange(n_rows), held_out)
        self.fitted = np.zeros(n_rows)
        self.trees: list[tuple[Indices, Indices, Singles]] = []


def _boost(
    transformed: Floats,
    residuals: Floats,
    covariance: ResidualCovariance,
    rng: np.random.Generator,
) -> tuple[TreeEnsemble, Floats, float] | None:
    """Boost on the leave-one-out residuals z (Friedman 2002), and average the folds' trees.

    A leaf's value is rate · Σ w z / (Σ w + ridge). Returns None unless the held-out rows' squared
    error falls clearly.
    """
    n_rows = len(residuals)
    bins = _BINNING(transformed)
    by_row = np.ascontiguousarray(bins.T)
    depth = int(np.clip(np.log2(n_rows / 30), 3, 6))
    n_used, n_folds = (4, 4) if n_rows < 5000 else (1, 8)
    shuffled = rng.permutation(n_rows)
    folds = [_BoostingFold(np.sort(shuffled[k::n_folds]), n_rows) for k in range(n_used)]
    loo_residuals, variances = covariance.leave_one_out(residuals)
    # ς also grows where m has missed something, so here it must not downweight a row.
    weights = covariance.precision_diagonal
    if not covariance.structure.known_dispersion:
        weights = covariance.kept_weights / covariance.relative_variances
    weights /= np.average(variances, weights=weights) * weights.mean()
    ridge = _RIDGE_ROWS * float(np.median(weights))
    working_residuals = [loo_residuals.copy() for _ in folds]

    def held_out_losses() -> Floats:
        return np.concatenate(
            [(weights * z**2)[f.held_out] for f, z in zip(folds, working_residuals, strict=True)]
        )

    initial = best = held_out_losses()
    n_best = 0
    for n_trees in range(_TREES_PER_SOLVE, _MAX_TREES + 1, _TREES_PER_SOLVE):
        for fold, working in zip(folds, working_residuals, strict=True):
            for _ in range(_TREES_PER_SOLVE):
                share = min(0.7, _ROWS_PER_TREE / len(fold.training))
                rows = fold.training[rng.random(len(fold.training)) < share]
                covariates, thresholds = np.empty((2, 1, depth), np.int64)
                leaves = np.empty((1, 2**depth), np.float32)
                _grow(
                    by_row, rows, working, weights, ridge, covariates[0], thresholds[0], leaves[0]
                )
                step = np.zeros(n_rows)
                add_trees(bins, covariates, thresholds, leaves, step)
                fold.trees.append((covariates, thresholds, leaves))
                fold.fitted += step
                working -= step
            working[:] = covariance.leave_one_out(residuals - fold.fitted)[0]
        if (losses := held_out_losses()).sum() < best.sum():
            best, n_best = losses, n_trees
        if n_trees - n_best >= _TREES_PER_SOLVE * (_PATIENCE if n_best else 2):
            break
    gains = initial - best
    if gains.sum() <= _MIN_Z_SCORE * gains.std() * len(gains) ** 0.5:
        return None
    chosen = [tree for fold in folds for tree in fold.trees[:n_best]]
    covariates, thresholds, leaves = (np.concatenate(part) for part in zip(*chosen, strict=True))
    leaves /= n_used
    trees = TreeEnsemble(_BINNING, covariates, thresholds, leaves, 0.0)
    fitted = trees.at(transformed)
    in_sample = weights * covariance.leave_one_out(residuals - fitted)[0] ** 2
    # A projection's error on its own rows is (n − edf) / (n + edf) times that on new ones.
    ratio = in_sample.mean() / np.mean(weights * loo_residuals**2) * initial.mean() / best.mean()
    optimism = float(np.clip((1 - ratio) / (1 + ratio), 0.0, 0.5))
    variance = optimism / float(np.mean(weights)) + 0.25 * float(fitted.var())
    variance /= float(np.mean(covariance.scale**2))
    return replace(trees, variance=variance), fitted, optimism * n_rows


@kernel("(u1[:, ::1], i8[::1], f8[::1], f8[::1], f8, i8[::1], i8[::1], f4[::1])", fastmath=True)
def _grow(
    bins: Bytes,
    rows: Indices,
    residuals: Floats,
    weights: Floats,
    ridge: float,
    covariates: Indices,
    thresholds: Indices,
    leaves: Singles,
) -> None:
    """Choose each depth's split greedily, from histograms of (n_rows, n_covariates) bins."""
    n_covariates, n_splits = bins.shape[1], len(covariates)
    histograms = np.zeros((len(leaves) // 2, n_covariates, _N_BINS, 2))
    leaf_of = np.zeros(len(rows), np.uint8)
    gains = np.empty((n_covariates, _N_BINS))
    for depth in range(n_splits):
        n_leaves = 1 << depth
        half = n_leaves // 2
        # Only the rows above the last threshold are counted; the rest follow by subtraction.
        for i, row in enumerate(rows):
            if leaf_of[i] >= half:
                own, weight = histograms[leaf_of[i]], weights[row]
                moment = weight * residuals[row]
                for covariate in range(n_covariates):
                    own[covariate, bins[row, covariate], 0] += moment
                    own[covariate, bins[row, covariate], 1] += weight
        flat, size = histograms.reshape(-1), np.uint64(half * n_covariates * _N_BINS * 2)
        for k in range(size):
            flat[k] -= flat[k + size]
        gains[:] = 0.0
        for leaf in range(n_leaves):
            total, total_weight = 0.0, 0.0
            for k in range(_N_BINS):
                total += histograms[leaf, 0, k, 0]
                total_weight += histograms[leaf, 0, k, 1]
            for covariate in range(n_covariates):
                left, left_weight = 0.0, 0.0
                for k in range(_N_BINS):
                    left += histograms[leaf, covariate, k, 0]
                    left_weight += histograms[leaf, covariate, k, 1]
                    low, high = left_weight + ridge, total_weight - left_weight + ridge
                    right = total - left
                    gains[covariate, k] += (left**2 * high + right**2 * low) / (low * high)
        best = -1.0
        for covariate in range(n_covariates):
            for k in range(_N_BINS):
                if gains[covariate, k] > best * (1 + 1e-9):
                    best, covariates[depth], thresholds[depth] = gains[covariate, k], covariate, k
        for i, row in enumerate(rows):
            leaf_of[i] += (bins[row, covariates[depth]] > thresholds[depth]) << depth
    totals = np.zeros((len(leaves), 2))
    for i, row in enumerate(rows):
        totals[leaf_of[i], 0] += weights[row] * residuals[row]
        totals[leaf_of[i], 1] += weights[row]
    for leaf in range(len(leaves)):
        leaves[leaf] = _LEARNING_RATE * totals[leaf, 0] / (totals[leaf, 1] + ridge)
