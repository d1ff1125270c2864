"""The default estimator for curves."""

from typing import Literal

from wavefield_core.curves.functional import fit_functional
from wavefield_core.curves.model import CurveModel
from wavefield_core.curves.training import usable_rows
from wavefield_core.regression.data import Sample
from wavefield_core.regression.fitted import Fit, FitContext
from wavefield_store.specs.base import EstimatorSpec


class FunctionalSpec(EstimatorSpec):
    """A cross-validated blend of neighbour, local linear, ridge and kernel ridge fits."""

    fitted_type = CurveModel

    type: Literal["functional"]
    """Selects this estimator."""

    def check(self, sample: Sample, context: FitContext) -> None:
        usable_rows(sample)

    def fit(self, sample: Sample, context: FitContext) -> Fit:
        return fit_functional(sample, context)
