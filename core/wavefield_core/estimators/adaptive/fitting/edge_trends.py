"""The trend with which each main effect leaves the range of its covariate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.stored.covariate_transforms import CovariateTransform
from wavefield_core.estimators.adaptive.stored.extrapolation import DampedTrends
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction, GridFunctionSum

# The shares of a range, back from its end, over which slopes are measured.
_WINDOWS = np.array([0.1, 0.25, 0.5])
# In ranges: a trend adds no more than a line would over the first; variances grow up to the second.
_REACH, _MAX_DISTANCE = 2.0, 5.0
# A trend may change by this share of itself over one more range.
_DRIFT = 0.2


def edge_trends(
    transforms: Sequence[CovariateTransform],
    terms: Sequence[GridFunction],
    n_outputs: int,
    n_with_trends: int,
) -> DampedTrends:
    """Only the first `n_with_trends` covariates go on rising or falling. The rest level off."""
    slopes, variances = np.zeros((2, len(transforms), 2))
    for k, transform in enumerate(transforms):
        if not transform.categorical and len(transform.knots) > 1:
            own = [replace(term, covariates=(0,)) for term in terms if term.covariates == (k,)]
            slopes[k], variances[k] = _at_both_ends(
                transform, GridFunctionSum(own), n_outputs, goes_on=k < n_with_trends
            )
    return DampedTrends(slopes, variances, _REACH, _MAX_DISTANCE)


def _at_both_ends(
    transform: CovariateTransform, effect: GridFunctionSum, n_outputs: int, *, goes_on: bool
) -> Floats:
    """The least of the slopes over several windows if they agree in sign, and else none.

    The further the effect bends away from a line inside the range, the more the slope is shrunk.
    Its variance adds the windows' own, their disagreement, and that bend, which could recur.
    """
    knots = transform.knots / np.abs(transform.knots).max()
    positions = (knots - knots[0]) / (knots[-1] - knots[0])

    def at(points: Floats) -> Floats:
        return effect(np.interp(points, positions, transform.transformed_knots)[None], n_outputs)

    grid = np.linspace(0, 1, 50)
    curve = at(grid)[:, 0]
    # A line with variance v over a uniform covariate rises by √(12 v) across its range.
    bend = 12 * np.var(curve - np.polyval(np.polyfit(grid, curve, 1), grid))
    ends = np.zeros((2, 2))
    for side in (0, 1):
        sums = at(np.abs(side - np.append(0.0, _WINDOWS)))
        differences = (sums[0] - sums[1:]) / _WINDOWS[:, None]
        secants = differences[:, 0]
        steady = goes_on and (np.all(secants > 0) or np.all(secants < 0))
        slope = secants[np.abs(secants).argmin()] if steady else 0.0
        slope *= slope**2 / (slope**2 + bend + 1e-300)
        own = np.sum(differences[1, 2:] ** 2) + sums[[0, 2], 1].sum() / _WINDOWS[1] ** 2
        ends[:, side] = slope, own + np.mean((secants - slope) ** 2) + bend + (_DRIFT * slope) ** 2
    return ends
