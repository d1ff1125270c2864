"""The state of a fit, and the steps that update it: terms, covariance and working response."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.field_selection import FieldSelection
from wavefield_core.estimators.adaptive.covariance.pattern_search import COARSE_STEP
from wavefield_core.estimators.adaptive.covariance.reml import RemlCriterion
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.covariance.robust_weights import outlier_inflation
from wavefield_core.estimators.adaptive.covariance.variance_components import (
    OVERDISPERSION,
    VarianceComponents,
)
from wavefield_core.estimators.adaptive.fitting.linear_predictor import PredictorTerms
from wavefield_core.estimators.adaptive.fitting.node_structure import node_structure
from wavefield_core.estimators.adaptive.fitting.observations import Observations
from wavefield_core.estimators.adaptive.terms.confounding import confounded_columns
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel
from wavefield_core.estimators.data import Sample
from wavefield_core.families import Family, FamilyName

# Reweighting has converged once a step moves the linear predictor by this share of a row's noise.
ROUGH, TIGHT = 0.05, 0.002
_MAX_REWEIGHTINGS, _MAX_SEARCHES = 30, 6
# Under a log link a working residual above this is too far for the linearisation to hold.
_TRUSTED_RESIDUAL = 4.0
# Nor does it hold at a mean further than this from the row's own.
_CAVITY_REACH = 1.0


class LatentFit:
    """A fit in the units of its `observations`, begun with main effects and a first covariance."""

    criterion: RemlCriterion | None = None

    def __init__(self, sample: Sample, family_name: FamilyName, seed: int) -> None:
        self.sample, self.family_name = sample, family_name
        self.observations = observations = Observations.of(sample, family_name)
        self._linear = observations.family.link == "identity"
        self.field_selection = FieldSelection()
        structure, robust = node_structure(sample, family_name), observations.robust
        self._eta, response, variances = observations.start()
        centred = response - (0.0 if self._linear else np.median(response))
        inflation = outlier_inflation(centred, variances) if robust else 1.0
        components = VarianceComponents.first_guess(structure, float(np.median(variances)))
        covariance = ResidualCovariance(
            structure, components, np.ones(len(response)), variances, variances * (inflation - 1)
        )
        covariance.estimate_dispersion(centred, 1)
        self.terms = PredictorTerms(sample, structure.incidence, observations.family.link)
        rng = np.random.default_rng(seed)
        self.model = WorkingModel(response, covariance, robust, rng, self.terms.in_order)
        if structure.free_axes:
            # Spread that is not yet allowed for would all be put down to the covariates.
            self._estimate_covariance(rescale=False, step=COARSE_STEP)
        self.terms.smooth.update(self.model, final=False)
        self.reweight(ROUGH)
        self.update_covariance()
        self.update_covariance(step=COARSE_STEP)

    @property
    def family(self) -> Family:
        if self.family_name != "negative_binomial":
            return self.observations.family
        overdispersion = self.model.covariance.components.overdispersion
        return Family(self.family_name, size=1 / max(overdispersion, 1e-9))

    @contextmanager
    def bounded_steps(self) -> Iterator[None]:
        """A trust region for the updates of terms, followed by reweighting.

        A response 50 times its mean asks for a step of 49, where 4 is right. Inside this block
        such a row has a shorter residual and more weight, which leaves its score as it was.
        """
        model = self.model
        residuals = model.response - self._eta
        if self.family.link == "log" and residuals.max() > _TRUSTED_RESIDUAL:
            old = model.covariance
            shares = _TRUSTED_RESIDUAL / np.maximum(residuals, _TRUSTED_RESIDUAL)
            shares[old.outlier_variances > 0] = 1.0
            model.response = self._eta + shares * residuals
            model.covariance = replace(old, noise_shares=shares)
        yield
        if not self._linear:
            model.response = self._eta + residuals
            if model.covariance.noise_shares is not None:
                model.covariance = replace(model.covariance, noise_shares=None)
            self.reweight(ROUGH)

    def reweight(self, tolerance: float) -> None:
        """Iteratively reweighted least squares, for the coefficients and the nodes' effects."""
        model, longest, last_step = self.model, 1.0, np.zeros(len(self._eta))
        for _ in range(0 if self._linear else _MAX_REWEIGHTINGS):
            old, (loo_residuals, loo_variances) = model.covariance, model.leave_one_out()
            cavity, previous = model.response - loo_residuals, self._eta
            self._eta, model.response, variances = self.observations.relinearised(
                previous, cavity, old
            )
            # A wild amount's working residual grows as its mean falls, and so must its variance.
            outlier_variances = self._outlier_variances(model.response - cavity, loo_variances)
            model.covariance = replace(
                old, relative_variances=variances, outlier_variances=outlier_variances
            )
            before = model.residuals
            self.terms.smooth.descend(model, longest)
            for term in self.terms.random_intercepts:
                term.descend(model, longest)
            moves = np.minimum(
                (self._eta - previous) ** 2 * old.noise_precisions / old.dispersion, 1
            )
            step = before - model.residuals
            moves += step**2 * old.precision_diagonal
            # Fisher scoring overshoots where responses are far above their means.
            if step @ last_step < -0.5 * (last_step @ last_step):
                longest = float(np.abs(step).max()) / 2
            last_step = step
            if moves.mean() < tolerance**2:
                break

    def update_covariance(self, *, rescale: bool = False, step: int | None = None) -> None:
        """Update φ and the outliers; ς if `rescale`; and the variance components given a `step`.

        The working response depends on the covariance, so the two take turns until they agree.
        """
        for search in range(1 if self._linear else _MAX_SEARCHES):
            before = self.model.covariance.components
            self._estimate_covariance(rescale=rescale and not search, step=step, again=search > 0)
            self.reweight(ROUGH)
            if self.model.covariance.components == before:
                break

    def estimate_dispersion(self) -> tuple[Floats, ResidualCovariance]:
        """Update φ, and return the residuals that variances are estimated from, with their V.

        Those of amounts are linearised where the other rows put the mean. At its own fitted mean,
        a large amount would look smaller the rougher the field was, and invite a rougher one.
        """
        model = self.model
        residuals, covariance = model.residuals, model.covariance
        amounts = not (self._linear or covariance.structure.known_dispersion)
        if amounts and covariance.dependent and self.terms.smooth.is_fitted:
            spread = np.minimum(covariance.dispersion * covariance.cavity_variances, 1.0) / 2
            near = self._near_cavity(model.leave_one_out()[0])
            response, variances = self.observations.linearised(near + spread)
            residuals = residuals + response - spread - model.response
            covariance = replace(covariance, relative_variances=variances)
        covariance.estimate_dispersion(residuals, model.edf)
        model.covariance.dispersion = covariance.dispersion
        return residuals, covariance

    def _near_cavity(self, loo_residuals: Floats) -> Floats:
        cavity = self.model.response - loo_residuals
        return np.clip(cavity, self._eta - _CAVITY_REACH, self._eta + _CAVITY_REACH)

    def _outlier_variances(self, loo_residuals: Floats, variances: Floats) -> Floats:
        model = self.model
        inflation: Floats | float
        if self._linear:
            inflation = outlier_inflation(loo_residuals, variances) if model.robust else 1.0
        elif self.family_name == "poisson" and model.covariance.structure.has_row_effects:
            # Any count can be put down to the effect of its own node.
            inflation = 1.0
        else:
            cavity = model.response - loo_residuals
            inflation = self.observations.wild_inflation(cavity, loo_residuals, variances)
        return (inflation - 1) * variances / model.covariance.dispersion

    def _estimate_covariance(self, *, rescale: bool, step: int | None, again: bool = False) -> None:
        model = self.model
        residuals, old = self.estimate_dispersion()
        structure, scale, components = old.structure, old.scale, old.components
        loo_residuals, variances = model.leave_one_out()
        if self.family_name == "tweedie" and not step:
            near = self._near_cavity(loo_residuals)
            self.observations = self.observations.with_matched_power(near, old)
        if rescale and not (structure.known_dispersion or structure.least_dispersion >= 1):
            errors = loo_residuals if old is model.covariance else old.leave_one_out(residuals)[0]
            winsorise = model.robust or not self._linear
            scale = self.terms.variance_regression.refit(
                errors / np.sqrt(variances) * scale, winsorise
            )
            variances = variances * (scale / old.scale) ** 2
        outlier_variances = old.outlier_variances
        if self.terms.smooth.is_fitted:
            outlier_variances = self._outlier_variances(loo_residuals, variances)
        if step and (structure.field or structure.free_axes):
            confounded = confounded_columns(self.terms.smooth.smoother, old)
            noise_variances = scale**2 * old.relative_variances + outlier_variances
            self.criterion = RemlCriterion(structure, residuals, confounded, scale, noise_variances)
            maximise = self.field_selection.refine if again else self.field_selection.maximise
            components = maximise(self.criterion, components, step)
        updated = replace(
            old, components=components, scale=scale, outlier_variances=outlier_variances
        )
        updated.estimate_dispersion(residuals, model.edf)
        if old is not model.covariance:
            updated = replace(updated, relative_variances=model.covariance.relative_variances)
        model.covariance = updated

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
