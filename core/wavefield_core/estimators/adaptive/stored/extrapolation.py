"""What a model does beyond the range of a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.adaptive.stored.covariate_transforms import CovariateTransform
from wavefield_core.estimators.adaptive.stored.interval_parts import DAMAGED


@dataclass(frozen=True, eq=False)
class DampedTrends:
    """A row that lies d ranges beyond an end of a covariate's range adds to the linear predictor

        slope · `reach` · tanh(d / `reach`),  with the variance  v · min(d, `max_distance`)².

    `slopes` and the `variances` v have a row for each covariate: its low end, then its high end.
    Of several covariates' variances the largest counts.
    """

    slopes: Floats
    variances: Floats
    reach: float
    max_distance: float

    def at(self, transforms: Sequence[CovariateTransform], values: Floats) -> tuple[Floats, Floats]:
        """Each covariate's part and each row's variance, for (n_covariates, n_rows) values."""
        parts, variances = np.zeros(values.shape), np.zeros(values.shape[1])
        for k, (transform, own) in enumerate(zip(transforms, values, strict=True)):
            if transform.categorical or not len(transform.knots):
                continue
            low, high = transform.knots[[0, -1]]
            outside = np.flatnonzero((own < low) | (own > high))
            side = (own[outside] > high).astype(np.int64)
            with np.errstate(divide="ignore", over="ignore"):
                distances = np.abs(own[outside] - np.array([low, high])[side]) / (high - low)
            parts[k, outside] = self.slopes[k, side] * self.reach * np.tanh(distances / self.reach)
            grown = self.variances[k, side] * np.minimum(distances, self.max_distance) ** 2
            variances[outside] = np.maximum(variances[outside], grown)
        return parts, variances

    def check(self, n_covariates: int) -> None:
        if not (
            self.slopes.shape == self.variances.shape == (n_covariates, 2)
            and np.isfinite(self.slopes).all()
            and np.all((self.variances >= 0) & (self.variances < np.inf))
            and 0 < self.reach < np.inf
            and 0 <= self.max_distance < np.inf
        ):
            raise InvalidInput(DAMAGED)
