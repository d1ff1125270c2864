"""What the values of a response give away about what it measures."""

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.data import Sample

_MIN_RATIOS = 8
# The mean of cos 2πk over supposed counts k: 1 if they are whole, and near 0 if they are not.
_WHOLENESS = 0.7


def is_whole(values: Floats) -> bool:
    """Every float is whole beyond some size, which says nothing about what it measures."""
    return bool(np.all((values == np.rint(values)) & (values < 2**50)))


def denominators(sample: Sample) -> Floats | None:
    """What the responses must be multiplied by to give counts, if they are ratios of counts.

    That is so where the weights are their denominators. They may be rounded, and per any power of
    ten: deaths for each 1,000 births, weighted by births, have the denominators births / 1,000.
    """
    if sample.weights is None or sample.sizes:
        return None
    y, weights = (
        each[sample.response.present] for each in (sample.response.values, sample.weights)
    )
    positive = y > 0
    if np.count_nonzero(positive) < _MIN_RATIOS or not 1e-100 < y.max() < 1e100:
        return None
    # Weights in other units show in the least product, which is that of a count of 1, 2 or 3.
    least = np.min(y[positive] * weights[positive]) / np.arange(1, 4)
    for per in (*10.0 ** np.arange(6, -1, -1), *least):
        counts = y[positive] * (weights[positive] / per)
        plausible = counts.min() > 0.5 and counts.max() < 1e9 and np.ptp(counts) > 1
        trivial = is_whole(y) and np.allclose(weights / per, np.rint(weights / per))
        if (
            plausible
            and not trivial
            and np.cos(2 * np.pi * counts).mean() > max(_WHOLENESS, 2.6 / len(counts) ** 0.5)
        ):
            return np.asarray(weights / per)
    return None
