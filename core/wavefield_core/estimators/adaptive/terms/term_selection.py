"""Which smooth terms a fit may use: main effects, screened interactions and larger bases."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.stored.covariate_transforms import CovariateTransform
from wavefield_core.estimators.adaptive.stored.grid_functions import GridFunction
from wavefield_core.estimators.adaptive.terms.smooth_terms import (
    MAX_EIGENFUNCTIONS,
    SmoothTerm,
    main_effect,
    marginal_basis,
    tensor_product,
)

# Categories are fitted jointly up to this many levels each, and this many in all.
_JOINT_LEVELS, _ALL_JOINT_LEVELS = 64, 160
# The main effects start with about this many columns between them.
_INITIAL_COLUMNS = 100
# No term is added past this many columns, or this many values in the design.
_MAX_COLUMNS, _MAX_VALUES = 700, 160_000_000
_MAX_INTERACTIONS, _ROWS_PER_INTERACTION = 12, 60
_INTERACTIONS_PER_TRIAL = 7
_MAX_MARGIN_SIZE = 8
_TEST_MARGIN_SIZE = 4
_ROWS_AT_ONCE = 8192


class TermCandidates:
    """`grouping_factors` are the categories with too many levels for the joint system."""

    def __init__(self, transforms: Sequence[CovariateTransform], transformed: Floats) -> None:
        self._transforms, self.transformed = transforms, transformed
        self._n_rows = transformed.shape[1]
        sizes = np.array([len(each.knots) * each.categorical for each in transforms], np.int64)
        order = np.argsort(sizes, kind="stable")
        too_large = (sizes[order] > _JOINT_LEVELS) | (np.cumsum(sizes[order]) > _ALL_JOINT_LEVELS)
        self.grouping_factors: list[int] = sorted(order[too_large].tolist())
        self._joint = [k for k in range(len(transforms)) if k not in self.grouping_factors]
        self._varying = [k for k in self._joint if len(transforms[k].knots) >= 2]
        self._n_pairs = len(self._varying) * (len(self._varying) - 1) // 2
        self.max_columns = min(_MAX_COLUMNS, _MAX_VALUES // self._n_rows)

    def main_effects(self, n_eigenfunctions: int | None = None, first: int = 0) -> list[SmoothTerm]:
        columns = min(_INITIAL_COLUMNS, self._n_rows // 3, self.max_columns // 3)
        default = int(np.clip(columns // max(len(self._transforms), 1), 5, MAX_EIGENFUNCTIONS))
        terms = (
            self._main_effect(k, n_eigenfunctions or default) for k in self._joint if k >= first
        )
        return [term for term in terms if term]

    def enlarged(self, term: SmoothTerm) -> SmoothTerm | None:
        """The same term with a larger basis, if it can have one."""
        larger: SmoothTerm | None
        if len(term.covariates) == 2:
            size = min(term.n_eigenfunctions + 2, _MAX_MARGIN_SIZE)
            larger = self._interaction(term.covariates, size)
        else:
            size = min(2 * term.n_eigenfunctions, MAX_EIGENFUNCTIONS)
            larger = self._main_effect(term.covariates[0], size)
        return larger if larger and term.size < larger.size <= self._n_rows // 3 else None

    def screened_interactions(
        self, scores: Floats, weights: Floats, kept: Sequence[tuple[int, ...]]
    ) -> list[SmoothTerm]:
        """The pairs beside those `kept` that pass a score test, given V⁻¹r and diag(V⁻¹)."""
        most = min(_MAX_INTERACTIONS, self._n_rows // _ROWS_PER_INTERACTION + 1, self._n_pairs)
        room = most - len(kept)
        if room <= 0:
            return []
        statistics, threshold = self._score_statistics(scores, weights), 0.7 * np.log(self._n_pairs)
        ranked = sorted(combinations(range(len(statistics)), 2), key=lambda pair: -statistics[pair])
        pairs = [
            (self._varying[a], self._varying[b]) for a, b in ranked if statistics[a, b] > threshold
        ]
        fresh = [pair for pair in pairs if pair not in kept][: min(room, _INTERACTIONS_PER_TRIAL)]
        size = int(np.clip(self._n_rows**0.25 - 0.5, 3, 6 if len(self._transforms) <= 3 else 4))
        return [self._interaction(pair, size) for pair in fresh]

    def _score_statistics(self, scores: Floats, weights: Floats) -> Floats:
        """For each pair, the largest (χ² − df) / √(2 df) over margins of 1, 2 or 4 functions.

        χ² = Σ_b (b'V⁻¹r)² / b'diag(V⁻¹)b over the products b, as if they were uncorrelated.
        """
        size = _TEST_MARGIN_SIZE
        margins = [self._margin(k, size) for k in self._varying]
        sums, variances = np.zeros((2, len(margins) * size, len(margins) * size))
        for start in range(0, len(scores), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            transformed = self.transformed[:, rows]
            design = np.zeros((len(sums), transformed.shape[1]))
            for own, margin in zip(np.split(design, len(margins)), margins, strict=True):
                margin.write(transformed, own[: margin.values.shape[-1]])
            sums += design * scores[rows] @ design.T
            design **= 2
            variances += design * weights[rows] @ design.T
        present = (variances > 0).reshape(len(margins), size, len(margins), size)
        excess = (sums**2 / np.maximum(variances, 1e-300)).reshape(present.shape) - present
        statistics = [
            excess[:, :k, :, :k].sum(axis=(1, 3))
            / np.sqrt(2 * present[:, :k, :, :k].sum(axis=(1, 3)).clip(1))
            for k in (1, 2, size)
        ]
        return np.asarray(np.max(statistics, axis=0))

    def _main_effect(self, k: int, n_eigenfunctions: int) -> SmoothTerm | None:
        return main_effect(k, self._transforms[k], self.transformed[k], n_eigenfunctions)

    def _margin(self, k: int, size: int) -> GridFunction:
        return marginal_basis(k, self._transforms[k], self.transformed[k], size)

    def _interaction(self, pair: tuple[int, ...], n_eigenfunctions: int) -> SmoothTerm:
        categorical = [self._transforms[k].categorical for k in pair]
        first, second = (
            self._margin(k, _MAX_MARGIN_SIZE if has_levels else n_eigenfunctions)
            for k, has_levels in zip(pair, categorical, strict=True)
        )
        # The more pairs there are to choose from, the less likely each one is.
        exclusion_probability = 1 - min(0.3, 3 / self._n_pairs)
        return tensor_product((first, second), categorical, n_eigenfunctions, exclusion_probability)
