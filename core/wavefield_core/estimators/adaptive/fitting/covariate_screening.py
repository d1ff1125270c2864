"""The covariates that a fit adds on evidence: the exposure, and the nodes' context."""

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

_MAX_LAGGED_COVARIATES, _MAX_FEATURES = 12, 10
_EIGENFUNCTIONS = 3
# The prior probability that one of the many lagged covariates has no line, and no curve.
_LAGGED_EXCLUSION = {True: 0.8, False: 0.95}
# A candidate is kept if it is this unlikely to have no effect. Context also needs one feature
# that is convincing.
_EXPOSURE_KEPT, _DEGREE_KEPT, _LAGGED_KEPT, _CONVINCING = 0.3, 0.1, 0.5, 0.01
# Context that only the trees could use is offered to them up to this many values.
_MAX_SPARE_VALUES = 2_000_000


def add_screened_covariates(fit: LatentFit) -> None:
    sample, terms, nodes = fit.sample, fit.terms, fit.model.covariance.incidence.nodes
    variables, candidates = [], _context(fit)
    if sample.exposure and sample.exposure.name not in [each.name for each in sample.covariates]:
        values = np.log(sample.exposure.values[sample.response.present])
        variables.append(Numbers(f"log {sample.exposure.name}", values))
    n_own = len(variables)
    variables += [Numbers(each.name, each.values[nodes]) for each in candidates]
    if not variables:
        return
    taken = {each.name for each in sample.covariates}
    transforms = [estimate_transform(_renamed(each, taken)) for each in variables]
    transformed = PackedTransforms(transforms)(stacked(variables, len(nodes)))[0]
    lagged = [False] * n_own + [each.sources is not None for each in candidates]
    exclusions = _exclusion_probabilities(fit, transforms, transformed, lagged)
    own = [k for k in range(n_own) if exclusions[k] < _EXPOSURE_KEPT]
    ranked = n_own + np.argsort(exclusions[n_own:].round(6), kind="stable")[:_MAX_FEATURES]
    convinced = exclusions[n_own:].min(initial=1) < _CONVINCING
    likely = exclusions < np.where(lagged, _LAGGED_KEPT, _DEGREE_KEPT)
    kept = sorted(k for k in ranked.tolist() if convinced and likely[k])
    # Off the graph a feature is missing, which is no extrapolation.
    features = {
        k: ContextFeature(replace(transforms[k], complete=False), each.values, each.sources)
        for k, each in enumerate(candidates, n_own)
    }
    if own or kept:
        context = [features.pop(k) for k in kept]
        terms.add_covariates(
            [transforms[k] for k in own], context, transformed[own + kept], fit.model
        )
    if (kept or len(sample.covariates) > 1) and len(features) * len(nodes) <= _MAX_SPARE_VALUES:
        terms.offer_to_trees(list(features.values()), transformed[list(features)])


def _renamed(variable: Numbers, taken: set[str]) -> Numbers:
    while variable.name in taken:
        variable = replace(variable, name=f"{variable.name} (derived)")
    return variable


def _context(fit: LatentFit) -> list[ContextCandidate]:
    """Around the numbers with the largest effects, and around the sum of all main effects."""
    sample, field = fit.sample, fit.model.covariance.structure.field
    if field is None:
        return []
    smoother, transforms = fit.terms.smooth.smoother, fit.terms.transforms
    effects = {
        term.covariates[0]: term.combined(smoother.posterior.mean[columns, None])
        for term, columns in smoother.columns.items()
        if len(term.covariates) == 1
    }
    numbers = [k for k in effects if not transforms[k].categorical and len(transforms[k].knots) > 1]
    largest = sorted(numbers, key=lambda k: -effects[k].values.var())[:_MAX_LAGGED_COVARIATES]
    values, incidence = stacked(sample.covariates, sample.n_rows), all_rows_incidence(sample)
    at_nodes = [(transforms[k].name, incidence.average(values[k].copy())) for k in sorted(largest)]
    if len(effects) > min(len(numbers), 1):
        total = GridFunctionSum(list(effects.values()))(PackedTransforms(transforms)(values)[0], 1)
        at_nodes.append(("total effect", fit.observations.scale * incidence.average(total[:, 0])))
    return context_candidates(field, dict(at_nodes))


def _exclusion_probabilities(
    fit: LatentFit, transforms: list[CovariateTransform], transformed: Floats, lagged: list[bool]
) -> Floats:
    """Each candidate's posterior probability of no effect, beside the rest and the fit's lines."""
    smoother, covariance = fit.terms.smooth.smoother, fit.model.covariance
    lines = np.concatenate([[0], *(b.columns for b in smoother.blocks if b.kind == "line")])
    columns, blocks, owners = [smoother.design[lines]], [], []
    for k, transform in enumerate(transforms):
        if term := main_effect(k, transform, transformed[k], _EIGENFUNCTIONS):
            for block in term.blocks_from(sum(map(len, columns))):
                prior = _LAGGED_EXCLUSION[block.unsmoothed]
                blocks.append(replace(block, exclusion_probability=prior) if lagged[k] else block)
                owners.append(k)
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
