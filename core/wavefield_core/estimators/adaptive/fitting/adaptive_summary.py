"""What an analyst is told about a fit."""

from typing import Any

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.atoms.atom_term import AtomTerm
from wavefield_core.estimators.adaptive.fitting.latent_fit import LatentFit
from wavefield_core.estimators.adaptive.fitting.node_structure import has_nodes
from wavefield_core.estimators.adaptive.fitting.stored_units import row_sizes
from wavefield_core.estimators.adaptive.stored.adaptive_model import TREES_NAME, AdaptiveModel
from wavefield_core.estimators.adaptive.stored.effect_grids import term_name
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunctionSum
from wavefield_core.estimators.adaptive.stored.predictive_laws import expected_mean
from wavefield_core.estimators.adaptive.terms.random_intercepts import RandomIntercept
from wavefield_core.estimators.data import Query
from wavefield_core.graphs.moran import moran_summary

_SUMMARY_ROWS = 5000


def details_of(model: AdaptiveModel, fit: LatentFit) -> dict[str, Any]:
    """Sizes of terms and fields are on the link's scale, and errors on the response's."""
    sample, family, covariance = fit.sample, model.family, fit.model.covariance
    rows = np.flatnonzero(sample.response.present)
    details: dict[str, Any] = {
        "family": family.name,
        "link": family.link,
        "family_parameters": _family_parameters(model),
        "terms": _terms(model, fit),
        "effective_degrees_of_freedom": fit.model.edf,
        **_errors(
            model,
            sample.response.values[rows],
            sample.query(rows[:: -(-len(rows) // _SUMMARY_ROWS)], on_graph=False),
            rows,
        ),
        "n_outliers": int(np.count_nonzero(covariance.is_outlier)),
    }
    if not has_nodes(sample):
        return details
    residuals, components, scale = fit.model.residuals, covariance.components, model.response_scale
    loo_residuals, inliers = covariance.leave_one_out(residuals)[0], ~covariance.is_outlier
    weights = np.sqrt(
        1
        / (
            covariance.relative_variances
            + components.overdispersion
            + model.field.marginal_variance / covariance.dispersion
        )
    )
    loo_size, size = (
        _root_mean_square((weights * v)[inliers])
        for v in (loo_residuals, residuals - np.average(residuals, weights=inliers * weights**2))
    )
    field_variance = model.field.marginal_variance * float(np.mean(covariance.loadings**2))
    cavity = fit.model.response - loo_residuals
    loo_means = expected_mean(family, cavity, covariance.dispersion * covariance.cavity_variances)
    unit = np.exp(model.response_centre) if family.link == "log" else scale
    loo_errors = row_sizes(fit) * (fit.observations.values - loo_means)
    details["dependence"] = {
        "strength": max(1 - (loo_size / max(size, 1e-300)) ** 2, 0.0) * covariance.dependent,
        "form": components.prior.name if components.prior else "none",
        "neighbour_weight": 1 / (1 + components.kappa) if components.prior else 0.0,
        "field_sd": scale * field_variance**0.5,
        "node_sd": scale * model.field.node_variance**0.5,
        "leave_one_out_rmse": unit * _root_mean_square(loo_errors),
    }
    if sample.graph:
        before, after = (
            covariance.incidence.average(v)
            for v in (residuals * weights, covariance.whitened(residuals))
        )
        details["morans_i"] = moran_summary(sample.graph, before, after)
    return details


def _family_parameters(model: AdaptiveModel) -> dict[str, float]:
    family, dispersion = model.family, model.log_variance.nugget_variance
    return {
        "negative_binomial": {"size": family.size},
        "gamma": {"dispersion": dispersion},
        "tweedie": {"dispersion": dispersion, "power": family.power},
    }.get(family.name, {})


def _errors(model: AdaptiveModel, y: Floats, query: Query, rows) -> dict[str, float]:
    columns = model.predict(query, 0.5).columns
    y = y[:: -(-len(rows) // _SUMMARY_ROWS)]
    unit = float(np.max(np.abs(y))) or 1.0
    return {
        "residual_rmse": unit * _root_mean_square((y - np.asarray(columns["mean"])) / unit),
        "noise_sd": unit * _root_mean_square(np.asarray(columns["noise_sd"]) / unit),
    }


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _terms(model: AdaptiveModel, fit: LatentFit) -> list[dict[str, Any]]:
    smoother = fit.smooth.smoother
    edfs: dict[tuple[int, ...], float] = {(k,): 0.0 for k in range(len(model.all_transforms))}
    for term, columns in smoother.columns.items():
        edfs[term.covariates] = float(smoother.posterior.edf[columns].sum())
    others: list[AtomTerm | RandomIntercept] = [*fit.rough.parts.values(), *fit.random_intercepts]
    for other in others:
        edfs[other.covariates] = edfs.get(other.covariates, 0.0) + other.edf
    parts = [
        (
            term_name(model.all_transforms, covariates),
            GridFunctionSum.of_term(model.terms, covariates)(fit.transformed, 1),
            edf,
        )
        for covariates, edf in edfs.items()
    ]
    if model.trees:
        parts.append((TREES_NAME, fit.boosted.fitted, fit.boosted.edf))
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
    for transform, transformed in zip(fit.transforms, fit.transformed, strict=False):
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
