"""The covariates that a fit adds on evidence: the exposure, and the nodes' context."""

import os
from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.fitting.latent_fit import LatentFit
from wavefield_core.estimators.adaptive.fitting.node_structure import all_rows_incidence
from wavefield_core.estimators.adaptive.stored.covariate_transforms import (
    CovariateTransform,
    PackedTransforms,
    stacked,
)
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunctionSum
from wavefield_core.estimators.adaptive.stored.node_context import ContextFeature
from wavefield_core.estimators.adaptive.terms.additive_smoother import gram_matrix
from wavefield_core.estimators.adaptive.terms.context_features import (
    ContextCandidate,
    context_candidates,
)
from wavefield_core.estimators.adaptive.terms.empirical_bayes import CoefficientPosterior
from wavefield_core.estimators.adaptive.terms.smooth_terms import main_effect
from wavefield_core.estimators.adaptive.terms.transform_estimation import estimate_transform
from wavefield_core.estimators.data import Numbers

_MAX_LAGGED_COVARIATES = 12
_MAX_FEATURES = int(os.environ.get("MAXF", 10))
_EIGENFUNCTIONS = 3
# Context is kept if this unlikely to be absent, given that one feature is much less likely still.
_KEPT, _CONVINCING = float(os.environ.get("KEPT", 0.5)), 0.01
_EXPOSURE_KEPT = float(os.environ.get("EXPO", 0.1))


def add_screened_covariates(fit: LatentFit) -> None:
    sample, nodes = fit.sample, fit.model.covariance.incidence.nodes
    candidates = _context(fit)
    variables = [Numbers(each.name, each.values[nodes]) for each in candidates]
    exposure = sample.exposure
    if exposure and exposure.name not in [each.name for each in sample.covariates]:
        values = np.log(exposure.values[sample.response.present])
        variables.insert(0, Numbers(f"log {exposure.name}", values))
    if not variables:
        return
    n_own = len(variables) - len(candidates)
    transforms = [estimate_transform(each) for each in variables]
    transformed = PackedTransforms(transforms)(stacked(variables, len(nodes)))[0]
    exclusions = _exclusion_probabilities(fit, transforms, transformed)
    own = [k for k in range(n_own) if exclusions[k] < _EXPOSURE_KEPT]
    ranked = n_own + np.argsort(exclusions[n_own:].round(6), kind="stable")[:_MAX_FEATURES]
    kept = sorted(
        k for k in ranked if exclusions[k] < _KEPT and exclusions[ranked[0]] < _CONVINCING
    )
    if own or kept:
        context = [
            ContextFeature(
                transforms[k], candidates[k - n_own].values, candidates[k - n_own].sources
            )
            for k in kept
        ]
        fit.add_covariates([transforms[k] for k in own], context, transformed[own + kept])


def _context(fit: LatentFit) -> list[ContextCandidate]:
    """Around the numbers with the largest effects, and around the sum of all effects."""
    sample, field = fit.sample, fit.model.covariance.structure.field
    if field is None:
        return []
    smoother, incidence = fit.smooth.smoother, all_rows_incidence(sample)
    transformed = PackedTransforms(fit.transforms)(stacked(sample.covariates, sample.n_rows))[0]
    effects = {
        term.covariates[0]: term.combined(smoother.posterior.mean[columns, None])
        for term, columns in smoother.columns.items()
    }
    numbers = [
        k for k in effects if not fit.transforms[k].categorical and len(fit.transforms[k].knots) > 1
    ]
    numbers.sort(key=lambda k: -effects[k].values.var())
    at_rows = {
        sample.covariates[k].name: sample.covariates[k].values
        for k in sorted(numbers[:_MAX_LAGGED_COVARIATES])
    }
    if len(effects) > min(len(numbers), 1):
        total = GridFunctionSum(list(effects.values()))(transformed, 1)[:, 0]
        at_rows["covariates' effect"] = fit.observations.scale * total
    return context_candidates(field, {name: incidence.average(v) for name, v in at_rows.items()})


def _exclusion_probabilities(
    fit: LatentFit, transforms: list[CovariateTransform], transformed: Floats
) -> Floats:
    """Each candidate's posterior probability of no effect, beside the others and the fit's lines."""
    smoother, covariance = fit.smooth.smoother, fit.model.covariance
    lines = np.concatenate([[0], *(b.columns for b in smoother.blocks if b.kind == "line")])
    columns, blocks, owners = [smoother.design[lines]], [], []
    for k, transform in enumerate(transforms):
        if term := main_effect(k, transform, transformed[k], _EIGENFUNCTIONS):
            own = term.blocks_from(sum(map(len, columns)))
            if not transform.name.startswith("log "):
                own = [replace(b, exclusion_probability=0.8 if b.unsmoothed else 0.95) for b in own]
            blocks += own
            owners += [k] * len(own)
            columns.append(term.basis.at(transformed).T)
    design = np.vstack(columns)
    variances = np.where(np.arange(len(design)) < len(lines), 1.0, 1e-7)
    moments = design @ covariance.solve(fit.model.residuals)
    posterior = CoefficientPosterior(gram_matrix(design, covariance.solve), moments, variances)
    posterior.update_priors([b for b in blocks if b.unsmoothed])
    posterior.update_priors(blocks)
    exclusions = np.ones(len(transforms))
    np.multiply.at(exclusions, np.array(owners, np.int64), posterior.update_priors(blocks))
    return exclusions
