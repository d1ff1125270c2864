"""How the size of the errors varies with the covariates: an additive model of the log variance."""

from functools import partial

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.robust_weights import robust_scale
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction
from wavefield_core.estimators.adaptive.terms.additive_smoother import AdditiveSmoother
from wavefield_core.estimators.adaptive.terms.term_selection import TermCandidates
from wavefield_core.families import Link

# The rows needed, and how far the log variance may leave its mean so that no row takes over the
# fit. Under a link the mean already explains most of the variance, and less is allowed.
_LIMITS = {"identity": (40, 6.0), "log": (120, 3.0), "logit": (120, 3.0)}
_SCORING_STEPS = 3


class VarianceRegression:
    """A gamma regression of squared residuals with a log link: log ς(x)² = Σ f_j(x_j).

    Each step of Fisher scoring smooths the working response log ς² + r² / ς² − 1, with the
    ratios r² / ς² scaled to a mean of 1. The intercept is left to σ².
    """

    def __init__(self, candidates: TermCandidates, link: Link) -> None:
        min_rows, self.limit = _LIMITS[link]
        n_covariates, n_rows = candidates.transformed.shape
        n_covariates = max(n_covariates, 1)
        size = min(n_rows // 60, 48 // n_covariates, candidates.max_columns // 8 // n_covariates)
        terms = candidates.main_effects(int(np.clip(size, 3, 12))) if n_rows >= min_rows else []
        self._smoother = AdditiveSmoother(terms, candidates.transformed)
        self._unweighted_gram = self._smoother.design @ self._smoother.design.T
        self._log_variances = np.zeros(n_rows)
        self.terms: tuple[GridFunction, ...] = ()

    @property
    def _scale(self) -> Floats:
        limited = self._log_variances.clip(-self.limit, self.limit)
        return np.asarray(np.exp(0.5 * limited))

    def refit(self, residuals: Floats, robust: bool) -> Floats:
        """Fit to the squared residuals, winsorised if `robust`, and return each row's ς."""
        smoother = self._smoother
        for step in range(_SCORING_STEPS):
            scores = residuals / self._scale
            ratios = np.minimum(scores**2, (4.6 * robust_scale(scores)) ** 2 if robust else np.inf)
            ratios = ratios / max(ratios.mean(), 1e-300)
            weight = 1 / max(ratios.var(), 2.0)
            smoother.gram = weight * self._unweighted_gram
            smoother.precision = partial(np.multiply, weight)
            fitted = smoother.fit(
                self._log_variances + ratios - 1, sweeps=int(step < 2 - bool(self.terms))
            )
            self._log_variances = fitted - smoother.posterior.mean[0]
        self.terms = tuple(
            term.combined(smoother.posterior.mean[columns, None])
            for term, columns in smoother.columns.items()
        )
        return self._scale
