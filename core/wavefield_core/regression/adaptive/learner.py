"""The fit's rounds: smooth terms, interactions, detail and the errors' law, each given the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.regression.adaptive.axes import Axis
from wavefield_core.regression.adaptive.crowds import Crowd
from wavefield_core.regression.adaptive.dependence import Network
from wavefield_core.regression.adaptive.detail import Detail, roughness
from wavefield_core.regression.adaptive.errors import Errors, inflation
from wavefield_core.regression.adaptive.pairs import Pairs
from wavefield_core.regression.adaptive.scale import Scale
from wavefield_core.regression.adaptive.smooth import Smooth
from wavefield_core.regression.adaptive.terms import MAX_JOINT_LEVELS, MAX_MODES, main_term

# The joint design holds at most this many values, and this many columns for main effects.
_DESIGN_VALUES = 120_000_000
_MAIN_COLUMNS = 360
_FEWEST_FOR_DETAIL = 60
_MAX_ROUGH_PAIRS = 2


class Learner:
    """The state of a fit to a standardised response, on the rows that have one."""

    def __init__(
        self,
        axes: Sequence[Axis],
        places: Floats,
        response: Floats,
        variances: Floats,
        network: Network | None,
        rng: np.random.Generator,
    ) -> None:
        self.axes, self.places, self.response, self.rng = axes, places, response, rng
        self.row_variances = variances
        n_rows = len(response)
        columns = min(_MAIN_COLUMNS, n_rows // 3, _DESIGN_VALUES // n_rows)
        n_modes = int(np.clip(columns // len(axes), 5, MAX_MODES))
        terms = (main_term(k, axis, places[k], n_modes) for k, axis in enumerate(axes))
        self.mains = [term for term in terms if term]
        self.smooth = Smooth(self.mains, places)
        self.pairs = Pairs(axes, places)
        self.scale = Scale(axes, places)
        self.details: dict[tuple[int, ...], Detail] = {}
        self.crowds = [
            Crowd(k, axis, places[k])
            for k, axis in enumerate(axes)
            if axis.categorical and len(axis.knots) > MAX_JOINT_LEVELS
        ]
        # Where most responses are one value, or there are few, the rare ones are the signal.
        counts = np.unique(response, return_counts=True)[1]
        self.robust = len(counts) > 10 and counts.max() < 0.5 * n_rows
        self.tree_freedom = 0.0
        self.residuals = response.copy()
        self.smooth_part = np.zeros(n_rows)
        scores = response / np.sqrt(variances)
        surplus = variances * (self._inflation(scores, scores) - 1)
        self.errors = Errors(np.ones(n_rows), variances, surplus, network)
        self.errors.fit_unit(response, 1)

    @property
    def freedom(self) -> float:
        apart = [part.freedom for part in (*self.details.values(), *self.crowds)]
        return float(self.smooth.posterior.freedom.sum() + sum(apart) + self.tree_freedom)

    def _inflation(self, scores: Floats, yardstick: Floats) -> Floats:
        return inflation(scores, yardstick) if self.robust else np.ones(len(scores))

    def fit_smooth(self, sweeps: int) -> None:
        target = self.residuals + self.smooth_part
        self.smooth_part = self.smooth.fit(target, sweeps)
        self.residuals = target - self.smooth_part

    def reweigh(self, sweeps: int = 1) -> None:
        self.smooth.weigh(self.errors.precision)
        self.fit_smooth(sweeps)

    def choose_pairs(self) -> None:
        """Try the most promising interactions beside those in use, and keep the active ones."""
        foreseen, variances = self.errors.leave_one_out(self.residuals)
        variances = variances + self.errors.surplus * self.errors.unit * self.errors.scale**2
        kept = self.smooth.terms[len(self.mains) :]
        trials = self.pairs.promising(foreseen / variances, 1 / variances, kept)
        if trials:
            self.smooth.arrange([*self.mains, *kept, *trials])
        self.reweigh(2)
        pairs = list(zip(self.smooth.terms, self.smooth.columns, strict=True))[len(self.mains) :]
        active = [term for term, columns in pairs if self.smooth.is_active(columns)]
        if len(active) < len(pairs):
            self.smooth.arrange([*self.mains, *active])
            self.fit_smooth(0)

    def fit_details(self, effort: float) -> None:
        """Open a chain wherever the residuals are rough, and advance every open chain."""
        for crowd in self.crowds:
            foreseen, variances = self.errors.leave_one_out(self.residuals)
            scores = foreseen / np.sqrt(variances)
            self.residuals -= crowd.refit(
                foreseen, 1 / (variances * self._inflation(scores, scores))
            )
        for axes in self._rough():
            self.details[axes] = Detail(axes, self.places)
        for detail in self.details.values():
            self._advance(detail, effort)
        if self.details or self.crowds:
            self.fit_smooth(1)

    def _rough(self) -> list[tuple[int, ...]]:
        n_rows = len(self.response)
        fine = [k for k, a in enumerate(self.axes) if not a.categorical and len(a.knots) > 12]
        if n_rows < _FEWEST_FOR_DETAIL or not fine:
            return []
        foreseen, variances = self.errors.leave_one_out(self.residuals)
        scores = foreseen / np.sqrt(variances)
        # Clipping keeps lone outliers from passing for spikes; a real spike has several rows.
        reach = 3 * np.quantile(np.abs(scores), 0.9) / 1.645 + 1e-12
        scores = scores.clip(-reach, reach)
        foreseen = scores / max(scores.std(), 1e-12) * np.sqrt(variances)

        def evidence(axes: tuple[int, ...]) -> float:
            places = self.places[list(axes)]
            rows = ~np.isnan(places).any(axis=0)
            if np.count_nonzero(rows) < _FEWEST_FOR_DETAIL:
                return 0.0
            return roughness(places[:, rows], 1 / variances[rows], foreseen[rows])

        threshold = 2 * np.log(n_rows * len(fine)) + 3
        rough = [(k,) for k in fine if (k,) not in self.details and evidence((k,)) > threshold]
        room = _MAX_ROUGH_PAIRS - sum(len(axes) == 2 for axes in self.details)
        pairs = [term.basis.axes for term in self.smooth.terms[len(self.mains) :]]
        found = {p: evidence(p) for p in pairs if set(p) <= set(fine) and p not in self.details}
        ranked = sorted(found, key=found.__getitem__, reverse=True)[:room]
        return [pair for pair in ranked if found[pair] > threshold + 6] + rough

    def _advance(self, detail: Detail, effort: float) -> None:
        rows, smooth = detail.rows, self.smooth
        foreseen, variances = (v[rows] for v in self.errors.leave_one_out(self.residuals))
        columns = detail.smooth_columns(smooth)
        before = detail.fitted + (smooth.posterior.mean[columns] @ smooth.design[columns])[rows]
        response = before + foreseen
        # A row is an outlier only if the rows beside it disagree with it too.
        windows = np.lib.stride_tricks.sliding_window_view
        local = np.empty(len(rows))
        local[detail.order] = np.sort(windows(np.pad(response[detail.order], 2, "reflect"), 5))[
            :, 2
        ]
        spread = np.sqrt(variances)
        strange = np.minimum(np.abs(foreseen), np.abs(response - local)) / spread
        weights = 1 / (variances * self._inflation(strange, foreseen / spread))
        self.residuals[rows] += detail.fitted
        mean = detail.sample(smooth, columns, response, weights, effort, self.rng)
        self.residuals[rows] -= detail.fitted
        change = (mean - smooth.posterior.mean[columns]) @ smooth.design[columns]
        smooth.posterior.mean[columns] = mean
        self.smooth_part += change
        self.residuals -= change

    def fit_errors(self, *, search: bool, rescale: bool) -> None:
        """Revise the outliers, then as asked the scale at x and the dependence."""
        errors = self.errors
        errors.fit_unit(self.residuals, self.freedom)
        foreseen, variances = errors.leave_one_out(self.residuals)
        scores, scale = foreseen / np.sqrt(variances), errors.scale
        if rescale:
            scale = self.scale.refit(foreseen**2 / variances * errors.scale**2)
            scores *= errors.scale / scale
        excess = (self._inflation(scores, scores) - 1) * variances / (errors.unit * errors.scale**2)
        dependence, nugget = errors.dependence, errors.dependence.nugget if errors.dependence else 1
        if search and errors.network:
            relative = self.row_variances + excess / nugget
            dependence = errors.network.search(
                self.residuals / scale, 1 / scale, relative, dependence
            )
            excess *= (dependence.nugget if dependence else 1) / nugget
        variances = self.row_variances * (dependence.nugget if dependence else 1)
        self.errors = replace(
            errors, scale=scale, variances=variances, surplus=excess, dependence=dependence
        )
        self.errors.fit_unit(self.residuals, self.freedom)
