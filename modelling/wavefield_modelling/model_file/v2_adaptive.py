"""The predictor of an `adaptive` model, from version 2 of the file to version 3.

Version 2 was Gaussian, with one row a node and symmetric intervals, and held its terms level
beyond the data. It kept no residuals.
"""

from typing import Any

import numpy as np

Fields = dict[str, Any]

_NO_FIELD = {
    "values": np.empty((0, 4), np.float32),
    "observed": np.empty(0, np.bool_),
    "has_observed_neighbour": np.empty(0, np.bool_),
    "new_node": {
        "base_precision": 1.0,
        "edge_precision": 0.0,
        "coupling": 0.0,
        "error_correlation": 0.0,
        "max_variance_ratio": 1.0,
    },
    "marginal_variance": 0.0,
    "scale_exponent": 0.0,
    "max_loading": 1.0,
}


def upgrade_adaptive(old: Fields) -> Fields:
    beyond, quantiles = old["extrapolation"], old["quantiles"]
    ends = (len(old["transforms"]), 2)
    return {name: value for name, value in old.items() if name != "extrapolation"} | {
        "family": {"name": "gaussian", "size": 1.0, "power": 1.5},
        "overdispersion": 0.0,
        "exposure_term": False,
        "context": [],
        "field": _field(old["field"] or _NO_FIELD),
        "trends": {
            "slopes": np.zeros(ends),
            "variances": np.full(ends, beyond["factor"] * beyond["signal_variance"]),
            "reach": 1.0,
            "max_distance": beyond["max_distance"],
        },
        "quantiles": quantiles
        | {side: np.array([quantiles[side]] * 2) for side in ("near", "far")},
    }


def _field(old: Fields) -> Fields:
    mean, variance, level, _ = old["values"].T
    summary = [mean + level, np.sqrt(variance), np.full(len(mean), np.nan)]
    return {name: value for name, value in old.items() if name != "observed"} | {
        "n_rows": old["observed"].astype(np.int32),
        "summary": np.column_stack(summary).astype(np.float32),
        "kriged_loadings": np.empty((len(mean), 0), np.float32),
        "field_values": None,
        "node_variance": 0.0,
        "centring_variance": 0.0,
    }
