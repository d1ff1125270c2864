"""GPBoost's Gaussian process on the coordinates. With trees it is several times slower."""

from collections.abc import Callable

import gpboost
import numpy as np
from sklearn.preprocessing import SplineTransformer


def vecchia(x: np.ndarray, y: np.ndarray, points: np.ndarray) -> Callable[[], object]:
    """GPBoost: `GPModel(cov_function="exponential", gp_approx="vecchia")` on the coordinates, with
    9 cubic B-splines for each covariate."""
    seen = ~np.isnan(y)

    def work() -> Callable[[], np.ndarray]:
        splines = SplineTransformer(n_knots=8, include_bias=False).fit_transform(x)
        design = np.c_[np.ones(len(y)), splines]
        model = gpboost.GPModel(
            gp_coords=points[seen], cov_function="exponential", gp_approx="vecchia"
        )
        model.fit(y=y[seen], X=design[seen])
        return lambda: model.predict(gp_coords_pred=points[~seen], X_pred=design[~seen])["mu"]

    return work
