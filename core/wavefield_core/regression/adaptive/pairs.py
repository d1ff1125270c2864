"""The search for interactions: a score test of every pair of covariates at once."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.regression.adaptive.axes import Axis
from wavefield_core.regression.adaptive.terms import Term, factor, is_crowd, pair_term

_PROBES = 4
_LEVELS_A_SIDE = 8
_ROWS_A_PAIR = 60
_MAX_PAIRS = 12
_PAIR_VALUES = 110_000_000
_ROWS_AT_ONCE = 8192


class Pairs:
    """`max_columns` bounds the size of all the interactions that are in use at one time."""

    def __init__(self, axes: Sequence[Axis], places: Floats) -> None:
        self._axes, self._places = axes, places
        self._eligible = [k for k, a in enumerate(axes) if len(a.knots) >= 2 and not is_crowd(a)]
        n_rows = places.shape[1]
        self._modes = int(np.clip(n_rows**0.25 - 0.5, 3, 6 if len(axes) <= 3 else 4))
        affordable = max(_PAIR_VALUES // (n_rows * self._modes**2), 3)
        n_pairs = len(self._eligible) * (len(self._eligible) - 1) // 2
        self._most = min(_MAX_PAIRS, n_rows // _ROWS_A_PAIR + 1, affordable, n_pairs)
        self.max_columns = self._most * max(map(self._side, range(len(axes)))) ** 2

    def _side(self, index: int) -> int:
        return _LEVELS_A_SIDE if self._axes[index].categorical else self._modes

    def promising(
        self, scores: Floats, weights: Floats, kept: Sequence[tuple[int, ...]]
    ) -> list[Term]:
        """Pairs beside those `kept` that deserve a trial, given weighted residuals and weights."""
        if len(kept) >= self._most:
            return []
        merits, count = self._merits(scores, weights), len(self._eligible)
        bar = 0.7 * np.log(count * (count - 1) / 2)
        ranked = sorted(combinations(range(count), 2), key=lambda pair: -merits[pair])
        pairs = [(self._eligible[a], self._eligible[b]) for a, b in ranked if merits[a, b] > bar]
        fresh = [pair for pair in pairs if pair not in kept]
        return [self._term(*pair) for pair in fresh[: self._most - len(kept)]]

    def _merits(self, scores: Floats, weights: Floats) -> Floats:
        """For each pair, the largest standardised χ² over products of 1, 2 or 4 probes a side."""
        tables = [factor(k, self._axes[k], self._places[k], _PROBES) for k in self._eligible]
        sums, spreads = np.zeros((2, len(tables) * _PROBES, len(tables) * _PROBES))
        for start in range(0, len(scores), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            places = self._places[:, rows]
            probes = np.zeros((len(sums), places.shape[1]))
            for own, table in zip(np.split(probes, len(tables)), tables, strict=True):
                table.write(places, own[: table.values.shape[-1]])
            sums += probes * scores[rows] @ probes.T
            probes **= 2
            spreads += probes * weights[rows] @ probes.T
        present = (spreads > 0).reshape(len(tables), _PROBES, len(tables), _PROBES)
        excess = (sums**2 / np.maximum(spreads, 1e-300)).reshape(present.shape) - present
        merits = [
            excess[:, :k, :, :k].sum(axis=(1, 3))
            / np.sqrt(2 * present[:, :k, :, :k].sum(axis=(1, 3)).clip(1))
            for k in (1, 2, _PROBES)
        ]
        return np.asarray(np.max(merits, axis=0))

    def _term(self, *pair: int) -> Term:
        one, other = (factor(k, self._axes[k], self._places[k], self._side(k)) for k in pair)
        return pair_term((one, other), [self._axes[k].categorical for k in pair])
