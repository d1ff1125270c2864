"""A model's terms on grids of their covariates, with bands."""

from collections.abc import Sequence

import numpy as np

from wavefield_core.estimators.adaptive.stored.covariate_transforms import (
    CovariateTransform,
    PackedTransforms,
)
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunctionSum
from wavefield_core.estimators.data import Categories, Numbers
from wavefield_core.estimators.predictor import Effect

_MAX_SURFACE_POINTS = 60


def term_name(transforms: Sequence[CovariateTransform], covariates: Sequence[int]) -> str:
    return ":".join(transforms[k].name for k in covariates)


def effect_on_grid(
    transforms: Sequence[CovariateTransform],
    covariates: tuple[int, ...],
    term: GridFunctionSum,
    *,
    n_outputs: int,
    points: int,
    scale: float,
    quantile: float,
) -> Effect:
    own = [transforms[k] for k in covariates]
    points = points if len(covariates) == 1 else min(points, _MAX_SURFACE_POINTS)
    ticks = [
        each.knots
        if each.categorical or len(each.knots) <= min(points, 12)
        else np.interp(np.linspace(0, 1, points), each.transformed_knots, each.knots)
        for each in own
    ]
    grid = np.array([values.ravel() for values in np.meshgrid(*ticks, indexing="ij")])
    variables = tuple(
        Numbers(each.name, values)
        if each.levels is None
        else Categories(each.name, values.astype(np.int64), each.levels)
        for each, values in zip(own, grid, strict=True)
    )
    transformed = np.zeros((len(transforms), grid.shape[1]))
    transformed[list(covariates)] = PackedTransforms(own)(grid.copy())[0]
    sums = term(transformed, n_outputs)
    estimate = scale * sums[:, 0]
    std_error = scale * np.sqrt(sums[:, 1] + np.sum(sums[:, 2:] ** 2, axis=1))
    lower, upper = estimate - quantile * std_error, estimate + quantile * std_error
    return Effect(term_name(transforms, covariates), variables, estimate, std_error, lower, upper)
