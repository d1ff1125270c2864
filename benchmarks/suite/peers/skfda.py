"""scikit-fda's nearest neighbours between curves."""

from collections.abc import Callable

import numpy as np
from skfda import FDataGrid
from skfda.ml.regression import KNeighborsRegressor


def neighbours(x: np.ndarray, y: np.ndarray, new: np.ndarray, k: int) -> Callable[[], object]:
    """scikit-fda: `KNeighborsRegressor({k})`, fit and predict, with no error estimate."""
    curves, new_curves = FDataGrid(x), FDataGrid(new)
    return lambda: KNeighborsRegressor(n_neighbors=k).fit(curves, y).predict(new_curves)
