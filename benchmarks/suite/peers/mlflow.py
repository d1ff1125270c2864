"""Saves the model that MLflow's server is given."""

from collections.abc import Callable

import mlflow.sklearn
import numpy as np
from sklearn.linear_model import LinearRegression


def save_linear_model(x: np.ndarray, y: np.ndarray, path: str) -> Callable[[], int]:
    """With no signature, so that the server checks no schema."""

    def work() -> int:
        mlflow.sklearn.save_model(LinearRegression().fit(x, y), path, pip_requirements=[])
        return 0

    return work
