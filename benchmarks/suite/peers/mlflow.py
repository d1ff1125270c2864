"""Saves the model that MLflow's server is given."""

from collections.abc import Callable

import mlflow.sklearn
import numpy as np
import pandas as pd
from mlflow.models import infer_signature
from sklearn.linear_model import LinearRegression


def save_linear_model(
    x: np.ndarray, y: np.ndarray, path: str, names: list[str] | None
) -> Callable[[], int]:
    """With `names`, the model has a signature, by which the server checks each request."""

    def work() -> int:
        table = pd.DataFrame(x, columns=names) if names else x
        signature = infer_signature(table, y) if names else None
        model = LinearRegression().fit(table, y)
        mlflow.sklearn.save_model(model, path, signature=signature, pip_requirements=[])
        return 0

    return work
