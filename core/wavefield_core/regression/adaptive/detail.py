"""Jumps, spikes and fast oscillations along one or two covariates, averaged over a posterior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.regression.adaptive import atoms
from wavefield_core.regression.adaptive.shrinkage import Block, Posterior
from wavefield_core.regression.adaptive.smooth import Smooth
from wavefield_core.regression.adaptive.tables import Table

_MAX_ATOMS = 120
_MAX_SMOOTH = 32
_PROPOSALS_AN_EPOCH = 250
_KEPT_DRAWS = 40


def roughness(places: Floats, weights: Floats, residuals: Floats) -> float:
    """How clearly residuals show local structure along (1 or 2, n) places, on a χ² scale.

    The larger of two scans, over every dyadic scale: the strongest single Haar coefficient,
    at any shift, and the excess energy of all of them.
    """
    n_axes, n_rows = places.shape
    side = 2 ** int(np.clip(np.log2(n_rows) / n_axes, 3, 12 if n_axes == 1 else 7))
    cells = np.ravel_multi_index(np.minimum(places * side, side - 1).astype(int), (side,) * n_axes)
    sums = np.array([np.bincount(cells, v, side**n_axes) for v in (weights * residuals, weights)])
    sums = sums.reshape(2, *(side,) * n_axes)
    strongest, width = 0.0, 1
    while 8 * width <= side:
        total, mass = sums
        squares = total**2 / np.maximum(mass, 1e-300)
        apart = (slice(None, None, width),) * n_axes
        count = np.count_nonzero(mass[apart])
        excess = max(squares[apart].sum() - count, 0.0) ** 2 / (3 * count + 30)
        strongest = max(strongest, squares.max(), excess)
        for axis in range(1, n_axes + 1):
            along = sums.swapaxes(1, axis)
            left, right = along[:, :-width], along[:, width:]
            contrast = (left[0] * right[1] - right[0] * left[1]) ** 2
            spread = np.maximum(left[1] * right[1] * (left[1] + right[1]), 1e-300)
            strongest = max(strongest, (contrast / spread).max())
            sums = (left + right).swapaxes(1, axis)
        width *= 2
    return float(strongest)


@dataclass(frozen=True, eq=False)
class _Draw:
    """One state of the chain: its atoms, and their posterior mean and one random draw."""

    atoms: Floats
    coefficients: Floats


class Detail:
    """A chain over sets of atoms, which resumes where it stopped as the other terms change.

    Rows are pooled on a fine grid, so the chain's cost stops growing with their number. The
    smooth functions of the same covariates move with the atoms, since they compete for one signal.
    """

    def __init__(self, axes: tuple[int, ...], places: Floats) -> None:
        self.axes = axes
        self.n_places = len(places)
        own = places[list(axes)]
        self.rows = np.flatnonzero(~np.isnan(own).any(axis=0))
        own, n_rows = own[:, self.rows], len(self.rows)
        self.steps = int(min(8 * n_rows, 8192) if len(axes) == 1 else min(3 * n_rows**0.5, 160))
        shape = (self.steps,) * len(axes)
        nearest = np.ravel_multi_index(np.rint(own * (self.steps - 1)).astype(int), shape)
        _, self.cells, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        self.points = np.array([np.bincount(self.cells, axis) / counts for axis in own])
        if len(axes) == 2:
            order = np.argsort(self.points[0], kind="stable")
            self.points, self.cells = self.points[:, order].copy(), np.argsort(order)[self.cells]
        # Rows that follow one another in this order are close in every covariate.
        strips = np.floor(own[0] * n_rows**0.5 / 2) if len(axes) == 2 else own[0]
        self.order = np.lexsort((own[-1], strips))
        self.atoms = np.empty((0, atoms.N_FEATURES))
        self.fitted = np.zeros(len(self.rows))
        self.freedom = 0.0
        self._draws: list[_Draw] = []

    def smooth_columns(self, smooth: Smooth) -> Indices:
        """The level, and the columns of the same covariates that carry most."""
        pairs = zip(smooth.terms, smooth.columns, strict=True)
        own = np.concatenate([c for term, c in pairs if set(term.basis.axes) <= set(self.axes)])
        signal = smooth.variances[own] * smooth.gram.diagonal()[own]
        strongest = np.argsort(-signal, kind="stable")[:_MAX_SMOOTH]
        return np.append(0, np.sort(own[strongest[signal[strongest] > 0.003]]))

    def sample(
        self,
        smooth: Smooth,
        columns: Indices,
        response: Floats,
        weights: Floats,
        effort: float,
        rng: np.random.Generator,
    ) -> Floats:
        """Run the chain on a working response of `rows`; return the mean of the smooth columns."""
        mass = np.bincount(self.cells, weights)
        basis = np.array(
            [np.bincount(self.cells, weights * smooth.design[c, self.rows]) / mass for c in columns]
        )
        blocks = [
            Block(np.flatnonzero(np.isin(columns, b.columns)), b.spectra[:, kept], b.idle)
            for b in smooth.blocks
            if (kept := np.isin(b.columns, columns)).any()
        ]
        chain = _Chain(self, basis, smooth.variances[columns], response, weights)
        self._draws, means, freedoms = [], [], []
        epoch = 0
        while epoch < effort * (6 + chain.n_atoms):
            posterior, slots = chain.advance(blocks if epoch % 4 == 3 else [], rng)
            fixed = len(columns)
            root = np.linalg.cholesky(posterior.covariance[fixed:, fixed:])
            centre = posterior.mean[fixed:]
            coefficients = np.array([centre, centre + root @ rng.standard_normal(len(root))])
            self._draws.append(_Draw(chain.atoms[slots[fixed:]], coefficients))
            means.append(posterior.mean[:fixed])
            freedoms.append(posterior.freedom[fixed:].sum())
            epoch += 1
        kept = np.unique(np.linspace(epoch // 3, epoch - 1, _KEPT_DRAWS).astype(int))
        self.atoms = self._draws[-1].atoms
        self._draws = [self._draws[k] for k in kept]
        self.fitted = self._render(self.points, 1)[:, 0].mean(axis=0)[self.cells]
        self.freedom = float(np.mean(np.take(freedoms, kept)))
        self._rivals = columns, basis * mass, chain.variances[: len(columns)], basis
        smooth.variances[columns] = chain.variances[: len(columns)]
        return np.asarray(np.mean(np.take(means, kept, axis=0), axis=0))

    def _render(self, points: Floats, n_versions: int) -> Floats:
        totals = np.zeros((len(self._draws), n_versions, points.shape[1]))
        for draw, total in zip(self._draws, totals, strict=True):
            atoms.superpose(draw.atoms, draw.coefficients, points, atoms.PROFILES, total)
        return totals

    def table(self, smooth: Smooth) -> Table:
        """The posterior mean, and the variance that the smooth terms' own does not include."""
        columns, weighted, variances, basis = self._rivals
        shape = (self.steps,) * len(self.axes)
        grid = np.indices(shape).reshape(len(shape), -1) / (self.steps - 1)
        means, draws = self._render(grid, 2).swapaxes(0, 1)
        # Where the smooth terms can undo a change in the atoms, the sum is not in doubt.
        response = Posterior(weighted @ basis.T, np.zeros(len(basis)), variances).covariance
        undone = self._render(self.points, 2)[:, 1] @ weighted.T @ response
        places = np.zeros((self.n_places, grid.shape[1]))
        places[list(self.axes)] = grid
        draws = draws - undone @ _columns_at(smooth, columns, places)
        values = np.stack([means.mean(axis=0), draws.var(axis=0)], axis=-1).reshape(*shape, 2)
        return Table(self.axes, np.pad(values, [(0, 1)] * len(shape) + [(0, 0)]).astype(np.float32))


