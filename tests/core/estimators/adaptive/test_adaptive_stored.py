"""A stored adaptive model holds all that gives it meaning, and freezing changes nothing."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from harness.adaptive import draw, fit, numbers, planar
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.adaptive.fitting import adaptive_fit
from wavefield_core.estimators.adaptive.fitting.freezing import freeze
from wavefield_core.estimators.data import Query

N = 1600


@pytest.fixture(scope="module")
def model():
    """A fit with trees, a field and a variance that changes with x."""
    x, noise = draw(N, 3, strength=0.95)
    y = x[:, 0] + 3 * np.all(x > 0.5, axis=1) + (0.1 + 0.4 * x[:, 0]) * noise
    return fit(x, y, planar(N)).model


def with_value(stored, path, value):
    name, _, rest = path.partition(".")
    return replace(
        stored, **{name: with_value(getattr(stored, name), rest, value) if rest else value}
    )


def predictions(model):
    """At old and new nodes, with covariates that are in range, far outside it, or missing."""
    x = draw(200, 3, seed=1)[0]
    x[::7, 0], x[::5, 1] = 3.0, np.nan
    nodes = np.where(np.arange(200) < 100, np.arange(200), -1)
    return model.predict(Query(numbers(x), nodes, planar(N).adjacency[:200]), 0.9).columns


# Each constant, a column that it governs, another valid value, and values that make no sense.
CONSTANTS = [
    ("log_variance.limit", "noise_sd", 0.1, [-1.0, 1e4, np.nan]),
    ("trends.reach", "mean", 0.5, [0.0, np.inf, np.nan]),
    ("trends.slopes", "mean", np.ones((3, 2)), [np.ones(3), np.full((3, 2), np.nan)]),
    ("trends.max_distance", "std_error", 1.5, [-1.0, np.inf, np.nan]),
    ("field.centring_variance", "std_error", 0.5, [-1.0, np.inf, np.nan]),
    ("field.node_variance", "upper", 0.5, [-1.0, np.inf, np.nan]),
    (
        "quantiles.normal",
        "upper",
        np.linspace(0, 8, 11),
        [np.arange(10.0), np.zeros(11), np.full(11, np.nan), np.arange(11.0)[None]],
    ),
    ("quantiles.far_variance_share", "upper", 5.0, [0.0, np.inf, np.nan]),
    ("trees.binning.n_bins", "mean", 32, [1, 257]),
    ("trees.binning.imputed", "mean", 0.9, [-0.1, 1.1, np.nan]),
    ("field.new_node.error_correlation", "upper", 0.0, [-0.1, 1.1, np.nan]),
    ("field.new_node.max_variance_ratio", "upper", 0.01, [0.0, np.inf, np.nan]),
]


@pytest.mark.parametrize(
    ("path", "column", "other", "nonsense"), CONSTANTS, ids=[each[0] for each in CONSTANTS]
)
def test_a_stored_constant_is_used_and_checked(model, path, column, other, nonsense):
    # Near and far quantiles that differ let the passage from the one to the other show.
    model = with_value(model, "quantiles.far", 2 * model.quantiles.near)
    changed = with_value(model, path, other)
    changed.check()
    assert not np.allclose(predictions(changed)[column], predictions(model)[column])
    for value in nonsense:
        with pytest.raises(InvalidInput, match="damaged"):
            with_value(model, path, value).check()


def test_freezing_again_gives_the_same_model(monkeypatch):
    frozen = []

    def freeze_twice(*arguments):
        frozen.extend(pickle.dumps(freeze(*arguments)) for _ in range(2))
        return freeze(*arguments)

    monkeypatch.setattr(adaptive_fit, "freeze", freeze_twice)
    x, noise = draw(600, strength=0.98)
    lagged = planar(600).adjacency @ x[:, 0] / planar(600).degrees
    fitted = fit(x, x[:, 0] + 3 * lagged + 0.3 * noise, planar(600))
    assert fitted.model.context and fitted.details["dependence"]["form"] != "none"
    assert frozen[0] == frozen[1]


def test_the_stored_model_imports_nothing_that_fits():
    package = "wavefield_core.estimators.adaptive."
    script = f"import sys, {package}stored.adaptive_model; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[3] for name in loaded if name.startswith(package)} == {"stored"}
