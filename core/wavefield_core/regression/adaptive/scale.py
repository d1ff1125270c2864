"""How the size of the errors varies with the covariates: a smooth model of the log variance."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.regression.adaptive.axes import Axis
from wavefield_core.regression.adaptive.smooth import Smooth
from wavefield_core.regression.adaptive.tables import Table
from wavefield_core.regression.adaptive.terms import main_terms

_FEWEST_ROWS = 40
# The log variance stays this close to its mean, so that no row can take over the fit.
_REACH = 6.0
_SCORING_STEPS = 3


def scale_of(log_variances: Floats) -> Floats:
    return np.exp(0.5 * np.minimum(np.maximum(log_variances, -_REACH), _REACH))


class Scale:
    """A gamma regression of squared errors, by Fisher scoring."""

    def __init__(self, axes: Sequence[Axis], places: Floats) -> None:
        n_rows = places.shape[1]
        n_modes = int(np.clip(min(n_rows // 60, 48 // len(axes)), 3, 12))
        terms = main_terms(axes, places, n_modes) if n_rows >= _FEWEST_ROWS else []
        self._smooth = Smooth(terms, places)
        self._products = self._smooth.design @ self._smooth.design.T
        self._log_variances = np.zeros(n_rows)
        self.tables: tuple[Table, ...] = ()

    def refit(self, squares: Floats) -> Floats:
        """Fit to squared errors, and return each row's scale."""
        smooth = self._smooth
        for step in range(_SCORING_STEPS):
            ratios = squares / scale_of(self._log_variances) ** 2
            ratios = np.minimum(ratios, 8 * np.quantile(ratios, 0.9, method="lower") + 1e-300)
            ratios = ratios / max(ratios.mean(), 1e-300)
            weight = 1 / max(ratios.var(), 2.0)
            smooth.gram, smooth.precision = weight * self._products, partial(np.multiply, weight)
            fitted = smooth.fit(self._log_variances + ratios - 1, sweeps=int(step < 2))
            self._log_variances = fitted - smooth.posterior.mean[0]
        self.tables = tuple(
            term.combined(smooth.posterior.mean[columns, None])
            for term, columns in smooth.columns.items()
        )
        return scale_of(self._log_variances)
