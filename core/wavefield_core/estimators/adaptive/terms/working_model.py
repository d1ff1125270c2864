"""The linear model that each step of reweighting fits, and what every term of it provides."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance


class Term(Protocol):
    """A part of the linear predictor: its values at the rows, and its degrees of freedom."""

    @property
    def fitted(self) -> Floats: ...

    @property
    def edf(self) -> float: ...

    def update(self, model: "WorkingModel", *, final: bool) -> None:
        """Refit given the other terms. Only before the `final` time may the term grow new parts."""


@dataclass(eq=False)
class WorkingModel:
    """The working `response` is N(Σ `terms`, `covariance`), on the rows that have a response.

    If `robust`, a row far from the rest may be a wild value, and not merely a rare one.
    """

    response: Floats
    covariance: ResidualCovariance
    robust: bool
    rng: np.random.Generator
    terms: list[Term] = field(default_factory=list)

    @property
    def residuals(self) -> Floats:
        return np.asarray(self.response - sum(term.fitted for term in self.terms))

    @property
    def edf(self) -> float:
        return sum(term.edf for term in self.terms)

    def leave_one_out(self) -> tuple[Floats, Floats]:
        return self.covariance.leave_one_out(self.residuals)
