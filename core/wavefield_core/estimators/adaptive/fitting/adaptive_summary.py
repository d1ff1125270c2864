"""What an analyst is told about a fit."""

from typing import Any

import numpy as np
from scipy import linalg

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.atoms.atom_term import AtomTerm
from wavefield_core.estimators.adaptive.fitting.latent_fit import LatentFit
from wavefield_core.estimators.adaptive.fitting.node_structure import has_nodes
from wavefield_core.estimators.adaptive.fitting.stored_units import row_sizes
from wavefield_core.estimators.adaptive.stored.adaptive_model import AdaptiveModel
from wavefield_core.estimators.adaptive.stored.effect_grids import term_name
from wavefield_core.estimators.adaptive.stored.explanation import TREES_NAME
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunctionSum
from wavefield_core.estimators.adaptive.stored.predictive_laws import expected_mean
from wavefield_core.estimators.adaptive.terms.random_intercepts import RandomIntercept
from wavefield_core.graphs.moran import moran_summary

# The errors of a larger fit are those of a systematic sample of its rows.
_SUMMARY_ROWS = 20_000


def details_of(model: AdaptiveModel, fit: LatentFit) -> dict[str, Any]:
    """Sizes of terms and fields are on the link's scale, and errors on the response's."""
    sample, family, dispersion = fit.sample, model.family, model.log_variance.nugget_variance
    rows = np.flatnonzero(sample.response.present)
    rows = rows[:: -(-len(rows) // _SUMMARY_ROWS)]
    columns = model.predict(sample.query(rows, on_graph=False), 0.5).columns
    details: dict[str, Any] = {
        "family": family.name,
        "link": family.link,
        "family_parameters": {
            "negative_binomial": {"size": family.size},
            "gamma": {"dispersion": dispersion},
            "tweedie": {"dispersion": dispersion, "power": family.power},
        }.get(family.name, {}),
        "terms": _terms(model, fit),
        "effective_degrees_of_freedom": fit.model.edf,
        "residual_rmse": _root_mean_square(
            sample.response.values[rows] - np.asarray(columns["mean"])
        ),
        "noise_sd": _root_mean_square(np.asarray(columns["noise_sd"])),
        "n_outliers": int(np.count_nonzero(fit.model.covariance.is_outlier)),
    }
    return details | _dependence(model, fit) if has_nodes(sample) else details


def _dependence(model: AdaptiveModel, fit: LatentFit) -> dict[str, Any]:
    covariance, scale, field = fit.model.covariance, model.response_scale, model.field
    components, inliers = covariance.components, ~covariance.is_outlier
    residuals = fit.model.residuals
    loo_residuals = covariance.leave_one_out(residuals)[0]
    # Rows count by the spread that they have in all: a small area's rate says little.
    spread = covariance.relative_variances + components.overdispersion
    weights = 1 / np.sqrt(spread + field.marginal_variance / covariance.dispersion)
    plain = residuals + fit.terms.regions.fitted
    plain = weights * (plain - np.average(plain, weights=inliers * weights**2))
    loo_size, size = (_root_mean_square(v[inliers]) for v in (weights * loo_residuals, plain))
    cavity_variances = covariance.dispersion * covariance.cavity_variances
    loo_means = expected_mean(model.family, fit.model.response - loo_residuals, cavity_variances)
    loo_errors = row_sizes(fit) * (fit.observations.values - loo_means)
    of_field = covariance.fitted_field(residuals) + fit.terms.regions.fitted
    unknown = covariance.incidence.gather(covariance.posterior.variances) * covariance.loadings**2
    summary: dict[str, Any] = {
        "dependence": {
            "strength": 1 - (loo_size / size) ** 2 if loo_size < size else 0.0,
            "form": components.prior.name if components.prior else "none",
            "neighbour_weight": 1 / (1 + components.kappa) if components.prior else 0.0,
            "n_regions": fit.terms.regions.n_regions,
            "field_sd": scale
            * float(of_field.var() + covariance.dispersion * unknown.mean()) ** 0.5,
            "node_sd": scale * field.node_variance**0.5,
            "leave_one_out_rmse": model.response_unit * _root_mean_square(loo_errors),
        }
    }
    if fit.sample.graph:
        both = (plain, covariance.whitened(residuals, weights))
        summary["morans_i"] = moran_summary(
            fit.sample.graph, *map(covariance.incidence.average, both)
        )
    return summary


def _root_mean_square(values: Floats) -> float:
    return float(linalg.norm(values) / len(values) ** 0.5)


def _terms(model: AdaptiveModel, fit: LatentFit) -> list[dict[str, Any]]:
    smoother = fit.terms.smooth.smoother
    edfs: dict[tuple[int, ...], float] = {(k,): 0.0 for k in range(len(model.transforms))}
    for term, columns in smoother.columns.items():
        edfs[term.covariates] = float(smoother.posterior.edf[columns].sum())
    others: list[AtomTerm | RandomIntercept] = [
        *fit.terms.rough.parts.values(),
        *fit.terms.random_intercepts,
    ]
    for other in others:
        edfs[other.covariates] = edfs.get(other.covariates, 0.0) + other.edf
    parts = [
        (
            term_name(model.all_transforms, covariates),
            GridFunctionSum.of_term(model.terms, covariates)(fit.terms.transformed, 1),
            edf,
        )
        for covariates, edf in edfs.items()
    ]
    if model.trees:
        parts.append((TREES_NAME, fit.terms.boosted.fitted, fit.terms.boosted.edf))
    return [
        {
            "name": name,
            "size": model.response_scale * float(fitted.std()),
            "effective_degrees_of_freedom": edf,
        }
        for name, fitted, edf in parts
    ]


def notes_of(fit: LatentFit) -> tuple[str, ...]:
    notes = []
    for transform, transformed in zip(fit.terms.transforms, fit.terms.transformed, strict=False):
        if missing := np.count_nonzero(np.isnan(transformed)):
            notes.append(
                f"{transform.name!r} is missing in {missing:,} of the rows used. They were kept, "
                "with an effect of their own."
            )
        if len(transform.knots) < 2:
            notes.append(f"{transform.name!r} does not vary in the rows used, so it has no slope.")
    return tuple(notes)


def discounted_rows(fit: LatentFit) -> dict[int, float]:
    covariance, rows = fit.model.covariance, np.flatnonzero(fit.sample.response.present)
    outliers = covariance.is_outlier
    return dict(
        zip(rows[outliers].tolist(), covariance.kept_weights[outliers].tolist(), strict=True)
    )
