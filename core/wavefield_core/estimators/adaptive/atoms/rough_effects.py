"""The atom terms of a fit, which come and go with the roughness of its residuals."""

from collections.abc import Sequence

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.atoms.atom_term import AtomTerm
from wavefield_core.estimators.adaptive.atoms.haar_scan import rough_terms, stepped_terms
from wavefield_core.estimators.adaptive.covariance.robust_weights import (
    robust_scale,
    variance_inflation,
)
from wavefield_core.estimators.adaptive.stored.covariate_transforms import CovariateTransform
from wavefield_core.estimators.adaptive.terms.smooth_effects import SmoothEffects
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel

_MAX_PAIRS = 2


class RoughEffects:
    """Jumps and spikes along the first covariates, those that `transforms` describe."""

    def __init__(self, transforms: Sequence[CovariateTransform], smooth: SmoothEffects) -> None:
        self._transforms, self._smooth = transforms, smooth
        self._transformed = smooth.smoother.transformed
        self.parts: dict[tuple[int, ...], AtomTerm] = {}
        self.fitted = np.zeros(self._transformed.shape[1])

    @property
    def edf(self) -> float:
        return sum(part.edf for part in self.parts.values())

    def update(self, model: WorkingModel, *, final: bool) -> None:
        """Add a part wherever the residuals are rough, and advance every part's chain."""
        if not self._transforms:
            return
        smooth, parts = self._smooth, self.parts
        main_effects = [(k,) for k in range(len(self._transforms))]
        candidates = [each for each in smooth.interactions + main_effects if each not in parts]
        # Rare values that cannot be downweighted as outliers would each pass for a spike.
        temperature = 1.0 if model.robust else model.covariance.kurtosis_ratio(model.residuals)
        data = (self._transforms, self._transformed, model.covariance, model.residuals)
        rough = rough_terms(candidates, *data, temperature)
        if not rough:
            rough = stepped_terms(candidates, self._transforms, smooth.smoother, *data[2:])
        for covariates in rough:
            if len(covariates) == 2:
                if sum(len(taken) == 2 for taken in parts) == _MAX_PAIRS:
                    continue
                # A flexible surface would blur an edge, and leave the atoms only its ringing.
                smooth.smoother.oversmooth(covariates)
                smooth.refit(model, sweeps=0)
            parts[covariates] = AtomTerm(covariates, self._transformed)
        if sampled := list(parts.values()):
            for part in sampled:
                part.temperature = temperature
                self._sample(part, model, final)
            smooth.refit(model, sweeps=1)

    def _sample(self, part: AtomTerm, model: WorkingModel, final: bool) -> None:
        rows, smoother = part.rows, self._smooth.smoother
        loo_residuals, variances = (each[rows] for each in model.leave_one_out())
        columns = part.competing_columns(smoother)
        before = smoother.posterior.mean[columns]
        response = loo_residuals + part.fitted + (before @ smoother.design[columns])[rows]
        weights = model.covariance.precision_diagonal[rows]
        if model.robust:
            weights = _robust_weights(part, response, loo_residuals, variances)
        self.fitted[rows] -= part.fitted
        after = part.sample(smoother, columns, response, weights, model.rng, final=final)
        self._smooth.shift(columns, after - before)
        if part.edf >= 0.5:
            self.fitted[rows] += part.fitted
        else:
            del self.parts[part.covariates]


def _robust_weights(
    part: AtomTerm, response: Floats, residuals: Floats, variances: Floats
) -> Floats:
    sds = np.sqrt(variances) * robust_scale(residuals / np.sqrt(variances))
    scores = part.outlier_scores(response, residuals, sds)
    ratios = part.local_variance_ratios(scores)
    return 1 / (variances * ratios * variance_inflation(scores / np.sqrt(ratios)))
