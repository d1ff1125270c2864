"""The parameters of the covariance, and the posterior of the nodes' effects given them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.gmrf.incidence import Incidence
from wavefield_core.gmrf.priors import FieldPrior, LatentField

KAPPA, NUGGET, NODE, OVERDISPERSION = range(4)
_LOG_SPACINGS = (0.35, 0.25, 0.125, 0.125)
# At its lower bound a variance is zero.
ABSENT = -100
_GRID_BOUNDS = ((-26, 0), (-18, 44), (ABSENT, 130), (ABSENT, 40))
# Rows at one node measure the noise apart from the field, however small it is.
_LEAST_NUGGET_WITH_REPEATS = -80


@dataclass(frozen=True)
class VarianceComponents:
    """A field's prior, or None for no field, and a point on an integer grid of logarithms.

    The nodes' effects enter a row multiplied by the noise's scale there, to `scale_exponent`.
    """

    prior: FieldPrior | None = None
    grid_point: tuple[int, ...] = (-6, -2, ABSENT, ABSENT)
    scale_exponent: float = 1.0

    @classmethod
    def first_guess(cls, structure: "NodeStructure", noise_variance: float) -> "VarianceComponents":
        """No field, and each variance that can be estimated at a third of a typical row's noise."""
        point = list(cls().grid_point)
        if structure.logarithmic:
            noise_variance = min(noise_variance, 1.0)
        for axis in structure.free_axes:
            low, high = _GRID_BOUNDS[axis]
            point[axis] = min(
                max(round(log(noise_variance / 3) / _LOG_SPACINGS[axis]), low + 40), high
            )
        return cls(None, tuple(point), 0.0 if structure.logarithmic else 1.0)

    def with_field(self, prior: FieldPrior | None, point: tuple[int, int]) -> "VarianceComponents":
        """A start for a search. Its nugget is relative to the larger of noise and node effects."""
        shift = round(log(max(self.node_variance, 1.0)) / _LOG_SPACINGS[NUGGET]) if prior else 0
        return replace(
            self, prior=prior, grid_point=(point[0], point[1] - shift, *self.grid_point[NODE:])
        )

    def without(self, axis: int) -> "VarianceComponents":
        point = (ABSENT if k == axis else value for k, value in enumerate(self.grid_point))
        return replace(self, grid_point=tuple(point))

    def _value(self, axis: int) -> float:
        point = self.grid_point[axis]
        return 0.0 if point == ABSENT else exp(point * _LOG_SPACINGS[axis])

    @property
    def kappa(self) -> float:
        return self._value(KAPPA)

    @property
    def nugget(self) -> float:
        """The field's precision is `nugget` · Q / φ: the larger, the more of the rest is noise."""
        return self._value(NUGGET)

    @property
    def node_variance(self) -> float:
        """The variance of each node's independent effect, as a multiple of φ."""
        return self._value(NODE)

    @property
    def overdispersion(self) -> float:
        """What a count's working response varies by beyond its family's variance."""
        return self._value(OVERDISPERSION)

    @property
    def has_node_effects(self) -> bool:
        return self.prior is not None or self.grid_point[NODE] != ABSENT


@dataclass(frozen=True, eq=False)
class NodeStructure:
    """Where the rows lie, the graph's field if there can be one, and what can be estimated.

    `free_axes` are those of NODE and OVERDISPERSION that the data identify. With
    `known_dispersion`, φ is 1. `logarithmic` says that the link is the log or the logit.
    """

    incidence: Incidence
    field: LatentField | None = None
    free_axes: tuple[int, ...] = ()
    known_dispersion: bool = False
    logarithmic: bool = False
    least_dispersion: float = 1e-10

    @property
    def has_row_effects(self) -> bool:
        """Whether each row is a node with an effect of its own."""
        return NODE in self.free_axes and not self.incidence.repeats

    @property
    def grid_bounds(self) -> list[tuple[int, int]]:
        bounds = list(_GRID_BOUNDS)
        if self.incidence.repeats:
            bounds[NUGGET] = _LEAST_NUGGET_WITH_REPEATS, bounds[NUGGET][1]
        return bounds


class NodePosterior:
    """u + v at every node, for the field u ~ N(0, (nugget · Q)⁻¹) and independent v ~ N(0, ρ).

    The rows give a node the precision P and the weighted sum t. Integrating out v leaves the
    field the share s = 1 / (1 + ρP) of both. Variances are multiples of φ.
    """

    def __init__(
        self, structure: NodeStructure, components: VarianceComponents, row_precisions: Floats
    ) -> None:
        self._field, self._components = structure.field, components
        self.precisions = structure.incidence.total(row_precisions)
        self._shares = 1 / (1 + components.node_variance * self.precisions)
        self._factor = None
        if self._field and components.prior:
            self._factor = self._field.posterior_precision(
                components.prior,
                components.kappa,
                self.precisions * self._shares / components.nugget,
            )

    @property
    def log_determinant(self) -> float:
        """log |V| − log |N|."""
        components = self._components
        total = -float(np.log(self._shares).sum()) if components.node_variance else 0.0
        if self._factor and self._field and components.prior:
            total += self._factor.log_determinant
            total -= self._field.prior_log_determinant(components.prior, components.kappa)
        return total

    def field_means(self, sums: Floats) -> Floats:
        """û = (nugget · Q + diag(sP))⁻¹ st, for (n_nodes, ...) sums t."""
        if self._factor is None:
            return np.zeros_like(sums)
        return self._factor.solve((sums.T * (self._shares / self._components.nugget)).T)

    def means(self, sums: Floats) -> Floats:
        """û + v̂ = s (û + ρt)."""
        of_field, node_variance = self.field_means(sums), self._components.node_variance
        return ((of_field + node_variance * sums).T * self._shares).T if node_variance else of_field

    @cached_property
    def field_variances(self) -> Floats:
        if self._factor is None:
            return np.zeros(len(self._shares))
        return self._factor.inverse_diagonal() / self._components.nugget

    @cached_property
    def variances(self) -> Floats:
        return self._shares * (self._shares * self.field_variances + self._components.node_variance)
