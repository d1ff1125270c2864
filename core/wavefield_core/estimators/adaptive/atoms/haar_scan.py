"""Scan statistics, for structure in the residuals that the smooth terms missed."""

from collections.abc import Sequence

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.covariance.robust_weights import robust_scale
from wavefield_core.estimators.adaptive.stored.covariate_transforms import CovariateTransform
from wavefield_core.estimators.adaptive.terms.additive_smoother import AdditiveSmoother

_MIN_ROWS = 60
# The smooth terms can follow anything on this many distinct values.
_FEW_VALUES = 12
_CURVED_EDF, _STEP_PLACES, _STEP_THRESHOLD = 4.0, 256, 10.0


def rough_terms(
    candidates: Sequence[tuple[int, ...]],
    transforms: Sequence[CovariateTransform],
    transformed: Floats,
    covariance: ResidualCovariance,
    residuals: Floats,
    temperature: float,
) -> list[tuple[int, ...]]:
    """The covariates and pairs along which residuals are rough: pairs first, then by statistic.

    With n rows and p covariates the threshold is (2 log np + 3) · √`temperature`, more for a pair.
    """
    continuous = {k for k, transform in enumerate(transforms) if _is_continuous(transform)}
    loo_residuals, variances = covariance.leave_one_out(residuals)
    scores = loo_residuals / np.sqrt(variances)
    # A narrow spike looks like a few outliers, so along one covariate they keep some weight.
    robust_scores = {
        1: scores.clip(-3 * robust_scale(scores), 3 * robust_scale(scores)),
        2: scores * variances * covariance.precision_diagonal,
    }
    weighted = {
        k: (z - z.mean()) / max(z.std(), 1e-4) / np.sqrt(variances)
        for k, z in robust_scores.items()
    }
    threshold = (2 * np.log(len(residuals) * len(transforms)) + 3) * temperature**0.5
    found = {}
    for term in filter(continuous.issuperset, candidates):
        own = transformed[list(term)]
        rows = ~np.isnan(own).any(axis=0)
        if np.count_nonzero(rows) >= _MIN_ROWS:
            statistic = _scan(own[:, rows], weighted[len(term)][rows], 1 / variances[rows])
            # Faint roughness in a pair is left to the trees, which cost less.
            if statistic > threshold + (len(term) - 1) * (6 + 0.004 * len(residuals)):
                found[term] = statistic
    # A rough main effect shows in every pair that it is part of.
    rough = [term for term in found if all(found[term] >= found.get((k,), 0) for k in term)]
    return sorted(rough, key=lambda term: (-len(term), -found[term]))


def _scan(transformed: Floats, weighted: Floats, weights: Floats) -> float:
    """How clearly residuals show local structure along (1 or 2, n) covariates, on a χ² scale.

    It is the largest, over dyadic scales, of the squared standardised Haar scaling and wavelet
    coefficients at any shift, and of the damped excess χ² − df of the disjoint boxes.
    """
    n_covariates, n_rows = transformed.shape
    side = 2 ** int(np.clip(np.log2(n_rows) / n_covariates, 3, 12 if n_covariates == 1 else 7))
    shape = (side,) * n_covariates
    bins = np.ravel_multi_index(np.minimum(transformed * side, side - 1).astype(int), shape)
    sums = np.array([np.bincount(bins, v, side**n_covariates) for v in (weighted, weights)])
    sums = sums.reshape(2, *shape)
    largest, width = 0.0, 1
    while 8 * width <= side:
        totals, total_weights = sums
        squares = totals**2 / np.maximum(total_weights, 1e-300)
        disjoint = (slice(None, None, width),) * n_covariates
        df = np.count_nonzero(total_weights[disjoint])
        excess = max(squares[disjoint].sum() - df, 0.0)
        excess *= min(excess / (3 * df + 30), 1.0)
        largest = max(largest, squares.max(), excess)
        for axis in range(1, n_covariates + 1):
            along = sums.swapaxes(1, axis)
            left, right = along[:, :-width], along[:, width:]
            squared_contrast = (left[0] * right[1] - right[0] * left[1]) ** 2
            variance = np.maximum(left[1] * right[1] * (left[1] + right[1]), 1e-300)
            largest = max(largest, (squared_contrast / variance).max())
            sums = (left + right).swapaxes(1, axis)
        width *= 2
    return float(largest)


def stepped_terms(
    candidates: Sequence[tuple[int, ...]],
    transforms: Sequence[CovariateTransform],
    smoother: AdditiveSmoother,
    covariance: ResidualCovariance,
    residuals: Floats,
) -> list[tuple[int, ...]]:
    """The curved main effects that pass a score test for a step, at the best of many places.

    A curve takes up most of a jump, and what it leaves is too faint for the scan. The variance of
    the score allows for that: s'Ws − s'WX·C·X'Ws for a step s, with W the diagonal of V⁻¹.
    """
    scores, weights = covariance.solve(residuals), covariance.precision_diagonal
    found: list[tuple[int, ...]] = []
    for term, own in smoother.columns.items():
        k = term.covariates[0]
        if not (term.covariates == (k,) in candidates and _is_continuous(transforms[k])):
            continue
        if smoother.posterior.edf[own].sum() < _CURVED_EDF or len(scores) < _MIN_ROWS:
            continue
        bins = (np.nan_to_num(smoother.transformed[k]) * (_STEP_PLACES - 1)).astype(np.int64)
        columns = np.append(0, own)
        above = [
            np.bincount(bins, v)[::-1].cumsum()
            for v in (scores, *(smoother.design[columns] * weights))
        ]
        score, products = above[0], np.array(above[1:])
        gram = (smoother.design[columns] * weights) @ smoother.design[columns].T
        gram += np.diag(1 / smoother.prior_variances[columns] + 1e-9 * gram.diagonal())
        variances = products[0] - np.sum(products * np.linalg.solve(gram, products), axis=0)
        statistic = np.max(score**2 / np.maximum(variances, 1e-4 * products[0] + 1e-300))
        if statistic > _STEP_THRESHOLD + 2 * np.log(len(transforms)):
            found.append((k,))
    return found


def _is_continuous(transform: CovariateTransform) -> bool:
    return not transform.categorical and len(transform.knots) > _FEW_VALUES
