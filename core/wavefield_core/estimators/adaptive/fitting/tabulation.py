"""The fitted terms and their variances as grid functions, laid out as `AdaptiveModel` says."""

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.field_selection import intercept_variance_ratio
from wavefield_core.estimators.adaptive.fitting.latent_fit import LatentFit
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction
from wavefield_core.estimators.adaptive.terms.additive_smoother import AdditiveSmoother
from wavefield_core.estimators.adaptive.terms.smooth_terms import linear_binning

_COVARIANCE_RANK = 14


def tabulate_terms(fit: LatentFit) -> tuple[Floats, tuple[GridFunction, ...]]:
    """The intercept, and every term in covariates but the trees. The fit is left as it is."""
    smoother, covariance = fit.terms.smooth.smoother, fit.model.covariance
    # The priors and the noise were estimated from the same rows, which tells in a small sample.
    variance_factor = 1 + 30 / (len(fit.model.response) + 60)
    intercept, terms = _tabulate_smoother(smoother, variance_factor, len(fit.terms.transforms))
    if fit.criterion and covariance.structure.field:
        ratio = intercept_variance_ratio(fit.criterion, covariance.components)
        intercept[1] += (ratio - 1) * smoother.posterior.covariance[0, 0]
    atom_terms = [term.tabulate(smoother) for term in fit.terms.rough.parts.values()]
    for term in atom_terms + [term.tabulate() for term in fit.terms.random_intercepts]:
        constant, parts = _functional_anova(term, fit.terms.transformed)
        intercept[0] += constant
        terms += parts
    return intercept, tuple(terms)


def _tabulate_smoother(
    smoother: AdditiveSmoother, variance_factor: float, n_own: int
) -> tuple[Floats, list[GridFunction]]:
    """The smooth terms, with their posterior covariance as low rank plus block diagonal.

    The directions that move the terms most are kept as loadings, since those are the ones that
    cancel between correlated covariates. What is left counts as independent between terms.
    """
    mean, covariance = smoother.posterior.mean, variance_factor * smoother.posterior.covariance
    covariance += smoother.inclusion_covariance
    design = smoother.design[:, smoother.subsample]
    sds = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / sds / sds[:, None])
    root = sds[:, None] * vectors * np.sqrt(np.maximum(values, 0.0))
    scatter = np.zeros_like(covariance)
    for columns in smoother.columns.values():
        scatter += root[columns].T @ (design[columns] @ design[columns].T) @ root[columns]
    root = root @ np.linalg.eigh(scatter)[1][:, ::-1]
    loadings, rest = root[:, :_COVARIANCE_RANK], root[:, _COVARIANCE_RANK:]
    terms = []
    for term, columns in smoother.columns.items():
        basis = term.basis.values.astype(np.float64)
        variance = np.sum(basis @ (rest[columns] @ rest[columns].T) * basis, axis=-1).clip(0)
        if basis.ndim == 2 and not basis[-1].any() and term.covariates[0] < n_own:
            # A value that the fit never met could have any of the term's effects.
            variance[-1] = np.mean((mean[columns] @ design[columns]) ** 2) + variance.mean()
        outputs = [basis @ mean[columns, None], variance[..., None], basis @ loadings[columns]]
        terms.append(
            GridFunction(term.covariates, np.concatenate(outputs, axis=-1, dtype=np.float32))
        )
    return np.concatenate([[mean[0], rest[0] @ rest[0]], loadings[0]]), terms


def _functional_anova(term: GridFunction, transformed: Floats) -> tuple[float, list[GridFunction]]:
    """Split a term into a constant, main effects and an interaction.

    Each part averages zero under the product of the covariates' empirical distributions.
    """
    values, parts = term.values.astype(np.float64), []
    estimate = values[..., 0]
    marginals = [
        np.append(linear_binning(transformed[covariate], size - 1), 0.0)
        for covariate, size in zip(term.covariates, estimate.shape, strict=True)
    ]
    constant = marginals[0] @ estimate
    constant = float(constant @ marginals[1] if len(marginals) == 2 else constant)
    estimate -= constant
    if len(marginals) == 2:
        views = (estimate, estimate.T)
        for covariate, view, other in zip(term.covariates, views, marginals[::-1], strict=True):
            main_effect = np.append(view[:-1] @ other, 0.0)[:, None]
            view -= main_effect
            parts.append(GridFunction((covariate,), main_effect.astype(np.float32)))
    return constant, [*parts, GridFunction(term.covariates, values.astype(np.float32))]
