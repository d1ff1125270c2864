"""Fit the adaptive estimator to a sample."""

from dataclasses import replace

import numpy as np

from wavefield_core.errors import InvalidInput, LimitExceeded
from wavefield_core.estimators.adaptive.covariance.pattern_search import FINE_STEP
from wavefield_core.estimators.adaptive.fitting.adaptive_summary import (
    details_of,
    discounted_rows,
    notes_of,
)
from wavefield_core.estimators.adaptive.fitting.covariate_screening import add_screened_covariates
from wavefield_core.estimators.adaptive.fitting.family_selection import choose_family
from wavefield_core.estimators.adaptive.fitting.freezing import freeze
from wavefield_core.estimators.adaptive.fitting.latent_fit import TIGHT, LatentFit
from wavefield_core.estimators.data import Curves, Sample
from wavefield_core.estimators.predictor import FitContext, FitResult

MAX_COVARIATES = 50
MIN_ROWS = 3
# With this many rows a round costs more, and one settles most of what there is to estimate.
_MANY_ROWS = 10_000
# The log likelihood that `auto` asks of a negative binomial over a Poisson fit.
_OVERDISPERSION_PENALTY = 2.0


def check_sample(sample: Sample) -> None:
    for variable in (*sample.covariates, sample.response):
        if isinstance(variable, Curves):
            raise InvalidInput(
                f"{variable.name!r} holds curves, and the adaptive estimator takes numbers and "
                'categories. Use the estimator "functional".'
            )
    if len(sample.covariates) > MAX_COVARIATES:
        raise LimitExceeded(
            f"The adaptive estimator takes at most {MAX_COVARIATES} covariates, and there are "
            f"{len(sample.covariates)}. Leave some out."
        )
    if (n_rows := np.count_nonzero(sample.response.present)) < MIN_ROWS:
        raise InvalidInput(
            f"The adaptive estimator needs at least {MIN_ROWS} rows with a value of "
            f"{sample.response.name!r}, and there are {n_rows}. Add rows."
        )


def fitted_state(sample: Sample, context: FitContext, *, interactions: bool = True) -> LatentFit:
    fit = LatentFit(sample, choose_family(sample, context.seed), context.seed)
    model, terms = fit.model, fit.terms
    terms.smooth.seeks_interactions = interactions
    for first in (True, False):
        context.progress(0.2 if first else 0.4)
        covariance, before = model.covariance, model.residuals
        with fit.bounded_steps():
            for term in model.terms:
                term.update(model, final=False)
            if first:
                add_screened_covariates(fit)
            rss_before, rss_after = (r @ covariance.solve(r) for r in (before, model.residuals))
        fit.update_covariance(rescale=True)
        fit.update_covariance(rescale=True, step=FINE_STEP)
        settled = rss_after > (0.8 if len(before) < _MANY_ROWS else 0.5) * rss_before
        if first and fit.field_selection.field_is_evident:
            with fit.bounded_steps():
                settled &= not terms.regions.search(model)
        if settled:
            break
    context.progress(0.6)
    if sample.family == "auto" and fit.family_name == "negative_binomial":
        fit.drop_idle_overdispersion(_OVERDISPERSION_PENALTY)
    if interactions:
        terms.allow_trees()
    with fit.bounded_steps():
        for term in model.terms:
            term.update(model, final=True)
    terms.keep_what_trees_use()
    if terms.boosted.trees:
        slight = terms.boosted.fitted.var() < 0.05 * model.residuals.var()
        fit.update_covariance(rescale=True, step=None if slight else FINE_STEP)
    if fit.family.link != "identity":
        # The coefficients' covariance must be that of the final weights.
        terms.smooth.smoother.set_precision(model.covariance.solve)
        terms.smooth.refit(model, sweeps=0)
        fit.reweight(TIGHT)
    fit.estimate_dispersion()
    context.progress(0.8)
    return fit


def fit_adaptive(sample: Sample, context: FitContext, *, interactions: bool = True) -> FitResult:
    fit = fitted_state(sample, context, interactions=interactions)
    model = freeze(fit)
    result = FitResult(model, len(fit.model.response), {"interactions": interactions})
    if not context.diagnostics:
        return result
    return replace(
        result, details=details_of(model, fit), notes=notes_of(fit), discounted=discounted_rows(fit)
    )
