"""The trend with which each main effect leaves the range of its covariate."""

from collections.abc import Sequence

import numpy as np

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
    """The least of the slopes over several windows if they agree in sign, and else none.

    Its variance adds their own, their disagreement, and how far the effect bends away from a
    line inside the range, which it could do again outside. Only the first covariates have trends.
    """
    slopes, variances = np.zeros((2, len(transforms), 2))
    for k, transform in enumerate(transforms):
        if transform.categorical or len(transform.knots) < 2:
            continue
        knots = transform.knots / np.abs(transform.knots).max()
        positions = (knots - knots[0]) / (knots[-1] - knots[0])
        effect = GridFunctionSum.of_term(terms, (k,))

        def at(points: np.ndarray) -> np.ndarray:
            transformed = np.zeros((k + 1, len(points)))
            transformed[k] = np.interp(points, positions, transform.transformed_knots)
            return effect(transformed, n_outputs)

        grid = np.linspace(0, 1, 50)
        curve = at(grid)[:, 0]
        bend = np.var(curve - np.polyval(np.polyfit(grid, curve, 1), grid))
        for side in (0, 1):
            sums = at(np.abs(side - np.append(0.0, _WINDOWS)))
            differences = (sums[0] - sums[1:]) / _WINDOWS[:, None]
            secants = differences[:, 0]
            if k < n_with_trends and (np.all(secants > 0) or np.all(secants < 0)):
                slopes[k, side] = secants[np.abs(secants).argmin()]
            own = np.sum(differences[1, 2:] ** 2) + sums[[0, 2], 1].sum() / _WINDOWS[1] ** 2
            disagreement = np.mean((secants - slopes[k, side]) ** 2)
            variances[k, side] = own + disagreement + 12 * bend + (_DRIFT * slopes[k, side]) ** 2
    return DampedTrends(slopes, variances, _REACH, _MAX_DISTANCE)
