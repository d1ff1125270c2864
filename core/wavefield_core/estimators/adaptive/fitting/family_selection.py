"""The family of a response, where the request leaves it open."""

import numpy as np
from scipy import special

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.fitting.node_structure import has_nodes
from wavefield_core.estimators.adaptive.fitting.pilot_fits import (
    HeldOutPilot,
    log_score_gains,
    pilot_sample,
)
from wavefield_core.estimators.adaptive.fitting.response_kinds import denominators, is_whole
from wavefield_core.estimators.data import Sample
from wavefield_core.families import FamilyName

_MIN_ROWS = 10
# Over a narrower range of the response than this factor, a log link is all but a line.
_MIN_RATIO = 1.5
# Whole numbers are counts if they are small, or vary little more than Poisson counts would.
_SMALL_COUNT, _POISSON_LIKE = 30, 10.0
# In standard errors, and in log score for each row.
_CLEARLY, _SMALL_GAIN, _LARGE_GAIN = 2.0, 0.04, 0.1
# A Gaussian fit is in doubt if the 95% intervals of this share of the rows reach below zero. For
# amounts it must also expect this many negative responses, where there are none.
_AFFECTED_ROWS, _EXPECTED_NEGATIVES = 0.003, 4.0
_MANY_ZEROS = 0.05
# A Gaussian fit may lose no more of the total than this by discounting a long tail.
_LOST_SHARE = 0.03


def choose_family(sample: Sample, seed: int) -> FamilyName:
    if sample.family != "auto":
        return sample.family
    y = sample.response.values[sample.response.present]
    if sample.trials:
        return "binomial"
    if sample.exposure:
        return _count_family(sample) if _may_be_counts(y) else _amount_family(y)
    if is_whole(y) and (y.min(), y.max()) == (0, 1):
        return "binomial"
    low, high = np.quantile(y, [0.05, 0.95], method="nearest")
    if y.min() < 0 or len(y) < _MIN_ROWS or not y.any() or high / _MIN_RATIO < low:
        return "gaussian"
    pilot = pilot_sample(sample, seed)
    gaussian = HeldOutPilot.of(pilot, "gaussian", seed)
    rival = _rival_family(sample, y, gaussian)
    if rival in ("gamma", "tweedie") and 0.8 < y.max() <= 1 and high > 0.6:
        # Shares that come near 1 would pass it under a log link.
        return "gaussian"
    wins = _beats_gaussian(HeldOutPilot.of(pilot, rival, seed), gaussian, len(y))
    return rival if wins else "gaussian"


def _may_be_counts(y: Floats) -> bool:
    """Counts do not come in round numbers, nor leap from zero to large ones."""
    positive = y[y > 0]
    if not is_whole(y) or len(positive) < _MIN_ROWS:
        return is_whole(y)
    leaps = np.mean(y == 0) > _MANY_ZEROS / 2 and np.quantile(positive, 0.1) > _SMALL_COUNT
    return not leaps and not is_whole(positive / 10)


def _count_family(sample: Sample) -> FamilyName:
    """Where a row is a node, spread beyond Poisson's belongs to the node's rate."""
    nodes = sample.row_nodes[sample.response.present]
    return "poisson" if has_nodes(sample) and np.bincount(nodes).max() == 1 else "negative_binomial"


def _amount_family(y: Floats) -> FamilyName:
    return "gamma" if y.min() > 0 else "tweedie"


def _rival_family(sample: Sample, y: Floats, gaussian: HeldOutPilot) -> FamilyName:
    if (found := denominators(sample)) is not None:
        return "binomial" if y.max() <= 1 and is_whole(found) else _count_family(sample)
    if _may_be_counts(y):
        typical = np.median(y[y > 0])
        if typical <= _SMALL_COUNT or np.median(gaussian.sds) ** 2 < _POISSON_LIKE * typical:
            return _count_family(sample)
    return _amount_family(y)


def _beats_gaussian(rival: HeldOutPilot, gaussian: HeldOutPilot, n_rows: int) -> bool:
    """By the held-out log score, with an eye on the squared error of the means."""
    fit, y, precisions = rival.fit, rival.responses, gaussian.fit.observations.precisions
    tame = fit.observations.wildness(rival.eta, rival.variances) <= 0
    discounted = 1 - gaussian.fit.model.covariance.kept_weights
    if (discounted * (y - gaussian.means))[tame].sum() > _LOST_SHARE * y[tame].sum():
        return True
    gains = log_score_gains(rival, gaussian)
    errors = (np.array([rival.means, gaussian.means]) - y) / gaussian.fit.observations.scale
    gain, gain_z = gains.mean(), _z_score(gains)
    loss_z = _z_score(((errors[0] ** 2 - errors[1] ** 2) * precisions)[tame])
    # An interval is for a row of unknown weight.
    sds = gaussian.sds * np.sqrt(np.maximum(precisions * np.mean(1 / precisions), 1.0))
    affected = np.mean(gaussian.means < 1.96 * sds) > _AFFECTED_ROWS
    negatives = n_rows * special.ndtr(-gaussian.means / gaussian.sds).mean()
    if not (affected and (fit.family.discrete or negatives > _EXPECTED_NEGATIVES)):
        needed = _SMALL_GAIN if loss_z < -_CLEARLY else _LARGE_GAIN
        return bool(gain_z > _CLEARLY > loss_z and gain > needed)
    # From here the burden of proof is on the Gaussian fit.
    if not fit.family.discrete and np.mean(y == 0) > _MANY_ZEROS:
        # No Gaussian law has exact zeros, so only the means are left to compare.
        return bool(loss_z < _CLEARLY or gain > 0)
    # Intervals are calibrated, so a gamma law that only misses the noise's shape can be excused.
    excused = _SMALL_GAIN if fit.family.discrete or loss_z > _CLEARLY else _LARGE_GAIN
    return bool(gain_z > -_CLEARLY or gain > -excused)


def _z_score(differences: Floats) -> float:
    return float(differences.sum() / (differences.std() * len(differences) ** 0.5 + 1e-300))
