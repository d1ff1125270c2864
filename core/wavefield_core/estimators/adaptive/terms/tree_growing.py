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
    n_covariates = bins.shape[1]
    leaf_of = np.zeros(len(rows), np.uint8)
    # A histogram needs a slot only between one drawn threshold and the next.
    slot_of, active = np.empty((n_covariates, N_BINS), np.uint32), np.empty(n_covariates, np.uint32)
    for depth in range(len(covariates)):
        n_slots = n_active = 0
        for covariate in range(n_covariates):
            first = n_slots
            for k in range(N_BINS):
                slot_of[covariate, k] = n_slots
                n_slots += drawn[depth, covariate, k]
            if n_slots > first:
                active[n_active] = covariate
                n_slots, n_active = n_slots + 1, n_active + 1
        histograms, totals = np.zeros((1 << depth, n_slots, 2)), np.zeros((1 << depth, 2))
        for i, row in enumerate(rows):
            leaf, weight = leaf_of[i], weights[row]
            moment = weight * residuals[row]
            totals[leaf, 0] += moment
            totals[leaf, 1] += weight
            for j in range(n_active):
                slot = slot_of[active[j], bins[row, active[j]]]
                histograms[leaf, slot, 0] += moment
                histograms[leaf, slot, 1] += weight
        best, covariates[depth], thresholds[depth] = 0.0, 0, N_BINS - 1
        for covariate in active[:n_active]:
            for k in range(N_BINS):
                if not drawn[depth, covariate, k]:
                    continue
                gain, slot = 0.0, slot_of[covariate, k]
                for leaf in range(len(totals)):
                    left, left_weight = histograms[leaf, slot, 0], histograms[leaf, slot, 1]
                    histograms[leaf, slot + 1, 0] += left
                    histograms[leaf, slot + 1, 1] += left_weight
                    low, high = left_weight + ridge, totals[leaf, 1] - left_weight + ridge
                    gain += (left**2 * high + (totals[leaf, 0] - left) ** 2 * low) / (low * high)
                if gain > best * (1 + 1e-9):
                    best, covariates[depth], thresholds[depth] = gain, covariate, k
        for i, row in enumerate(rows):
            leaf_of[i] += (bins[row, covariates[depth]] > thresholds[depth]) << depth
    totals = np.zeros((len(leaves), 2))
    for i, row in enumerate(rows):
        totals[leaf_of[i], 0] += weights[row] * residuals[row]
        totals[leaf_of[i], 1] += weights[row]
    for leaf in range(len(leaves)):
        leaves[leaf] = totals[leaf, 0] / (totals[leaf, 1] + ridge)
