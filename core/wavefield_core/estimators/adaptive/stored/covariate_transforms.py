"""Each covariate's monotone transform to [0, 1], on which every term of the model is defined."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Flags, Floats, Indices
from wavefield_core.compiled import kernel
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Variable


@dataclass(frozen=True, eq=False)
class CovariateTransform:
    """A rising, piecewise linear map from `knots` to `transformed_knots`, constant beyond them.

    For a category the knots are the codes that the fit saw, and `levels` names every code. Any
    other code is transformed to NaN, as a missing number is. `complete` says that the fit met no
    missing number.
    """

    name: str
    knots: Floats
    transformed_knots: Floats
    levels: tuple[str, ...] | None = None
    complete: bool = True

    @property
    def categorical(self) -> bool:
        return self.levels is not None

    def check(self) -> None:
        if self.knots.ndim != 1 or self.knots.shape != self.transformed_knots.shape:
            raise InvalidInput(f"The axis of {self.name!r} is damaged; export the model again.")


class PackedTransforms:
    """Several covariates' transforms, packed for one compiled pass."""

    def __init__(self, transforms: Sequence[CovariateTransform]) -> None:
        self._packed = (
            np.concatenate([[], *(each.knots for each in transforms)], dtype=np.float64),
            np.concatenate(
                [[], *(each.transformed_knots for each in transforms)], dtype=np.float64
            ),
            np.cumsum([0, *(len(each.knots) for each in transforms)]),
            np.array([each.categorical for each in transforms], np.bool_),
            np.array([each.complete for each in transforms], np.bool_),
        )

    def __call__(self, values: Floats) -> tuple[Floats, Flags, Flags]:
        """Transform (n_covariates, n_rows) numbers or codes, in place.

        Also returns whether each row has a number that the fit did not span (beyond its range, or
        missing where none was), and whether it has an unseen category.
        """
        outside, unseen = np.zeros((2, values.shape[1]), np.bool_)
        _transform(values, *self._packed, outside, unseen)
        return values, outside, unseen


def stacked(covariates: Sequence[Variable], n_rows: int) -> Floats:
    """A fresh (n_covariates, n_rows) array of the covariates' values."""
    values = np.array([covariate.values for covariate in covariates], np.float64)
    return values.reshape(len(covariates), n_rows)


@kernel("(f8[:, ::1], f8[::1], f8[::1], i8[::1], b1[::1], b1[::1], b1[::1], b1[::1])")
def _transform(
    values: Floats,
    knots: Floats,
    transformed_knots: Floats,
    offsets: Indices,
    categorical: Flags,
    complete: Flags,
    outside: Flags,
    unseen: Flags,
) -> None:
    """Replace each value by its transform."""
    found = np.empty(256, np.uint32)
    for covariate in range(len(values)):
        first, last = offsets[covariate], offsets[covariate + 1] - 1
        if last < first:
            values[covariate] = np.nan
            continue
        for start in range(0, values.shape[1], len(found)):
            run = values[covariate, start : start + len(found)]
            # A run of rows is bisected in step, so that no comparison waits for another.
            found[: len(run)] = first
            span = last + 1 - first
            while span > 1:
                half = np.uint32(span // 2)
                for i in range(len(run)):
                    found[i] += half * np.uint32(knots[found[i] + half] <= run[i])
                span -= span // 2
            for i in range(len(run)):
                value, below = run[i], found[i]
                if np.isnan(value):
                    outside[start + i] |= complete[covariate]
                    continue
                transformed, above = transformed_knots[below], below + np.uint32(1)
                if categorical[covariate]:
                    if value != knots[below]:
                        transformed = np.nan
                        unseen[start + i] = True
                elif knots[first] <= value < knots[last]:
                    share = (value - knots[below]) / (knots[above] - knots[below])
                    transformed += share * (transformed_knots[above] - transformed)
                elif value != knots[last]:
                    outside[start + i] = True
                run[i] = transformed
