"""The choice of the field's prior and of the variance components, by the REML criterion."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from wavefield_core.estimators.adaptive.covariance.pattern_search import (
    COARSE_STEP,
    FINE_STEP,
    moved,
    pattern_search,
    quadratic_step,
)
from wavefield_core.estimators.adaptive.covariance.reml import RemlCriterion
from wavefield_core.estimators.adaptive.covariance.variance_components import (
    VarianceComponents,
)
from wavefield_core.gmrf.priors import (
    NEGATIVE_CAR,
    PROPER_CAR,
    SCALED_CAR,
    SECOND_ORDER,
)

_START = (-6, -2)
# A long smooth trend under noise, and a short one with little.
_SECOND_ORDER_STARTS = ((-10, 8), (-6, -4))
# On a large graph the second-order prior is tried only where the first leaves a smaller nugget.
_SECOND_ORDER_MAX_NUGGET, _LARGE_GRAPH = 1.0, 5000
# The log likelihood that a field must gain over none.
_FIELD_PENALTY = 1.5
# Where a field is not evident: the grid points tried, and a conditional sd too small to keep.
_WEAK_KAPPA, _WEAK_NUGGETS, _NEGLIGIBLE_SD = -8, range(0, 42, 3), 0.1
# A prior that loses by this much is not tried again.
_DECISIVE_MARGIN = 40.0


class FieldSelection:
    """The successive searches of one fit, which stop comparing priors once one clearly wins."""

    def __init__(self) -> None:
        self._prior_is_settled = self.field_is_evident = False

    def maximise(
        self, criterion: RemlCriterion, start: VarianceComponents, step: int
    ) -> VarianceComponents:
        """A local maximum near `start`, which has a field only if that gains enough."""
        no_field = _without_field(criterion, start, step)
        field = criterion.structure.field
        if field is None:
            return no_field
        if start.prior and (start.prior is SECOND_ORDER or self._prior_is_settled):
            best = pattern_search(criterion, start, step)
        else:
            best = self._best_first_order(criterion, start if start.prior else no_field, step)
        smooth = best.prior is PROPER_CAR or (
            best.prior is SCALED_CAR and criterion.autocorrelation > 0.5
        )
        affordable = best.nugget < _SECOND_ORDER_MAX_NUGGET or field.graph.n_nodes < _LARGE_GRAPH
        if step == FINE_STEP and smooth and affordable and field.second_order:
            other = _best_second_order(criterion, best)
            best = other if criterion(other) > criterion(best) + 2 else best
        best = _refined(criterion, best, step)
        self.field_is_evident = criterion(best) > criterion(no_field) + _FIELD_PENALTY
        if self.field_is_evident:
            return best
        return (
            _unexcluded_field(criterion, no_field) if criterion.structure.logarithmic else no_field
        )

    def refine(
        self, criterion: RemlCriterion, start: VarianceComponents, step: int
    ) -> VarianceComponents:
        """After the working response has moved a little, there is no prior to choose again."""
        if start.prior and not self.field_is_evident:
            return _unexcluded_field(criterion, _without_field(criterion, start, step))
        return _refined(criterion, start, step)

    def _best_first_order(
        self, criterion: RemlCriterion, start: VarianceComponents, step: int
    ) -> VarianceComponents:
        current = start if start.prior else start.with_field(PROPER_CAR, _START)
        # A prior that starts far behind for each row will not catch up.
        handicap = 0.02 * criterion.n_rows
        optima: list[VarianceComponents] = []
        for prior in [PROPER_CAR, SCALED_CAR] if criterion.autocorrelation > 0 else [NEGATIVE_CAR]:
            current = replace(current, prior=prior)
            if not optima or (
                criterion(current) > criterion(optima[0]) - _DECISIVE_MARGIN - handicap
            ):
                own_step = step if current == start else COARSE_STEP
                current = pattern_search(criterion, current, own_step)
            optima.append(current)
        best = max(optima, key=criterion)
        self._prior_is_settled = criterion(best) > min(map(criterion, optima)) + _DECISIVE_MARGIN
        return best


def _without_field(
    criterion: RemlCriterion, start: VarianceComponents, step: int
) -> VarianceComponents:
    """The best independent effects and overdispersion, with no field."""
    coarse = pattern_search(criterion, start.with_field(None, _START), COARSE_STEP)
    return _refined(criterion, coarse, step)


def _unexcluded_field(criterion: RemlCriterion, no_field: VarianceComponents) -> VarianceComponents:
    """A field at the posterior mean of its size, unless that is negligible.

    Rare events can neither show a field nor rule one out. With none, the bands would claim that
    every node has the same rate.
    """
    candidates = [
        no_field.with_field(PROPER_CAR, (_WEAK_KAPPA, nugget)) for nugget in _WEAK_NUGGETS
    ]
    sds = np.sqrt([criterion.value(each).dispersion / each.nugget for each in candidates])
    log_weights = np.array([criterion(each) for each in candidates]) + np.log(sds)
    mean = np.average(sds, weights=np.exp(log_weights - log_weights.max()))
    return no_field if mean < _NEGLIGIBLE_SD else candidates[np.abs(sds - mean).argmin()]


def intercept_variance_ratio(criterion: RemlCriterion, chosen: VarianceComponents) -> float:
    """How many times the intercept's variance grows once the field's range is taken as uncertain.

    The intercept rests on the longest range, which the data say least about. So its variance
    plus its squared shift is averaged over up to seven values of κ, weighted by exp(criterion).
    """
    centre = chosen if chosen.prior else chosen.with_field(SCALED_CAR, (-2, 6))
    # The likelihood falls away from the centre, so stop where it has become negligible.
    candidates = [centre]
    for shifts in ((-2, -4, -6, -8), (2, 4)):
        side = (moved(criterion, centre, (shift, -shift // 4, 0, 0), 1) for shift in shifts)
        candidates += takewhile(lambda each: criterion(each) > criterion(centre) - 10, side)
    candidates = list(dict.fromkeys(candidates))
    values, at_chosen = [criterion.value(each) for each in candidates], criterion.value(chosen)
    log_weights = np.array([criterion(each) for each in candidates])
    mean_squares = [v.intercept_variance + (v.intercept - at_chosen.intercept) ** 2 for v in values]
    average = float(np.average(mean_squares, weights=np.exp(log_weights - log_weights.max())))
    return max(average / at_chosen.intercept_variance, 1)


def _refined(criterion: RemlCriterion, best: VarianceComponents, step: int) -> VarianceComponents:
    """A local maximum that keeps the field's prior."""
    if best.has_node_effects and not criterion.structure.logarithmic:
        exponents = (0.0, 0.5, 1.0) if criterion.scale.std() > 0.05 else (1.0,)
        other = max((replace(best, scale_exponent=each) for each in exponents), key=criterion)
        best = other if criterion(other) > criterion(best) + 2 else best
    return quadratic_step(criterion, pattern_search(criterion, best, step), step)


def _best_second_order(
    criterion: RemlCriterion, first_order: VarianceComponents
) -> VarianceComponents:
    starts = [first_order.with_field(SECOND_ORDER, point) for point in _SECOND_ORDER_STARTS]
    criterion.prefetch(starts)
    coarse = pattern_search(criterion, max(starts, key=criterion), COARSE_STEP)
    return pattern_search(criterion, quadratic_step(criterion, coarse, COARSE_STEP), FINE_STEP)
