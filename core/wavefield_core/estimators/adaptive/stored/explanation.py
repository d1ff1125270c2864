"""The parts of a prediction, as columns that add up to its linear predictor."""

from collections.abc import Mapping, Sequence

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.stored.predictive_laws import expected_mean
from wavefield_core.estimators.predictor import Columns
from wavefield_core.families import Family

TREES_NAME = "higher interactions"
_OWN_PARTS = ("baseline", "offset", "graph", TREES_NAME)


def log_exposure(sizes: Floats) -> Floats:
    """NaN where there is no exposure."""
    return np.log(np.where(sizes > 0, sizes, np.nan))


def part_columns(
    family: Family,
    link: Mapping[str, Floats],
    terms: Sequence[tuple[str, Floats]],
    of_trees: Floats | None,
    sizes: Floats | None,
) -> Columns:
    """They add up to the link of the prediction, or for a binomial one to that of the rate.

    Averaging over the uncertain effect of a node moves that, and counts as the graph's part.
    """
    parts, eta = {"baseline": link["baseline"]}, link["prediction"]
    if sizes is not None and family.link == "log":
        parts["offset"] = log_exposure(sizes)
    for name, values in terms:
        while name in parts or name in _OWN_PARTS:
            name += " (covariate)"
        parts[name] = values
    if of_trees is not None:
        parts[TREES_NAME] = of_trees
    averaged = family.linear_predictor(expected_mean(family, eta, link["node_variance"]))
    parts["graph"] = link["node_part"] + (averaged - eta)
    return {f"part:{name}": values for name, values in parts.items()}
