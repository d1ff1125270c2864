"""The growing of one oblivious regression tree, by weighted least squares."""

import numpy as np

from wavefield_core.arrays import Flags, Floats, Indices
from wavefield_core.compiled import kernel
from wavefield_core.estimators.adaptive.stored.grid_functions import Singles
from wavefield_core.estimators.adaptive.stored.tree_ensemble import Bytes

N_BINS = 64


@kernel(
    "(u1[:, ::1], i8[::1], f8[::1], f8[::1], f8, b1[:, :, ::1], i8[::1], i8[::1], f4[::1])",
    fastmath=True,
)
def grow_tree(
    bins: Bytes,
    rows: Indices,
    residuals: Floats,
    weights: Floats,
    ridge: float,
    drawn: Flags,
    covariates: Indices,
    thresholds: Indices,
    leaves: Singles,
) -> None:
    """Choose each depth's best split among those `drawn`, given (n_rows, n_covariates) bins."""
    n_covariates, n_splits = bins.shape[1], len(covariates)
    histograms = np.zeros((len(leaves) // 2, n_covariates, N_BINS, 2))
    leaf_of = np.zeros(len(rows), np.uint8)
    gains = np.empty((n_covariates, N_BINS))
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
        flat, size = histograms.reshape(-1), np.uint64(half * n_covariates * N_BINS * 2)
        for k in range(size):
            flat[k] -= flat[k + size]
        gains[:] = 0.0
        for leaf in range(n_leaves):
            total, total_weight = 0.0, 0.0
            for k in range(N_BINS):
                total += histograms[leaf, 0, k, 0]
                total_weight += histograms[leaf, 0, k, 1]
            for covariate in range(n_covariates):
                left, left_weight = 0.0, 0.0
                for k in range(N_BINS):
                    left += histograms[leaf, covariate, k, 0]
                    left_weight += histograms[leaf, covariate, k, 1]
                    low, high = left_weight + ridge, total_weight - left_weight + ridge
                    right = total - left
                    gains[covariate, k] += (left**2 * high + right**2 * low) / (low * high)
        best, covariates[depth], thresholds[depth] = 0.0, 0, N_BINS - 1
        for covariate in range(n_covariates):
            for k in range(N_BINS):
                if drawn[depth, covariate, k] and gains[covariate, k] > best * (1 + 1e-9):
                    best, covariates[depth], thresholds[depth] = gains[covariate, k], covariate, k
        for i, row in enumerate(rows):
            leaf_of[i] += (bins[row, covariates[depth]] > thresholds[depth]) << depth
    totals = np.zeros((len(leaves), 2))
    for i, row in enumerate(rows):
        totals[leaf_of[i], 0] += weights[row] * residuals[row]
        totals[leaf_of[i], 1] += weights[row]
    for leaf in range(len(leaves)):
        leaves[leaf] = totals[leaf, 0] / (totals[leaf, 1] + ridge)
