"""The intercept, main effects and interactions, as one term that is fitted jointly."""

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.adaptive.terms.additive_smoother import AdditiveSmoother
from wavefield_core.estimators.adaptive.terms.term_selection import TermCandidates
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel


class SmoothEffects:
    """Bases grow where they are used up, and pairs come and go on their evidence."""

    def __init__(self, candidates: TermCandidates) -> None:
        self._candidates = candidates
        transformed = candidates.transformed
        self.smoother = AdditiveSmoother(
            candidates.main_effects(), transformed, candidates.max_columns
        )
        self.fitted = np.zeros(transformed.shape[1])
        self.seeks_interactions = False
        self.is_fitted = False

    @property
    def edf(self) -> float:
        return float(self.smoother.posterior.edf.sum()) if self.is_fitted else 1.0

    @property
    def interactions(self) -> list[tuple[int, ...]]:
        return [term.covariates for term in self.smoother.columns if len(term.covariates) == 2]

    def extend(self, candidates: TermCandidates, model: WorkingModel) -> None:
        """Take in the further covariates of `candidates`, under the V of the last `update`."""
        smoother, n_known = self.smoother, len(self.smoother.transformed)
        self._candidates, smoother.transformed = candidates, candidates.transformed
        smoother.add(candidates.main_effects(first=n_known))
        smoother.extend_gram()
        self.refit(model, sweeps=2)
        if self.seeks_interactions:
            self._propose_interactions(model)
            smoother.extend_gram()
            self._refit_and_prune(model)

    def update(self, model: WorkingModel, *, final: bool) -> None:
        if self.is_fitted:
            self._enlarge_bases()
        if self.seeks_interactions and not final:
            self._propose_interactions(model)
        self.smoother.set_precision(model.covariance.solve)
        self._refit_and_prune(model)

    def _propose_interactions(self, model: WorkingModel) -> None:
        scores, weights = (
            model.covariance.solve(model.residuals),
            model.covariance.precision_diagonal,
        )
        self.smoother.add(
            self._candidates.screened_interactions(scores, weights, self.interactions)
        )

    def _refit_and_prune(self, model: WorkingModel) -> None:
        self.refit(model, sweeps=2)
        if excluded := self.smoother.excluded_interactions():
            self.smoother.drop(excluded)
            self.refit(model, sweeps=0)

    def refit(self, model: WorkingModel, *, sweeps: int) -> None:
        """Refit under the covariance of the last `update`."""
        self.fitted = self.smoother.fit(model.residuals + self.fitted, sweeps)
        self.is_fitted = True

    def descend(self, model: WorkingModel, longest: float) -> None:
        """A quasi-Newton step with an exact line search, which moves no row by over `longest`."""
        smoother, solve = self.smoother, model.covariance.solve
        posterior, variances = smoother.posterior, smoother.prior_variances
        gradient = smoother.design @ solve(model.residuals) - posterior.mean / variances
        direction = posterior.covariance @ gradient
        at_rows = direction @ smoother.design
        curvature = at_rows @ solve(at_rows) + direction @ (direction / variances)
        length = gradient @ direction / max(curvature, 1e-300)
        length = min(length, longest / max(np.abs(at_rows).max(), 1e-300))
        posterior.mean += length * direction
        self.fitted = self.fitted + length * at_rows

    def shift(self, columns: Indices, change: Floats) -> None:
        self.smoother.posterior.mean[columns] += change
        self.fitted = self.fitted + change @ self.smoother.design[columns]

    def _enlarge_bases(self) -> None:
        old, new, room = [], [], self.smoother.spare_columns
        for term in self.smoother.saturated_terms():
            larger = self._candidates.enlarged(term)
            if larger and larger.size - term.size <= room:
                old.append(term)
                new.append(larger)
                room -= larger.size - term.size
        self.smoother.drop(old)
        self.smoother.add(new)
