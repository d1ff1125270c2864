"""The law of the errors y − m(x): their scale at x, their outliers and their dependence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavefield_core.arrays import Flags, Floats
from wavefield_core.regression.adaptive.dependence import Dependence, Network

# Noise is never taken to be smaller than this, where the response has variance 1.
LEAST_VARIANCE = 1e-10
_OUTLYING = 4.0
_LANCZOS_STEPS = 6


def inflation(scores: Floats, yardstick: Floats) -> Floats:
    """By how much to multiply each row's variance so that an outlier loses its say.

    Nothing changes within four standard deviations, as judged by the bulk of `yardstick`.
    """
    bulk = max(np.quantile(np.abs(yardstick), 0.9, method="lower") / 1.645, 1e-3)
    squares = (scores / bulk) ** 2
    # Far out a row is still worth a score of 2, so that several which agree are believed.
    return np.maximum(np.minimum((squares / _OUTLYING**2) ** 3, squares / 4), 1.0)


@dataclass(eq=False)
class Errors:
    """error = scale · (field + independent noise), for the rows that have a response.

    The independent noise has variance `variances` + `surplus`, the latter for outliers alone.
    Both, like the field's, are in units of `unit`.
    """

    scale: Floats
    variances: Floats
    surplus: Floats
    network: Network | None = None
    dependence: Dependence | None = None
    unit: float = 1.0

    def __post_init__(self) -> None:
        self._evidence = 1 / (self.variances + self.surplus)
        if self.network and self.dependence:
            law = self.dependence
            self._factor = self.network.factorise(law.family, law.kappa, self._evidence)

    def precision(self, values: Floats) -> Floats:
        """Multiply (..., n_rows) values by the inverse of the errors' covariance."""
        scaled = values / self.scale
        if self.network and self.dependence:
            scaled -= self.field(values)[..., self.network.observed]
        scaled *= self._evidence / (self.scale * self.unit)
        return scaled

    def field(self, residuals: Floats) -> Floats:
        """The field's posterior mean at every node, before it is multiplied by the scale."""
        assert self.network
        weighted = residuals * (self._evidence / self.scale)
        return self._factor.solve(self.network.spread(weighted.T)).T

    @cached_property
    def field_variances(self) -> Floats:
        """The field's posterior variance at every node, in units of `unit`."""
        return self._factor.inverse_diagonal()

    @cached_property
    def _surprise(self) -> Floats:
        """The variance of each scaled error given all the others, were it no outlier."""
        if not (self.network and self.dependence):
            return self.variances
        known = self.field_variances[self.network.observed]
        return self.variances + known / np.maximum(1 - known * self._evidence, 1e-12)

    def leave_one_out(self, residuals: Floats) -> tuple[Floats, Floats]:
        """What the other rows cannot foresee of each residual, and the variance of that."""
        units = self.unit * self.scale**2
        foreseen = self.precision(residuals) * units * (self._surprise + self.surplus)
        return foreseen, units * self._surprise

    def decorrelated(self, residuals: Floats) -> Floats:
        """The residuals times the inverse symmetric root of their covariance, by Lanczos steps.

        They are uncorrelated if the law is right, which leave-one-out residuals are not.
        """
        vectors = [residuals / self.scale]
        length = np.linalg.norm(vectors[0])
        if not self.dependence or length == 0:
            return vectors[0]
        vectors[0] /= length
        projected = np.zeros((_LANCZOS_STEPS, _LANCZOS_STEPS))
        for step in range(_LANCZOS_STEPS):
            image = self.scale * self.precision(self.scale * vectors[step])
            for k, vector in enumerate(vectors):
                projected[step, k] = vector @ image
                image -= projected[step, k] * vector
            vectors.append(image / max(float(np.linalg.norm(image)), 1e-300))
        values, basis = np.linalg.eigh(projected)
        root = basis @ (np.sqrt(np.maximum(values, 0.0)) * basis[0])
        return np.asarray(length * root @ vectors[:-1])

    @property
    def outlying(self) -> Flags:
        """The rows that have lost more than half their weight."""
        return self.surplus > self._surprise

    def fit_unit(self, residuals: Floats, freedom: float) -> None:
        """Estimate `unit` from residuals that have used up `freedom` degrees of freedom."""
        left = max(len(residuals) - freedom, 0.25 * len(residuals))
        misfit = self.unit * float(residuals @ self.precision(residuals))
        self.unit = max(misfit / left, LEAST_VARIANCE)
