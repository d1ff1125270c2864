"""The state of a fit, and the steps that update it: terms, covariance and working response."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.atoms.rough_effects import RoughEffects
from wavefield_core.estimators.adaptive.covariance.field_selection import FieldSelection
from wavefield_core.estimators.adaptive.covariance.pattern_search import COARSE_STEP
from wavefield_core.estimators.adaptive.covariance.reml import RemlCriterion
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.covariance.variance_components import (
    OVERDISPERSION,
    VarianceComponents,
)
from wavefield_core.estimators.adaptive.fitting.node_structure import node_structure
from wavefield_core.estimators.adaptive.fitting.observations import Observations
from wavefield_core.estimators.adaptive.stored.covariate_transforms import (
    CovariateTransform,
    PackedTransforms,
    stacked,
)
from wavefield_core.estimators.adaptive.stored.node_context import ContextFeature
from wavefield_core.estimators.adaptive.terms.boosting import BoostedTerm
from wavefield_core.estimators.adaptive.terms.confounding import confounded_columns
from wavefield_core.estimators.adaptive.terms.random_intercepts import RandomIntercept
from wavefield_core.estimators.adaptive.terms.smooth_effects import SmoothEffects
from wavefield_core.estimators.adaptive.terms.term_selection import TermCandidates
from wavefield_core.estimators.adaptive.terms.transform_estimation import estimate_transform
from wavefield_core.estimators.adaptive.terms.variance_regression import VarianceRegression
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel
from wavefield_core.estimators.data import Curves, Sample
from wavefield_core.families import Family, FamilyName

# Reweighting has converged once a step moves the linear predictor by this share of a row's noise.
ROUGH, TIGHT = 0.05, 0.002
_MAX_REWEIGHTINGS, _MAX_SEARCHES = 25, 6


class LatentFit:
    """A fit in the units of its `observations`, begun with main effects and a first covariance."""

    criterion: RemlCriterion | None = None

    def __init__(self, sample: Sample, family_name: FamilyName, seed: int) -> None:
        self.sample, self.family_name = sample, family_name
        self.observations = observations = Observations.of(sample, family_name)
        self._field_selection = FieldSelection()
        structure, n_rows = node_structure(sample, family_name), len(observations.values)
        pooled, self._eta = observations.start()
        response, variances = observations.values, 1 / observations.weights
        if observations.family.link != "identity":
            response, variances = observations.linearised(self._eta)
        robust = observations.robust
        inflation = observations.outlier_inflation(pooled, response - pooled, variances, robust)
        components = VarianceComponents.first_guess(structure, float(np.median(variances)))
        covariance = ResidualCovariance(
            structure, components, np.ones(n_rows), variances, variances * (inflation - 1)
        )
        covariance.estimate_dispersion(response - pooled, 1)
        self.model = WorkingModel(response, covariance, robust, np.random.default_rng(seed))
        rows = np.flatnonzero(sample.response.present)
        covariates = [c.take(rows) for c in sample.covariates if not isinstance(c, Curves)]
        transforms = [estimate_transform(covariate) for covariate in covariates]
        self._arrange_terms(
            transforms, PackedTransforms(transforms)(stacked(covariates, n_rows))[0]
        )
        if structure.free_axes:
            # Spread that is not yet allowed for would all be put down to the covariates.
            self.update_covariance(step=COARSE_STEP)
        self.smooth.update(self.model, final=False)
        self.reweight(ROUGH)
        self.update_covariance()
        self.update_covariance(step=COARSE_STEP)

    def _arrange_terms(
        self,
        transforms: Sequence[CovariateTransform],
        transformed: Floats,
        context: Sequence[ContextFeature] = (),
    ) -> None:
        self.transforms, self.context = tuple(transforms), tuple(context)
        self.transformed = transformed
        candidates = TermCandidates(self.all_transforms, transformed)
        self.smooth = SmoothEffects(candidates)
        self.random_intercepts = [
            RandomIntercept(k, transforms[k], transformed[k], self.smooth)
            for k in candidates.grouping_factors
        ]
        self.rough = RoughEffects(transforms, self.smooth)
        self.boosted = BoostedTerm(transformed)
        self.variance_regression = VarianceRegression(candidates)
        self.model.terms = [self.smooth, *self.random_intercepts, self.rough, self.boosted]

    @property
    def all_transforms(self) -> tuple[CovariateTransform, ...]:
        return (*self.transforms, *(feature.transform for feature in self.context))

    @property
    def family(self) -> Family:
        if self.family_name != "negative_binomial":
            return self.observations.family
        return Family(
            self.family_name, 1 / max(self.model.covariance.components.overdispersion, 1e-9)
        )

    def add_covariates(
        self, own: Sequence[CovariateTransform], context: Sequence[ContextFeature], values: Floats
    ) -> None:
        """Begin the terms again with more covariates, given their (k, n_rows) transformed values."""
        self._arrange_terms(
            [*self.transforms, *own], np.vstack([self.transformed, values]), context
        )
        self.smooth.update(self.model, final=False)

    def reweight(self, tolerance: float) -> None:
        """Iteratively reweighted least squares, for the coefficients and the nodes' effects."""
        if self.observations.family.link == "identity":
            return
        model = self.model
        for _ in range(_MAX_REWEIGHTINGS):
            old, cavity = model.covariance, model.response - model.leave_one_out()[0]
            eta, model.response, variances = self.observations.relinearised(self._eta, cavity, old)
            moved = np.mean(
                np.minimum((eta - self._eta) ** 2 * old.noise_precisions, old.dispersion)
            )
            outlier_variances = old.outlier_variances
            if outlier_variances.any():
                # A wild amount's working residual grows as its mean falls, and so must its variance.
                inflation = self._inflation(
                    model.response - cavity, 1 / old.precision_diagonal * old.kept_weights
                )
                outlier_variances = (inflation - 1) * (old.noise_variances + old.cavity_variances)
            model.covariance = replace(
                old, relative_variances=variances, outlier_variances=outlier_variances
            )
            self._eta, before = eta, self.smooth.fitted
            self.smooth.descend(model)
            moved += (
                np.mean((self.smooth.fitted - before) ** 2 * old.precision_diagonal)
                * old.dispersion
            )
            if moved < tolerance**2 * old.dispersion:
                break

    def _inflation(self, loo_residuals: Floats, variances: Floats) -> Floats:
        cavity, robust = self.model.response - loo_residuals, self.model.robust
        return self.observations.outlier_inflation(cavity, loo_residuals, variances, robust)

    def update_covariance(self, *, rescale: bool = False, step: int | None = None) -> None:
        """Update φ and the outliers; ς if `rescale`; and the variance components given a `step`.

        The working response depends on the covariance, so the two take turns until they agree.
        """
        for _ in range(_MAX_SEARCHES):
            before = self.model.covariance.components
            self._estimate_covariance(rescale, step)
            if not self.smooth.is_fitted:
                break
            self.reweight(ROUGH)
            settled = self.model.covariance.components == before
            if settled or self.observations.family.link == "identity":
                break
            rescale = False

    def _estimate_covariance(self, rescale: bool, step: int | None) -> None:
        model = self.model
        old, residuals, edf = model.covariance, model.residuals, model.edf
        old.estimate_dispersion(residuals, edf)
        loo_residuals, variances = old.leave_one_out(residuals)
        structure, scale, components = old.structure, old.scale, old.components
        if self.family_name == "tweedie":
            cavity = model.response - loo_residuals
            self.observations = self.observations.with_matched_power(cavity, old.kept_weights)
        if rescale and not structure.known_dispersion:
            winsorise = model.robust or self.family_name != "gaussian"
            scale = self.variance_regression.refit(
                loo_residuals / np.sqrt(variances) * scale, winsorise
            )
            variances = variances * (scale / old.scale) ** 2
        inflation = self._inflation(loo_residuals, variances)
        outlier_variances = (inflation - 1) * variances / old.dispersion
        if step and (structure.field or structure.free_axes):
            confounded = confounded_columns(self.smooth.smoother, old)
            noise_variances = scale**2 * old.relative_variances + outlier_variances
            self.criterion = RemlCriterion(structure, residuals, confounded, scale, noise_variances)
            components = self._field_selection.maximise(self.criterion, components, step)
        model.covariance = replace(
            old, components=components, scale=scale, outlier_variances=outlier_variances
        )
        model.covariance.estimate_dispersion(residuals, edf)

    def drop_idle_overdispersion(self, least_gain: float) -> None:
        """Become a Poisson fit, unless the negative binomial gains enough log likelihood."""
        old = self.model.covariance
        assert self.criterion
        without = old.components.without(OVERDISPERSION)
        if self.criterion(old.components) < self.criterion(without) + least_gain:
            free_axes = tuple(axis for axis in old.structure.free_axes if axis != OVERDISPERSION)
            structure = replace(old.structure, free_axes=free_axes)
            self.model.covariance = replace(old, structure=structure, components=without)
            self.family_name = "poisson"
