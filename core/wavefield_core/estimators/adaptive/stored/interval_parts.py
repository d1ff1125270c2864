"""What a model's intervals need beside its terms: variances, and calibrated quantiles."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction

DAMAGED = "The adaptive model is damaged; export it again."


@dataclass(frozen=True, eq=False)
class LogVarianceFunction:
    """The dispersion is `nugget_variance` · ς(x)²: for a Gaussian response, the noise's variance.

    log ς(x)² = Σ `terms`(x), kept within ± `limit`.
    """

    terms: tuple[GridFunction, ...]
    nugget_variance: float
    limit: float

    def check(self, n_covariates: int) -> None:
        # Beyond this the exponential overflows.
        if not 0 <= self.limit < 700:
            raise InvalidInput(DAMAGED)
        for term in self.terms:
            term.check(n_covariates)


@dataclass(frozen=True, eq=False)
class CalibratedQuantiles:
    """Quantiles of the prediction errors' normal scores, one for each of `normal`.

    They have two rows: how far the lower limit lies below 0, and how far the upper lies above.
    `near` is for a row whose neighbours are observed, and `far` for one about which the graph
    says nothing. A row moves linearly from the one to the other as its kriging variance grows to
    `far_variance_share` of the field's marginal variance. The band for m takes Student's
    quantile, with `residual_df` degrees of freedom.
    """

    normal: Floats
    near: Floats
    far: Floats
    far_variance_share: float
    residual_df: float

    def at(self, level: float) -> tuple[float, float, float, float, float]:
        """The multiple for m, those down and up for a near row, and those for a far one."""
        normal = special.ndtri((1 + level) / 2)
        a, b, c, d = (float(np.interp(normal, self.normal, q)) for q in (*self.near, *self.far))
        return float(special.stdtrit(self.residual_df, (1 + level) / 2)), a, b, c, d

    def check(self) -> None:
        if not (
            self.near.shape == self.far.shape == (2, self.normal.size)
            and self.normal.ndim == 1
            and self.normal.size >= 2
            and np.all(np.isfinite(self.normal))
            and np.all(self.normal[1:] > self.normal[:-1])
            and 0 < self.far_variance_share < np.inf
        ):
            raise InvalidInput(DAMAGED)
