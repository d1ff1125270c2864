"""The fitted adaptive model: tables, trees and a value for each node."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.regression.adaptive.axes import Axis, Placer
from wavefield_core.regression.adaptive.neighbourhood import Neighbourhood, Surroundings
from wavefield_core.regression.adaptive.scale import scale_of
from wavefield_core.regression.adaptive.tables import Table, TableSum
from wavefield_core.regression.adaptive.trees import Forest
from wavefield_core.regression.data import Categories, Numbers, Query
from wavefield_core.regression.fitted import Columns, Effect, Fitted, Prediction

# The normal quantiles at which the calibrated ones are stored.
NORMAL_QUANTILES = np.array([0.0, 0.67, 1.0, 1.28, 1.645, 1.96, 2.33, 2.58, 3.0, 3.5, 8.5])
_MAX_SURFACE_POINTS = 60
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class Noise:
    """The errors are exp(Σ `tables` / 2) times a field plus independent noise of `variance`.

    `near` and `far` are quantiles of the standardised absolute error, for a row whose neighbours
    are known and for one about which the graph says nothing. `freedom` is what the fit left.
    """

    tables: tuple[Table, ...]
    variance: float
    near: Floats
    far: Floats
    freedom: float


@dataclass(frozen=True, eq=False)
class AdaptiveModel(Fitted):
    """m(x) = `centre` + `unit` · (`level[0]` + Σ `tables` + `forest`), kept within `bounds`.

    A table's first function is its term's estimate, and its second a variance of its own. The
    rest are loadings on standard normal errors that all terms share; `level` is laid out alike.
    All but `centre` is in multiples of `unit`.
    """

    axes: tuple[Axis, ...]
    centre: float
    unit: float
    bounds: tuple[float, float]
    level: Floats
    tables: tuple[Table, ...]
    forest: Forest | None
    noise: Noise
    neighbourhood: Neighbourhood | None
    signal_variance: float

    @property
    def uses_graph(self) -> bool:
        return self.neighbourhood is not None

    @cached_property
    def _packed(self) -> tuple[Placer, TableSum, TableSum]:
        return Placer(self.axes), TableSum(self.tables), TableSum(self.noise.tables)

    def predict(self, query: Query, level: float | None = None) -> Prediction:
        placer, terms, log_variance = self._packed
        places, excess, unseen = placer(query.covariates)
        sums = terms(places, 1 if level is None else len(self.level))
        mean = sums[:, 0] + self.level[0]
        if self.forest:
            mean += self.forest.at(places)
        mean = self.centre + self.unit * np.minimum(
            np.maximum(mean, self.bounds[0]), self.bounds[1]
        )
        columns: Columns = {"prediction": mean, "extrapolated": (excess > 0) | unseen}
        if level is None and not self.neighbourhood:
            return Prediction(columns)
        scale = scale_of(log_variance(places, 1)[:, 0])
        around, part = None, np.zeros(len(mean))
        if self.neighbourhood:
            around = self.neighbourhood.around(query)
            part = self.unit * (around.drift + scale**self.neighbourhood.exponent * around.mean)
            columns |= {"prediction": mean + part, "on_graph": around.on_graph}
        if level is not None:
            variance = self._variance(sums, self.level) + (
                self.forest.variance if self.forest else 0
            )
            # Beyond the data m is held level, while the truth may go on changing.
            variance += 12 * self.signal_variance * np.minimum(excess, 1.0) ** 2
            columns |= self._diagnostics(mean, part, variance, scale, around, level)
            columns["unseen_category"] = unseen
        return Prediction(columns)

    @staticmethod
    def _variance(sums: Floats, level: Floats) -> Floats:
        loadings = sums[:, 2:]
        loadings += level[2:]
        return np.asarray(sums[:, 1] + level[1] + np.einsum("ij,ij->i", loadings, loadings))

    def _diagnostics(
        self,
        mean: Floats,
        part: Floats,
        variance: Floats,
        scale: Floats,
        around: Surroundings | None,
        level: float,
    ) -> Columns:
        noise, normal = self.noise, special.ndtri((1 + level) / 2)
        near, far = (np.interp(normal, NORMAL_QUANTILES, q) for q in (noise.near, noise.far))
        error = self.unit * np.sqrt(variance)
        margin = special.stdtrit(noise.freedom, (1 + level) / 2) * error
        marginal = self.neighbourhood.marginal if self.neighbourhood else 0.0
        own, loading = noise.variance * scale**2, 0.0
        if self.neighbourhood:
            loading = scale ** (2 * self.neighbourhood.exponent)
        noise_sd = self.unit * np.sqrt(own + loading * marginal)
        field = around.variance if around else 0.0
        unknown = np.minimum(field / marginal, 1.0) if marginal else 1.0
        # An error in the level is offset by the field, as far as the field is known.
        doubt = np.maximum(variance - (1 - unknown) * self.level[1], 0.0)
        spread = np.sqrt(doubt + own + loading * field)
        reach = self.unit * spread * (near + unknown * (far - near))
        columns: Columns = {
            "mean": mean,
            "std_error": error,
            "mean_lower": mean - margin,
            "mean_upper": mean + margin,
            "lower": mean + part - reach,
            "upper": mean + part + reach,
            "noise_sd": noise_sd,
            "support": (noise_sd / error) ** 2,
        }
        if around:
            columns |= {"neighbourhood": part, "no_observed_neighbour": ~around.informed}
        return columns

    def effects(self, points: int, level: float) -> list[Effect]:
        quantile = special.stdtrit(self.noise.freedom, (1 + level) / 2)
        groups = dict.fromkeys(table.axes for table in self.tables)
        return [self._effect(axes, points, quantile) for axes in groups]

    def _effect(self, axes: tuple[int, ...], points: int, quantile: float) -> Effect:
        own = [self.axes[k] for k in axes]
        points = points if len(axes) == 1 else min(points, _MAX_SURFACE_POINTS)
        ticks = [
            axis.knots
            if axis.categorical or len(axis.knots) <= min(points, 12)
            else np.interp(np.linspace(0, 1, points), axis.places, axis.knots)
            for axis in own
        ]
        grid = np.array([values.ravel() for values in np.meshgrid(*ticks, indexing="ij")])
        variables = tuple(
            Numbers(axis.name, values)
            if axis.levels is None
            else Categories(axis.name, values.astype(np.int64), axis.levels)
            for axis, values in zip(own, grid, strict=True)
        )
        places = np.zeros((len(self.axes), grid.shape[1]))
        places[list(axes)] = Placer(own)(variables)[0]
        sums = TableSum([t for t in self.tables if t.axes == axes])(places, len(self.level))
        estimate = self.unit * sums[:, 0]
        error = self.unit * np.sqrt(self._variance(sums, np.zeros(len(self.level))))
        margin = quantile * error
        return Effect(
            term_name(own), variables, estimate, error, estimate - margin, estimate + margin
        )

    def check(self) -> None:
        tails = {self.noise.near.shape, self.noise.far.shape, NORMAL_QUANTILES.shape}
        if not self.axes or self.level.ndim != 1 or len(self.level) < 2 or len(tails) > 1:
            raise InvalidInput("The adaptive model is damaged; export it again.")
        for axis in self.axes:
            axis.check()
        for table in (*self.tables, *self.noise.tables):
            table.check(len(self.axes))
        if self.forest:
            self.forest.check(len(self.axes))
        if self.neighbourhood:
            self.neighbourhood.check()


def term_name(axes: list[Axis]) -> str:
    return ":".join(axis.name for axis in axes)
