"""The terms of a fit's linear predictor, and the covariates that they are functions of."""

from collections.abc import Sequence

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.atoms.rough_effects import RoughEffects
from wavefield_core.estimators.adaptive.stored.covariate_transforms import (
    CovariateTransform,
    PackedTransforms,
    stacked,
)
from wavefield_core.estimators.adaptive.stored.node_context import ContextFeature
from wavefield_core.estimators.adaptive.terms.boosting import BoostedTerm
from wavefield_core.estimators.adaptive.terms.random_intercepts import RandomIntercept
from wavefield_core.estimators.adaptive.terms.sharp_regions import SharpRegions
from wavefield_core.estimators.adaptive.terms.smooth_effects import SmoothEffects
from wavefield_core.estimators.adaptive.terms.term_selection import TermCandidates
from wavefield_core.estimators.adaptive.terms.transform_estimation import estimate_transform
from wavefield_core.estimators.adaptive.terms.variance_regression import VarianceRegression
from wavefield_core.estimators.adaptive.terms.working_model import Term, WorkingModel
from wavefield_core.estimators.data import Curves, Sample
from wavefield_core.families import Link
from wavefield_core.gmrf.incidence import Incidence


class PredictorTerms:
    """`transformed` has a row for each of `transforms`, then for each feature of `context`."""

    def __init__(self, sample: Sample, incidence: Incidence, link: Link) -> None:
        self._link = link
        rows = np.flatnonzero(sample.response.present)
        covariates = [c.take(rows) for c in sample.covariates if not isinstance(c, Curves)]
        self.transforms = tuple(estimate_transform(covariate) for covariate in covariates)
        self.context: tuple[ContextFeature, ...] = ()
        self.transformed = PackedTransforms(self.transforms)(stacked(covariates, len(rows)))[0]
        candidates = TermCandidates(self.transforms, self.transformed)
        self.smooth = SmoothEffects(candidates)
        self.random_intercepts = [
            RandomIntercept(k, self.transforms[k], self.transformed[k], self.smooth)
            for k in candidates.grouping_factors
        ]
        self.rough = RoughEffects(self.transforms, self.smooth)
        self.regions = SharpRegions(incidence)
        self.boosted = BoostedTerm(len(rows))
        self.variance_regression = VarianceRegression(candidates, self._link)
        self._spare: tuple[tuple[ContextFeature, ...], Floats] = (), self.transformed[:0]

    @property
    def in_order(self) -> list[Term]:
        return [self.smooth, *self.random_intercepts, self.rough, self.regions, self.boosted]

    @property
    def all_transforms(self) -> tuple[CovariateTransform, ...]:
        return (*self.transforms, *(feature.transform for feature in self.context))

    def add_covariates(
        self,
        own: Sequence[CovariateTransform],
        context: Sequence[ContextFeature],
        values: Floats,
        model: WorkingModel,
    ) -> None:
        """Give main effects to covariates with these (k, n_rows) transformed values."""
        self._append(own, context, values)
        candidates = TermCandidates(self.all_transforms, self.transformed)
        self.smooth.extend(candidates, model)
        self.variance_regression = VarianceRegression(candidates, self._link)

    def offer_to_trees(self, context: Sequence[ContextFeature], values: Floats) -> None:
        """Context with no effect of its own may still change the effects of other covariates."""
        self._spare = tuple(context), values

    def allow_trees(self) -> None:
        self.boosted.transformed = np.vstack([self.transformed, self._spare[1]])

    def keep_what_trees_use(self) -> None:
        if self.boosted.trees:
            self._append((), *self._spare)

    def _append(
        self, own: Sequence[CovariateTransform], context: Sequence[ContextFeature], values: Floats
    ) -> None:
        self.transforms += tuple(own)
        self.context += tuple(context)
        self.transformed = np.vstack([self.transformed, values])
