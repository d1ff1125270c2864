"""The search for interactions: a score test of every pair of covariates at once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.regression.adaptive.axes import Axis
from wavefield_core.regression.adaptive.terms import MAX_JOINT_LEVELS, Term, factor, pair_term

_PROBES = 4
_ROWS_A_PAIR = 60
_MAX_PAIRS = 12
_PAIR_VALUES = 110_000_000


class Pairs:
    def __init__(self, axes: Sequence[Axis], places: Floats) -> None:
        self._axes, self._places = axes, places
        self._eligible = [
            k
            for k, axis in enumerate(axes)
            if len(axis.knots) >= 2
            and not (axis.categorical and len(axis.knots) > MAX_JOINT_LEVELS)
        ]
        n_rows = places.shape[1]
        self._side = int(np.clip(n_rows**0.25 - 0.5, 3, 6 if len(axes) <= 3 else 4))
        self._most = min(
            _MAX_PAIRS, n_rows // _ROWS_A_PAIR + 1, max(_PAIR_VALUES // (n_rows * self._side**2), 3)
        )

    def _probes(self, rows: slice) -> Floats:
        places = np.ascontiguousarray(self._places[:, rows])
        probes = np.zeros((places.shape[1], len(self._eligible), _PROBES))
        for position, table in enumerate(self._probe_tables):
            probes[:, position, : table.values.shape[-1]] = table.at(places)
        return probes.reshape(len(probes), -1)

    @cached_property
    def _probe_tables(self):
        return [factor(k, self._axes[k], self._places[k], _PROBES) for k in self._eligible]

    def promising(self, scores: Floats, weights: Floats, kept: Sequence[Term]) -> list[Term]:
        """New pairs that deserve a trial, given weighted residuals and their weights."""
        count = len(self._eligible)
        if count < 2:
            return []
        sums, spreads = np.zeros((2, count * _PROBES, count * _PROBES))
        for start in range(0, len(scores), 16384):
            rows = slice(start, start + 16384)
            probes = self._probes(rows)
            sums += probes.T * scores[rows] @ probes
            spreads += probes.T**2 * weights[rows] @ probes**2
        shape = (count, _PROBES, count, _PROBES)
        squares = (sums**2 / np.maximum(spreads, 1e-300)).reshape(shape)
        present = (spreads > 0).reshape(shape)
        merits = np.max(
            [
                (squares - present)[:, :k, :, :k].sum(axis=(1, 3))
                / np.sqrt(2 * present[:, :k, :, :k].sum(axis=(1, 3)).clip(1))
                for k in (1, 2, _PROBES)
            ],
            axis=0,
        )
        taken = {term.basis.axes for term in kept}
        bar = np.log(count * (count - 1) / 2) * 0.7
        ranked = sorted(combinations(range(count), 2), key=lambda pair: -merits[pair])
        pairs = [(self._eligible[a], self._eligible[b]) for a, b in ranked if merits[a, b] > bar]
        return [
            self._term(*pair)
            for pair in [p for p in pairs if p not in taken][: self._most - len(kept)]
        ]

    def _term(self, first: int, second: int) -> Term:
        one, other = (
            factor(
                k, self._axes[k], self._places[k], 8 if self._axes[k].categorical else self._side
            )
            for k in (first, second)
        )
        return pair_term(
            (one, other), (self._axes[first].categorical, self._axes[second].categorical)
        )
