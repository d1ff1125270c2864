"""A random intercept for each level of a category that has many."""

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.covariance.robust_weights import outlier_inflation
from wavefield_core.estimators.adaptive.stored.covariate_transforms import CovariateTransform
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction
from wavefield_core.estimators.adaptive.terms.smooth_effects import SmoothEffects
from wavefield_core.estimators.adaptive.terms.smooth_terms import level_numbers
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel

_PROBES = 16
_SWEEPS = 4


class RandomIntercept:
    """Effects b_g ~ N(0, τ²), estimated by empirical Bayes as z_g · τ² / (τ² + 1 / w_g).

    z_g is level g's centred mean working residual and w_g its precision. τ² maximises the
    marginal likelihood of z_g ~ N(0, τ² + 1 / w_g) on a grid.
    """

    def __init__(
        self,
        covariate: int,
        transform: CovariateTransform,
        transformed: Floats,
        smooth: SmoothEffects,
    ) -> None:
        self.covariates, self._smooth = (covariate,), smooth
        self._levels = level_numbers(transform, transformed)
        self._effects = np.zeros(len(transform.knots))
        self.edf = 0.0

    @property
    def fitted(self) -> Floats:
        return self._effects[self._levels]

    def update(self, model: WorkingModel, *, final: bool) -> None:
        """Take turns with the smooth terms, since a category may go with a covariate."""
        self._efficiency = self._efficiencies(model.covariance, model.rng)
        for _ in range(_SWEEPS):
            loo_residuals, variances = model.leave_one_out()
            weights = model.covariance.precision_diagonal
            if model.robust:
                weights = 1 / (variances * outlier_inflation(loo_residuals, variances))
            self._refit(loo_residuals, weights, self._efficiency)
            self._smooth.refit(model, sweeps=0)

    def descend(self, model: WorkingModel, longest: float) -> None:
        """A bounded step under a working response that has changed."""
        if self.edf:
            before, weights = self._effects, model.covariance.precision_diagonal
            self._refit(model.leave_one_out()[0], weights, self._efficiency)
            self._effects = np.clip(self._effects, before - longest, before + longest)

    def _efficiencies(self, covariance: ResidualCovariance, rng: np.random.Generator) -> Floats:
        """diag(Z'V⁻¹Z) / Z'diag(V⁻¹): the share of each level's information that dependence leaves.

        The field can mimic a level such as a postal district. The numerator is Hutchinson's
        estimate from random signs.
        """
        if not covariance.dependent:
            return np.ones(len(self._effects))
        information = np.zeros(len(self._effects))
        for signs in rng.choice([-1.0, 1.0], (_PROBES, len(information))):
            information += signs * np.bincount(self._levels, covariance.solve(signs[self._levels]))
        information /= _PROBES
        if_independent = np.bincount(self._levels, covariance.precision_diagonal)
        return np.asarray(np.clip(information / if_independent, 0.02, 1.0))

    def _refit(self, residuals: Floats, weights: Floats, efficiencies: Floats) -> None:
        precisions = efficiencies * np.bincount(self._levels, weights)
        means = self._effects + np.bincount(self._levels, weights * residuals) / precisions
        means -= np.average(means, weights=1 / (means.var() + 1 / precisions))
        average = precisions.mean()
        grid = np.geomspace(1e-3 / average, max(4 * means.var(), 1 / average), 40)
        marginal_variances = (tau2 + 1 / precisions for tau2 in grid)
        deviances = [np.sum(np.log(v) + means**2 / v) for v in marginal_variances]
        self._prior_variance = grid[np.argmin(deviances)]
        self._posterior_variances = 1 / (precisions + 1 / self._prior_variance)
        self._effects = precisions * self._posterior_variances * means
        self.edf = float(precisions @ self._posterior_variances)

    def tabulate(self) -> GridFunction:
        """Each level's effect and variance; an unseen level has the prior's."""
        seen = np.column_stack([self._effects, self._posterior_variances])
        values = np.vstack([seen, [0, self._prior_variance]])
        return GridFunction(self.covariates, values.astype(np.float32))
