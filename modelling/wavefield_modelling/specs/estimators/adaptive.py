"""The options of the default estimator."""

from typing import ClassVar, Literal

from wavefield_core.estimators.adaptive.fitting.adaptive_fit import check_sample, fit_adaptive
from wavefield_core.estimators.adaptive.stored.adaptive_model import AdaptiveModel
from wavefield_core.estimators.data import Sample
from wavefield_core.estimators.predictor import FitContext, FitResult, Predictor
from wavefield_modelling.specs.base import EstimatorSpec


class AdaptiveSpec(EstimatorSpec):
    """An additive model with empirical Bayes smoothing, jumps, spikes and boosted trees, whose
    errors include a conditional autoregressive (CAR) field on the graph."""

    predictor_type: ClassVar[type[Predictor]] = AdaptiveModel
    is_latent_model: ClassVar[bool] = True

    type: Literal["adaptive"]
    """The default for numbers and categories. It has nothing to tune."""
    interactions: bool = True
    """Whether to look for interactions. Without them the model is a sum of one effect for each
    covariate."""

    def check(self, sample: Sample, context: FitContext) -> None:
        check_sample(sample)

    def fit(self, sample: Sample, context: FitContext) -> FitResult:
        return fit_adaptive(sample, context, interactions=self.interactions)
