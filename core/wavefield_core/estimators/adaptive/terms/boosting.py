"""Stochastic gradient boosting of oblivious trees, for what pairs of covariates cannot express."""

from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Flags, Floats, Indices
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
_MIN_ROWS = 150
# The trees are kept if held-out rows gain this many standard errors. Few rows cannot show that,
# so fewer will do where the squared error falls by a material share.
_CLEAR_Z_SCORE, _MATERIAL_Z_SCORE, _MATERIAL_SHARE = 1.5, 0.5, 0.02
_N_BINS = 64
# A missing value goes to the middle, where it disturbs least.
_BINNING = CovariateBinning(_N_BINS, imputed=0.5)
_MAX_TREES, _DEPTH = 300, 6
_TREES_PER_SOLVE = 5
# Boosting stops once the learning rates since the best tree add up to this.
_PATIENCE = 1.5
_ROWS_PER_TREE = 10_000
# By the number of rows: the folds, how many of them are boosted, and the learning rate.
_SCHEDULES = {500: (8, 8, 0.05), 5000: (4, 4, 0.1), np.inf: (8, 1, 0.15)}
# Each depth chooses among splits drawn at random, as in extremely randomised trees: this many for
# each covariate, or one for this many rows if that is more.
_SPLITS_PER_COVARIATE, _ROWS_PER_SPLIT = 0.7, 100
# A leaf is shrunk as if it held this many more rows, with no residual.
_RIDGE_ROWS = 3.0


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
        if boosted := _boost(self.transformed, model.residuals, model.covariance, model.rng):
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
    n_folds, n_used, rate = next(each for most, each in _SCHEDULES.items() if n_rows < most)
    share_of_splits = max(_SPLITS_PER_COVARIATE, n_rows / _ROWS_PER_SPLIT / len(bins)) / _N_BINS
    shuffled = rng.permutation(n_rows)
    folds = [_BoostingFold(np.sort(shuffled[k::n_folds]), n_rows) for k in range(n_used)]
    loo_residuals, variances = covariance.leave_one_out(residuals)
    # ς also grows where m has missed something, so here it must not downweight a row.
    weights = covariance.precision_diagonal
    if not covariance.structure.known_dispersion:
        weights = covariance.kept_weights * covariance.scale**2 / covariance.noise_variances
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
                covariates, thresholds = np.empty((2, 1, _DEPTH), np.int64)
                leaves = np.empty((1, 2**_DEPTH), np.float32)
                allowed = rng.random((_DEPTH, len(bins), _N_BINS), np.float32) < share_of_splits
                _grow(
                    by_row,
                    rows,
                    working,
                    weights,
                    ridge,
                    allowed,
                    covariates[0],
                    thresholds[0],
                    leaves[0],
                )
                leaves *= rate
                step = np.zeros(n_rows)
                add_trees(bins, covariates, thresholds, leaves, step)
                fold.trees.append((covariates, thresholds, leaves))
                fold.fitted += step
                working -= step
            working[:] = covariance.leave_one_out(residuals - fold.fitted)[0]
        if (losses := held_out_losses()).sum() < best.sum():
            best, n_best = losses, n_trees
        if (n_trees - n_best) * rate >= _PATIENCE * (1 if n_best else 0.6):
            break
    gains = initial - best
    material = gains.sum() > _MATERIAL_SHARE * initial.sum()
    z_score = _MATERIAL_Z_SCORE if material else _CLEAR_Z_SCORE
    if gains.sum() <= z_score * gains.std() * len(gains) ** 0.5:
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


@kernel(
    "(u1[:, ::1], i8[::1], f8[::1], f8[::1], f8, b1[:, :, ::1], i8[::1], i8[::1], f4[::1])",
    fastmath=True,
)
def _grow(
    bins: Bytes,
    rows: Indices,
    residuals: Floats,
    weights: Floats,
    ridge: float,
    allowed: Flags,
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
        best, covariates[depth], thresholds[depth] = 0.0, 0, _N_BINS
        for covariate in range(n_covariates):
            for k in range(_N_BINS):
                if allowed[depth, covariate, k] and gains[covariate, k] > best * (1 + 1e-9):
                    best, covariates[depth], thresholds[depth] = gains[covariate, k], covariate, k
        for i, row in enumerate(rows):
            leaf_of[i] += (bins[row, covariates[depth]] > thresholds[depth]) << depth
    totals = np.zeros((len(leaves), 2))
    for i, row in enumerate(rows):
        totals[leaf_of[i], 0] += weights[row] * residuals[row]
        totals[leaf_of[i], 1] += weights[row]
    for leaf in range(len(leaves)):
        leaves[leaf] = totals[leaf, 0] / (totals[leaf, 1] + ridge)
