"""The estimators that the service offers. Adding one takes a line in `Estimator`."""

from typing import Annotated, get_args

from pydantic import Field

from wavefield_core.estimators.data import Curves, Sample
from wavefield_modelling.specs.base import EstimatorSpec
from wavefield_modelling.specs.estimators.adaptive import AdaptiveSpec
from wavefield_modelling.specs.estimators.functional import FunctionalSpec
from wavefield_modelling.specs.estimators.neighbours import NeighboursSpec
from wavefield_modelling.specs.estimators.sieve import SieveSpec

Estimator = Annotated[
    AdaptiveSpec | SieveSpec | FunctionalSpec | NeighboursSpec,
    Field(discriminator="type"),
]

ESTIMATORS: dict[str, type[EstimatorSpec]] = {
    get_args(spec.model_fields["type"].annotation)[0]: spec
    for spec in get_args(get_args(Estimator)[0])
}


def default_estimator(sample: Sample, *, is_series: bool) -> Estimator:
    if is_series or any(isinstance(each, Curves) for each in (sample.response, *sample.covariates)):
        return FunctionalSpec(type="functional")
    return AdaptiveSpec(type="adaptive")
