"""The generalised linear model that cross-validation sets beside an estimator."""

import numpy as np

from wavefield_core.arrays import Flags, Floats
from wavefield_core.estimators.data import Categories, Sample, Variable
from wavefield_core.families import GAUSSIAN, Family

MAX_LEVELS = 200
PENALTIES = np.logspace(-10, 1, 23)
# In rows' worth of information. It keeps a coefficient finite where the classes are separated.
_LEAST_PENALTY = 0.01
_MAX_STEPS, _MAX_HALVINGS = 50, 20
# After so many steps the penalty stays, since choosing it anew can cycle.
_STEPS_THAT_CHOOSE = 8
_TOLERANCE = 1e-6


def linear_predictions(sample: Sample, learning: Flags, family: Family = GAUSSIAN) -> Floats:
    """Predict every row's mean by a ridge-penalised GLM of the `learning` rows.

    An exposure is an offset. A covariate with gaps also has an indicator of them, so the value
    that fills a gap does not matter.
    """
    weights = np.ones(sample.n_rows) if sample.weights is None else sample.weights
    row_weights = weights * learning / weights[learning].sum()
    blocks = [block for each in sample.covariates for block in _blocks(each, row_weights)]
    design = np.hstack([np.empty((sample.n_rows, 0)), *blocks])
    if family.link == "identity":
        response, intercept = _centred(
            sample.response.values.reshape(sample.n_rows, -1), row_weights
        )
        slopes, _ = _ridge(design, response, row_weights, PENALTIES)
        return np.asarray((intercept + design @ slopes).reshape(sample.response.values.shape))

    exposure, trials = (
        each.values if each else np.ones(sample.n_rows) for each in (sample.exposure, sample.trials)
    )
    design = np.column_stack([np.ones(sample.n_rows), design])
    coefficients = _fisher_scoring(
        design[learning],
        sample.response.values[learning] / trials[learning],
        (row_weights * trials)[learning],
        exposure[learning],
        family,
    )
    return np.asarray(exposure * trials * family.mean(design @ coefficients))


def _ridge(
    design: Floats, response: Floats, row_weights: Floats, penalties: Floats
) -> tuple[Floats, int]:
    """Weighted ridge regression of centred columns, and which of the `penalties` it used.

        β = (XᵀWX + λI)⁻¹·XᵀWy,    λ = argmin RSS(λ) / (n − 1 − tr H(λ))²

    That is generalised cross-validation (GCV). The penalty is negligible where rows far outnumber
    columns, and keeps the baseline fair for curves, where they do not.
    """
    weighted = design.T * row_weights
    eigenvalues, vectors = np.linalg.eigh(weighted @ design)
    moments = vectors.T @ (weighted @ response)
    penalised = np.maximum(eigenvalues, 0) + penalties[:, np.newaxis]
    shrinkage = eigenvalues / penalised
    total_ss = row_weights @ (response**2).sum(axis=1)
    rss = total_ss - ((2 - shrinkage) / penalised) @ (moments**2).sum(axis=1)
    residual_dof = np.count_nonzero(row_weights) - 1 - shrinkage.sum(axis=1)
    best = np.argmin(np.where(residual_dof >= 1, rss / np.maximum(residual_dof, 1) ** 2, np.inf))
    return vectors @ (moments / penalised[best, :, np.newaxis]), int(best)


def _fisher_scoring(
    design: Floats, response: Floats, weights: Floats, exposure: Floats, family: Family
) -> Floats:
    """The β, intercept first, that minimises deviance + λ·|slopes|², by reweighted ridge steps."""

    def means(coefficients: Floats) -> Floats:
        return exposure * family.mean(design @ coefficients)

    def information(mean: Floats) -> Floats:
        return weights * family.slope(mean) * (family.slope(mean) / family.variance(mean))

    def objective(coefficients: Floats, penalty: float) -> float:
        deviance = weights @ family.deviance(response, means(coefficients))
        return float(deviance + penalty * coefficients[1:] @ coefficients[1:])

    coefficients = np.zeros(design.shape[1])
    with np.errstate(divide="ignore"):
        overall = family.linear_predictor(np.array(weights @ response / (weights @ exposure)))
    if not np.isfinite(overall):
        # Every response is at one end of its range. Half a row's worth moves the mean inside.
        inside = np.array(0.5 / (len(response) + 1) * weights.sum() / (weights @ exposure))
        coefficients[0] = -np.sign(overall) * family.linear_predictor(inside)
        return coefficients
    coefficients[0] = overall
    total = information(means(coefficients)).sum()
    penalties = total * np.maximum(PENALTIES, _LEAST_PENALTY / len(response))
    for number in range(_MAX_STEPS):
        mean = means(coefficients)
        working_weights = information(mean)
        total = working_weights.sum()
        working = design @ coefficients + (response - mean) / family.slope(mean)
        centred, centre = _centred(working[:, np.newaxis], working_weights / total)
        columns, column_means = _centred(design[:, 1:], working_weights / total)
        slopes, best = _ridge(columns, centred, working_weights / total, penalties / total)
        step = np.append(centre - column_means @ slopes, slopes) - coefficients
        before = objective(coefficients, penalties[best])
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(_MAX_HALVINGS):
                if objective(coefficients + step, penalties[best]) <= before:
                    break
                step /= 2
            else:
                break
        coefficients += step
        if np.abs(step).max() < _TOLERANCE:
            break
        if number == _STEPS_THAT_CHOOSE:
            penalties = penalties[[best]]
    return coefficients


def _blocks(covariate: Variable, row_weights: Floats) -> list[Floats]:
    """The covariate's columns, and any indicator of its gaps, each centred and of variance 1."""
    if isinstance(covariate, Categories):
        counts = np.bincount(covariate.values[covariate.present], minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
        blocks = [np.equal.outer(covariate.values, commonest).astype(np.float64)]
    else:
        blocks = [covariate.values.reshape(len(row_weights), -1)]
    learned = covariate.present[row_weights > 0]
    if learned.any() and not learned.all():
        blocks.append((~covariate.present)[:, np.newaxis].astype(np.float64))
    centred = (_centred(values, row_weights)[0] for values in blocks)
    return [columns / (np.sqrt((row_weights @ columns**2).sum()) or 1.0) for columns in centred]


def _centred(values: Floats, row_weights: Floats) -> tuple[Floats, Floats]:
    """The columns less their means, with a missing value at the mean, and the means."""
    known = ~np.isnan(values)
    known_weights = np.maximum(row_weights @ known, np.finfo(float).tiny)
    means = row_weights @ np.where(known, values, 0) / known_weights
    return np.where(known, values - means, 0), means
