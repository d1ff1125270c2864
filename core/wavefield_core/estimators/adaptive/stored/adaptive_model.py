"""The fitted adaptive model: an additive mean, boosted trees and a kriged field."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.compiled import kernel
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.adaptive.stored.covariate_transforms import (
    CovariateTransform,
    PackedTransforms,
)
from wavefield_core.estimators.adaptive.stored.grid_functions import (
    GridFunction,
    GridFunctionSum,
    Singles,
)
from wavefield_core.estimators.adaptive.stored.interval_parts import (
    DAMAGED,
    CalibratedQuantiles,
    ExtrapolationVariance,
    LogVarianceFunction,
)
from wavefield_core.estimators.adaptive.stored.kriged_field import (
    INTERCEPT_WEIGHT,
    LAG_EFFECT,
    MEAN,
    VARIANCE,
    CarConditional,
    KrigedField,
)
from wavefield_core.estimators.adaptive.stored.tree_ensemble import TreeEnsemble
from wavefield_core.estimators.data import Categories, Numbers, Query
from wavefield_core.estimators.predictor import Columns, Effect, PredictedColumns, Predictor

_MAX_SURFACE_POINTS = 60
# Stands in where there is no graph. It has no nodes, so every row is off it.
_NO_FIELD = KrigedField(
    np.empty((0, 4), np.float32),
    np.empty(0, bool),
    np.empty(0, bool),
    CarConditional(1.0, 0.0, 0.0, 0.0, 1.0),
)
_DIAGNOSTICS = ("std_error", "mean_lower", "mean_upper", "lower", "upper", "noise_sd", "support")


@dataclass(frozen=True, eq=False)
class AdaptiveModel(Predictor):
    """An additive model with regression kriging of its residuals.

        m(x) = `response_centre` + `response_scale` · (`intercept[0]` + Σ `terms` + `trees`)

    The bracket is kept within `bounds`, alone and with the `field`'s part added. A term's first
    output is its estimate, and its second a variance of its own. The rest are loadings on
    standard normal errors that all terms share; `intercept` is laid out alike. All fields after
    `response_scale` are for the standardised response.
    """

    transforms: tuple[CovariateTransform, ...]
    response_centre: float
    response_scale: float
    bounds: tuple[float, float]
    intercept: Floats
    terms: tuple[GridFunction, ...]
    trees: TreeEnsemble | None
    field: KrigedField | None
    log_variance: LogVarianceFunction
    extrapolation: ExtrapolationVariance
    quantiles: CalibratedQuantiles

    @property
    def n_nodes(self) -> int:
        return len(self.field.values) if self.field else 0

    @cached_property
    def _packed(self) -> tuple[PackedTransforms, GridFunctionSum, GridFunctionSum]:
        return (
            PackedTransforms(self.transforms),
            GridFunctionSum(self.terms),
            GridFunctionSum(self.log_variance.terms),
        )

    @cached_property
    def _scalars(self) -> Floats:
        """The numbers that `_write_columns` reads, in its order."""
        field, noise, beyond = self.field or _NO_FIELD, self.log_variance, self.extrapolation
        groups = (
            (self.response_centre, self.response_scale, *self.bounds),
            (field.scale_exponent, field.max_loading, field.marginal_variance),
            (noise.nugget_variance, noise.limit, self.trees.variance if self.trees else 0.0),
            (beyond.factor * beyond.signal_variance, beyond.max_distance),
            (self.quantiles.far_variance_share, *self.intercept),
        )
        return np.array([value for group in groups for value in group], np.float64)

    def predict(self, query: Query, level: float | None = None) -> PredictedColumns:
        transform, terms, log_variance = self._packed
        transformed, distances, unseen = transform(query.covariates)
        sums = terms(transformed, 1 if level is None else len(self.intercept))
        if self.trees:
            sums[:, 0] += self.trees.at(transformed)
        field, on_graph, no_observed_neighbour = (self.field or _NO_FIELD).at(
            query if self.field else Query(query.covariates)
        )
        out = np.empty((3 if level is None else 3 + len(_DIAGNOSTICS), query.n_rows))
        quantiles = (0.0, 0.0, 0.0) if level is None else self.quantiles.at(level)
        log_variances = log_variance(transformed, 1)
        _write_columns(sums, log_variances, field, distances, self._scalars, quantiles, out)
        extrapolated = (distances > 0) | unseen
        columns: Columns = {"prediction": out[0], "extrapolated": extrapolated}
        if self.field:
            columns["on_graph"] = on_graph
        if level is not None:
            columns |= {"mean": out[1], **dict(zip(_DIAGNOSTICS, out[3:], strict=True))}
            if self.field:
                columns |= {"neighbourhood": out[2], "no_observed_neighbour": no_observed_neighbour}
            columns["unseen_category"] = unseen
        return PredictedColumns(
            columns, self._notes(transformed) if np.count_nonzero(extrapolated) else ()
        )

    def _notes(self, transformed: Floats) -> tuple[str, ...]:
        counts = np.isnan(transformed).sum(axis=1).tolist()
        return tuple(
            f"{each.name!r} is missing{', or new to the model,' if each.categorical else ''} in "
            f"{count:,} of the rows. The fit met no such row, so the covariate's average effect "
            "was used."
            for each, count in zip(self.transforms, counts, strict=True)
            if count and each.complete
        )

    def effects(self, points: int, level: float) -> list[Effect]:
        quantile = self.quantiles.at(level)[0]
        groups = dict.fromkeys(term.covariates for term in self.terms)
        return [self._effect(covariates, points, quantile) for covariates in groups]

    def _effect(self, covariates: tuple[int, ...], points: int, quantile: float) -> Effect:
        transforms = [self.transforms[k] for k in covariates]
        points = points if len(covariates) == 1 else min(points, _MAX_SURFACE_POINTS)
        ticks = [
            each.knots
            if each.categorical or len(each.knots) <= min(points, 12)
            else np.interp(np.linspace(0, 1, points), each.transformed_knots, each.knots)
            for each in transforms
        ]
        grid = np.array([values.ravel() for values in np.meshgrid(*ticks, indexing="ij")])
        variables = tuple(
            Numbers(each.name, values)
            if each.levels is None
            else Categories(each.name, values.astype(np.int64), each.levels)
            for each, values in zip(transforms, grid, strict=True)
        )
        transformed = np.zeros((len(self.transforms), grid.shape[1]))
        transformed[list(covariates)] = PackedTransforms(transforms)(variables)[0]
        sums = GridFunctionSum.of_term(self.terms, covariates)(transformed, len(self.intercept))
        estimate = self.response_scale * sums[:, 0]
        std_error = self.response_scale * np.sqrt(sums[:, 1] + np.sum(sums[:, 2:] ** 2, axis=1))
        lower, upper = estimate - quantile * std_error, estimate + quantile * std_error
        return Effect(term_name(transforms), variables, estimate, std_error, lower, upper)

    def check(self) -> None:
        n_covariates = len(self.transforms)
        if not n_covariates or self.intercept.ndim != 1 or not 2 <= len(self.intercept) <= 64:
            raise InvalidInput(DAMAGED)
        self.quantiles.check()
        self.extrapolation.check()
        for transform in self.transforms:
            transform.check()
        for term in self.terms:
            term.check(n_covariates)
        self.log_variance.check(n_covariates)
        if self.trees:
            self.trees.check(n_covariates)
        if self.field:
            self.field.check()


def term_name(transforms: Sequence[CovariateTransform]) -> str:
    return ":".join(transform.name for transform in transforms)


@kernel("(f8[:, ::1], f8[:, ::1], f4[:, ::1], f8[::1], f8[::1], UniTuple(f8, 3), f8[:, ::1])")
def _write_columns(
    sums: Floats,
    log_variances: Floats,
    field: Singles,
    distances: Floats,
    scalars: Floats,
    quantiles: tuple[float, float, float],
    out: Floats,
) -> None:
    """Write the prediction, its two parts and, if `out` has room, the diagnostics.

    The prediction interval is ± q · √(variance of m + noise variance + ς^2γ · kriging variance).
    """
    centre, scale, lowest, highest = scalars[:4]
    scale_exponent, max_loading, marginal_variance = scalars[4:7]
    nugget_variance, log_variance_limit, tree_variance = scalars[7:10]
    extrapolation_variance, max_distance, far_variance_share = scalars[10:13]
    intercept = scalars[13:]
    student, near, far = quantiles
    for row in range(len(sums)):
        log_variance = min(max(log_variances[row, 0], -log_variance_limit), log_variance_limit)
        loading = np.exp(0.5 * scale_exponent * log_variance)
        standardised = min(max(intercept[0] + sums[row, 0], lowest), highest)
        kriged = field[row, LAG_EFFECT] + min(loading, max_loading) * field[row, MEAN]
        mean = centre + scale * standardised
        neighbourhood = scale * min(max(kriged, lowest - standardised), highest - standardised)
        prediction = mean + neighbourhood
        out[0, row], out[1, row], out[2, row] = prediction, mean, neighbourhood
        if len(out) == 3:
            continue
        unshared = sums[row, 1] + extrapolation_variance * min(distances[row], max_distance) ** 2
        unshared += tree_variance * np.exp(log_variance)
        # Kriging cancels most of an error in the intercept, so less of it reaches a prediction.
        weight = field[row, INTERCEPT_WEIGHT]
        mean_variance = unshared + intercept[1]
        uncancelled_variance = unshared + weight**2 * intercept[1]
        for k in range(2, sums.shape[1]):
            mean_variance += (sums[row, k] + intercept[k]) ** 2
            uncancelled_variance += (sums[row, k] + weight * intercept[k]) ** 2
        noise_variance = nugget_variance * np.exp(log_variance)
        kriging_variance, far_weight = field[row, VARIANCE], 1.0
        if marginal_variance > 0:
            far_weight = min(kriging_variance / far_variance_share / marginal_variance, 1.0)
        sd = np.sqrt(uncancelled_variance + noise_variance + loading**2 * kriging_variance)
        half_width = scale * sd * (near + far_weight * (far - near))
        std_error = scale * np.sqrt(mean_variance)
        residual_variance = noise_variance + loading**2 * marginal_variance
        out[3, row] = std_error
        out[4, row], out[5, row] = mean - student * std_error, mean + student * std_error
        out[6, row], out[7, row] = prediction - half_width, prediction + half_width
        out[8, row] = scale * np.sqrt(residual_variance)
        out[9, row] = residual_variance / mean_variance
