"""A pattern search on the REML criterion, over an integer grid so that rounding cannot steer it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.reml import RemlCriterion
from wavefield_core.estimators.adaptive.covariance.variance_components import (
    NUGGET,
    VarianceComponents,
)

_FIELD_DIRECTIONS = ((-1, 1), (-1, 0), (0, 1), (0, -1), (1, 0), (1, -1))

# The sizes of step, in grid points.
COARSE_STEP, FINE_STEP = 4, 2


def moved(
    criterion: RemlCriterion, start: VarianceComponents, direction: Sequence[int], step: int
) -> VarianceComponents:
    point = (
        min(max(value + step * along, low), high)
        for value, along, (low, high) in zip(
            start.grid_point, direction, criterion.structure.grid_bounds, strict=True
        )
    )
    return replace(start, grid_point=tuple(point))


def pattern_search(
    criterion: RemlCriterion, best: VarianceComponents, step: int
) -> VarianceComponents:
    """Keep to a direction while it gains, and stop when none of them does."""
    directions, failures = _directions(criterion, best), 0
    while failures < len(directions):
        untried = [
            moved(criterion, best, each, step) for each in directions[: len(directions) - failures]
        ]
        criterion.prefetch(untried)
        if criterion(untried[0]) > criterion(best) + _tolerance(criterion):
            best, failures = untried[0], 0
        else:
            directions, failures = [*directions[1:], directions[0]], failures + 1
    return best


def quadratic_step(
    criterion: RemlCriterion, best: VarianceComponents, step: int
) -> VarianceComponents:
    """Try the maximum of the quadratic fitted to a search's result and the points around it."""
    directions = _directions(criterion, best)
    if not directions:
        return best
    evaluated = [best, *(moved(criterion, best, direction, step) for direction in directions)]
    reaches = step * np.abs(directions).max(axis=0)
    shifts = np.array(list(product(*(range(-reach, reach + 1) for reach in reaches))))
    shifts = (
        np.clip(shifts + best.grid_point, *np.transpose(criterion.structure.grid_bounds))
        - best.grid_point
    )
    seen = np.subtract([each.grid_point for each in evaluated], best.grid_point)
    gains = [criterion(each) - criterion(best) for each in evaluated]
    predicted = _monomials(shifts) @ np.linalg.lstsq(_monomials(seen), gains)[0]
    # Rounded, so that ties on a flat side cannot fall by the last digits.
    top = moved(criterion, best, shifts[predicted.round(3).argmax()].tolist(), 1)
    tolerance = _tolerance(criterion)
    return (
        top
        if predicted.max() > tolerance and criterion(top) > criterion(best) + tolerance
        else best
    )


def _monomials(shifts: Floats) -> Floats:
    factors = [np.ones(len(shifts)), *shifts.T]
    return np.column_stack([a * b for a, b in combinations_with_replacement(factors, 2)])


def _directions(criterion: RemlCriterion, start: VarianceComponents) -> list[list[int]]:
    directions = [[*each, 0, 0] for each in _FIELD_DIRECTIONS] if start.prior else []
    for axis, sign in product(criterion.structure.free_axes, (1, -1)):
        alone = [2 * sign * (k == axis) for k in range(len(start.grid_point))]
        # The field and the independent effects trade variance along a ridge.
        traded = [sign if k == NUGGET else along for k, along in enumerate(alone)]
        directions += [alone, traded] if start.prior else [alone]
    return directions


def _tolerance(criterion: RemlCriterion) -> float:
    """A gain that is slight for each row is not worth further factorisations."""
    return 0.05 + 2e-5 * criterion.n_rows
