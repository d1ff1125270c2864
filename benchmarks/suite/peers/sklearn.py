"""scikit-learn's boosted trees, nearest neighbours and kernel ridge."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor


def boosting(x: np.ndarray, y: np.ndarray, points: np.ndarray) -> Callable[[], object]:
    """scikit-learn: `HistGradientBoostingRegressor()` with the coordinates, with no intervals."""
    seen, features = ~np.isnan(y), np.c_[x, points]

    def work() -> Callable[[], np.ndarray]:
        model = HistGradientBoostingRegressor().fit(features[seen], y[seen])
        return lambda: model.predict(features[~seen])

    return work


def neighbours(x: np.ndarray, y: np.ndarray, new: np.ndarray, k: int) -> Callable[[], object]:
    """scikit-learn: `KNeighborsRegressor({k})`, fit and predict, with no error estimate."""
    return lambda: KNeighborsRegressor(k, algorithm="brute").fit(x, y).predict(new)


def kernel_ridge(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> Callable[[], object]:
    """scikit-learn: `GridSearchCV(KernelRidge("rbf"))` over 3 widths and 3 penalties on 5 folds,
    then predict."""
    grid = {"gamma": np.array([0.1, 0.3, 1]) / x.var(axis=0).sum(), "alpha": [0.01, 0.1, 1]}
    return lambda: GridSearchCV(KernelRidge(kernel="rbf"), grid).fit(x, y).predict(new)