def _columns_at(smooth: Smooth, columns: Indices, places: Floats) -> Floats:
    parts = [np.ones((1, places.shape[1]))]
    for term, own in zip(smooth.terms, smooth.columns, strict=True):
        if (wanted := np.isin(own, columns)).any():
            parts.append(Table(term.basis.axes, term.basis.values[..., wanted]).at(places).T)
    return np.vstack(parts)


class _Chain:
    """The arrays that `atoms.advance` works on. The first slots hold the smooth functions."""

    def __init__(
        self, detail: Detail, basis: Floats, variances: Floats, response: Floats, weights: Floats
    ) -> None:
        self.points, self.n_rows = detail.points, len(response)
        self.weights = np.bincount(detail.cells, weights)
        self.totals = np.bincount(detail.cells, weights * response)
        self.energy = float(weights @ response**2)
        fixed, used = len(basis), len(basis) + len(detail.atoms)
        size = fixed + min(_MAX_ATOMS, len(self.weights) // 6)
        self.atoms = np.full((size, atoms.N_FEATURES), float(atoms.FREE))
        self.atoms[:fixed, atoms.SHAPE], self.atoms[fixed:used] = atoms.FIXED, detail.atoms
        self.rows = np.zeros((size, len(self.weights)))
        self.rows[:fixed] = basis
        self.spans = np.zeros((size, 2), np.int64)
        self.spans[:fixed, 1] = len(self.weights)
        for slot in range(fixed, used):
            one = slice(slot, slot + 1)
            atoms.superpose(
                self.atoms[one], np.ones((1, 1)), self.points, atoms.PROFILES, self.rows[one]
            )
            covered = np.flatnonzero(self.rows[slot])
            if len(covered):
                self.spans[slot] = covered[0], covered[-1] + 1
        self.gram = np.zeros((size, size))
        self.gram[:used, :used] = self.rows[:used] * self.weights @ self.rows[:used].T
        self.moments = np.pad(self.rows[:used] @ self.totals, (0, size - used))
        self.variances = np.pad(variances, (0, size - fixed))
        noise = 1 / np.median(weights)
        loudness = np.log([0.5 * noise, 30 * max(noise, float(np.var(response)))])
        if len(self.points) == 1:
            narrowest = np.log(4 / min(len(self.weights), 4000))
            box = [(0, atoms.EDGE + 1), (0, 1), (0, 0), (narrowest, 0), (0, 0), (0, 0)]
        else:
            widths = (np.log(1.5 / len(self.weights) ** 0.5), 0)
            box = [(atoms.CUSP, atoms.BOX + 1), (0, 1), (0, 1), widths, widths, (0, 2 * np.pi)]
        self.bounds = np.array([*box, loudness], dtype=np.float64).T.copy()
        self.atoms[:, atoms.LOUDNESS] = self.atoms[:, atoms.LOUDNESS].clip(*loudness)

    @property
    def n_atoms(self) -> int:
        return int(np.count_nonzero(self.atoms[:, atoms.SHAPE] >= 0))

    def _posterior(self) -> tuple[Posterior, Indices]:
        shapes = self.atoms[:, atoms.SHAPE]
        slots = np.flatnonzero(shapes != atoms.FREE)
        self.variances[shapes >= 0] = np.exp(self.atoms[shapes >= 0, atoms.LOUDNESS])
        gram = self.gram[slots][:, slots]
        return Posterior(gram, self.moments[slots], self.variances[slots]), slots

    def advance(
        self, blocks: Sequence[Block], rng: np.random.Generator
    ) -> tuple[Posterior, Indices]:
        """One epoch: revise the noise level and the priors of `blocks`, then move the atoms."""
        posterior, slots = self._posterior()
        posterior.learn(blocks)
        self.variances[slots] = posterior.variances
        # Spare slots cost time, so the sampler sees only a few of them.
        size = min(slots[-1] + 9, len(self.atoms))
        covariance, mean = np.zeros((size, size)), np.zeros(size)
        covariance[slots[:, None], slots], mean[slots] = posterior.covariance, posterior.mean
        luck = rng.random((_PROPOSALS_AN_EPOCH, atoms.N_LUCK))
        state = (self.atoms, self.rows, self.spans, self.gram, self.moments, covariance, mean)
        data = (self.points, self.weights, self.totals)
        atoms.advance(*state, *data, atoms.PROFILES, self.bounds, luck)
        posterior, slots = self._posterior()
        explained = posterior.mean @ (self.moments[slots] + posterior.mean / posterior.variances)
        misfit = max(self.energy - explained, 1e-8 * self.energy)
        sharpening = (self.n_rows - posterior.freedom.sum()) / misfit
        for scaled in (self.weights, self.totals, self.gram, self.moments):
            scaled *= sharpening
        self.energy *= sharpening
        return posterior, slots
