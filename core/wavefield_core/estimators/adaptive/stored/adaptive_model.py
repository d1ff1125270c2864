"""The fitted adaptive model: additive terms, boosted trees and the nodes' effects, under a link."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from wavefield_core.arrays import Floats, Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.adaptive.stored.covariate_transforms import (
    CovariateTransform,
    PackedTransforms,
    stacked,
)
from wavefield_core.estimators.adaptive.stored.effect_grids import effect_on_grid, term_name
from wavefield_core.estimators.adaptive.stored.explanation import log_exposure, part_columns
from wavefield_core.estimators.adaptive.stored.extrapolation import DampedTrends
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction, GridFunctionSum
from wavefield_core.estimators.adaptive.stored.interval_parts import (
    DAMAGED,
    CalibratedQuantiles,
    LogVarianceFunction,
)
from wavefield_core.estimators.adaptive.stored.kriged_field import KrigedField
from wavefield_core.estimators.adaptive.stored.link_scale import (
    N_POINT_ROWS,
    ROWS,
    write_link_scale,
)
from wavefield_core.estimators.adaptive.stored.node_context import ContextFeature
from wavefield_core.estimators.adaptive.stored.predictive_laws import expected_mean
from wavefield_core.estimators.adaptive.stored.response_scale import diagnostic_columns, exceedance
from wavefield_core.estimators.adaptive.stored.tree_ensemble import TreeEnsemble
from wavefield_core.estimators.data import Query
from wavefield_core.estimators.predictor import Columns, Effect, PredictedColumns, Predictor
from wavefield_core.families import Family

_DIAGNOSTICS = ROWS[N_POINT_ROWS : ROWS.index("support") + 1]
_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class AdaptiveModel(Predictor):
    """A latent Gaussian model. The linear predictor of one unit of exposure, or of one trial, is

        η = `response_centre` + `response_scale` · (`intercept[0]` + Σ `terms` + `trees` + `field`)

    The bracket is kept within `bounds`, with and without the field, before any `trends` are
    added. The terms' covariates are those of `transforms`, then the nodes' `context`. With
    `exposure_term`, the last of `transforms` is the logarithm of the exposure.

    A term's first output is its estimate, and its second a variance of its own. The rest are
    loadings on standard normal errors that all terms share; `intercept` is laid out alike.
    """

    family: Family
    overdispersion: float
    transforms: tuple[CovariateTransform, ...]
    exposure_term: bool
    context: tuple[ContextFeature, ...]
    response_centre: float
    response_scale: float
    bounds: tuple[float, float]
    intercept: Floats
    terms: tuple[GridFunction, ...]
    trees: TreeEnsemble | None
    field: KrigedField
    log_variance: LogVarianceFunction
    trends: DampedTrends
    quantiles: CalibratedQuantiles

    @property
    def response_family(self) -> Family:
        return self.family

    @property
    def n_nodes(self) -> int:
        return len(self.field.values)

    @property
    def response_unit(self) -> float:
        """What a mean of 1 in the units of the fit is in those of the response."""
        return (
            float(np.exp(self.response_centre))
            if self.family.link == "log"
            else self.response_scale
        )

    @cached_property
    def all_transforms(self) -> tuple[CovariateTransform, ...]:
        return (*self.transforms, *(feature.transform for feature in self.context))

    @cached_property
    def _packed(
        self,
    ) -> tuple[PackedTransforms, PackedTransforms, GridFunctionSum, GridFunctionSum]:
        return (
            PackedTransforms(self.transforms),
            PackedTransforms([feature.transform for feature in self.context]),
            GridFunctionSum(self.terms),
            GridFunctionSum(self.log_variance.terms),
        )

    @cached_property
    def _grouped_terms(self) -> dict[tuple[int, ...], GridFunctionSum]:
        groups = dict.fromkeys(term.covariates for term in self.terms)
        return {each: GridFunctionSum.of_term(self.terms, each) for each in groups}

    @cached_property
    def _scalars(self) -> Floats:
        """The numbers that `write_link_scale` reads, in its order."""
        field, noise = self.field, self.log_variance
        groups = (
            (self.response_centre, self.response_scale, *self.bounds),
            (field.scale_exponent, field.max_loading, field.marginal_variance),
            (field.centring_variance,),
            (noise.nugget_variance, noise.limit, self.trees.variance if self.trees else 0.0),
            (self.quantiles.far_variance_share, *self.intercept),
        )
        return np.array([value for group in groups for value in group], np.float64)

    def predict(self, query: Query, level: float | None = None) -> PredictedColumns:
        n_rows, full = query.n_rows, level is not None or query.exceeds is not None
        nodes, new, neighbours = self._placed(query)
        own, outside, unseen = self._packed[0](self._values(query))
        extrapolated = outside | unseen
        any_extrapolated = np.count_nonzero(extrapolated) > 0
        trends, trend_parts = np.zeros((2, n_rows)), None
        if any_extrapolated:
            trend_parts, trends[1] = self.trends.at(self.transforms, self._values(query))
            trends[0] = sum(trend_parts)
        transformed = self._with_context(own, nodes, new, neighbours)
        sums, log_variances = plain_sums, plain_log_variances = self._sums(transformed, full)
        if self.context and full:
            plain = self._with_context(own, np.full(n_rows, -1), _NO_ROWS, None)
            plain_sums, plain_log_variances = self._sums(plain, full)
        field, no_observed_neighbour = self.field.at(nodes, new, neighbours)
        out = np.empty((len(ROWS) if full else N_POINT_ROWS, n_rows))
        quantiles = (0.0, 0.0, 0.0, 0.0, 0.0) if level is None else self.quantiles.at(level)
        of_terms = sums, plain_sums, log_variances, plain_log_variances
        of_nodes = field, self.field.kriged_loadings, nodes
        write_link_scale(*of_terms, *of_nodes, trends, self._scalars, quantiles, out)
        link = dict(zip(ROWS, out, strict=False))
        on_response_scale = self._on_response_scale(link, query, diagnostics=level is not None)
        columns: Columns = {
            "prediction": on_response_scale["prediction"],
            "extrapolated": extrapolated,
        }
        if self.n_nodes:
            columns["on_graph"] = on_graph = nodes >= 0
            on_graph[new] = True
        columns |= on_response_scale
        if level is not None:
            if self.n_nodes:
                columns["no_observed_neighbour"] = no_observed_neighbour
            else:
                del columns["neighbourhood"]
            columns["unseen_category"] = unseen
        if query.explain:
            columns |= self._parts(link, transformed, trend_parts, query.sizes)
        return PredictedColumns(columns, self._notes(own) if any_extrapolated else ())

    def _placed(self, query: Query) -> tuple[Indices, Indices, sparse.csr_array | None]:
        """Each row's node or −1, the rows that are new nodes, and the neighbours of those."""
        known = query.nodes is not None and self.n_nodes
        nodes = np.asarray(query.nodes, np.int64) if known else np.full(query.n_rows, -1)
        if query.neighbours is None or not self.n_nodes:
            return nodes, _NO_ROWS, None
        new = np.flatnonzero((np.diff(query.neighbours.indptr) > 0) & (nodes < 0))
        return nodes, new, query.neighbours[new]

    def _values(self, query: Query) -> Floats:
        values = stacked(query.covariates, query.n_rows)
        if not self.exposure_term:
            return values
        sizes = np.full(query.n_rows, np.nan) if query.sizes is None else query.sizes
        return np.vstack([values, log_exposure(sizes)])

    def _with_context(
        self, own: Floats, nodes: Indices, new: Indices, neighbours: sparse.csr_array | None
    ) -> Floats:
        if not self.context:
            return own
        values = np.array([feature.at(nodes) for feature in self.context], np.float64)
        if neighbours is not None:
            values[:, new] = [feature.at_new_nodes(neighbours) for feature in self.context]
        return np.vstack([own, self._packed[1](values)[0]])

    def _sums(self, transformed: Floats, full: bool) -> tuple[Floats, Floats]:
        _, _, terms, log_variance = self._packed
        sums = terms(transformed, len(self.intercept) if full else 1)
        if self.trees:
            sums[:, 0] += self.trees.at(transformed)
        return sums, log_variance(transformed, 1)

    def _on_response_scale(
        self, link: dict[str, Floats], query: Query, *, diagnostics: bool
    ) -> dict[str, Floats]:
        family, eta = self.family, link["prediction"]
        if family.link == "identity":
            columns = {name: link[name] for name in ("prediction", *_DIAGNOSTICS * diagnostics)}
        else:
            sizes = np.ones(len(eta)) if query.sizes is None else query.sizes
            rates = expected_mean(family, eta, link["node_variance"])
            columns = {"prediction": sizes * rates, "rate": rates}
            if diagnostics:
                columns |= diagnostic_columns(family, self.overdispersion, link, rates, sizes)
            if not family.discrete and query.sizes is None:
                columns = {k: values for k, values in columns.items() if not k.startswith("rate")}
        if query.exceeds is not None:
            columns["exceedance"] = exceedance(family, query.exceeds, eta, link["expected_sd"])
        return columns

    def _parts(
        self,
        link: dict[str, Floats],
        transformed: Floats,
        trend_parts: Floats | None,
        sizes: Floats | None,
    ) -> Columns:
        terms = {each: term(transformed, 1)[:, 0] for each, term in self._grouped_terms.items()}
        for k, trend in enumerate(() if trend_parts is None else trend_parts):
            if (k,) in terms:
                terms[k,] = terms[k,] + trend
        scale, transforms = self.response_scale, self.all_transforms
        named = [(term_name(transforms, each), scale * values) for each, values in terms.items()]
        of_trees = scale * self.trees.at(transformed) if self.trees else None
        return part_columns(self.family, link, named, of_trees, sizes)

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
        return [
            effect_on_grid(
                self.all_transforms,
                covariates,
                term,
                n_outputs=len(self.intercept),
                points=points,
                scale=self.response_scale,
                quantile=self.quantiles.at(level)[0],
            )
            for covariates, term in self._grouped_terms.items()
        ]

    def node_columns(self) -> Columns:
        if not self.n_nodes:
            return {}
        field, std_error, residual = self.field.summary.T.astype(np.float64)
        return {
            "n_rows": self.field.n_rows.astype(np.int64),
            "field": self.response_scale * field,
            "field_std_error": self.response_scale * std_error,
            "residual": self.response_unit * residual,
        }

    def check(self) -> None:
        n_covariates = len(self.all_transforms)
        numbers = (self.response_centre, self.response_scale, self.overdispersion, *self.bounds)
        if not (
            self.intercept.ndim == 1
            and 2 <= len(self.intercept) <= 64
            and np.isfinite([*numbers, *self.intercept]).all()
            and self.overdispersion >= 0
            and self.family.size > 0
            and 1 < self.family.power < 2
            and len(self.transforms) >= self.exposure_term
        ):
            raise InvalidInput(DAMAGED)
        self.quantiles.check()
        self.trends.check(len(self.transforms))
        for transform in self.transforms:
            transform.check()
        for term in self.terms:
            term.check(n_covariates)
        self.log_variance.check(n_covariates)
        if self.trees:
            self.trees.check(n_covariates)
        self.field.check()
        for feature in self.context:
            feature.check(self.n_nodes)
