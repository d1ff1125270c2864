"""The smooth terms fitted together, by generalised least squares with learned shrinkage."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.regression.adaptive.shrinkage import Block, Posterior
from wavefield_core.regression.adaptive.terms import Term
from wavefield_core.threads import thread_map

# Multiplies (..., n_rows) values by the inverse of the errors' covariance.
Precision = Callable[[Floats], Floats]

LEVEL_VARIANCE = 100.0


def gram_of(design: Floats, precision: Precision) -> Floats:
    """X'PX for a (k, n_rows) design, a few columns at a time to bound the memory."""
    gram = np.empty((len(design),) * 2)
    width = int(np.clip(1_000_000 // design.shape[1], 16, 512))

    def fill(start: int) -> None:
        part = slice(start, start + width)
        products = precision(design[part]) @ design[start:].T
        gram[part, start:], gram[start:, part] = products, products.T

    thread_map(fill, range(0, len(design), width))
    return gram


class Smooth:
    """Row 0 of the (k, n_rows) design is the level; each term's `columns` follow in order."""

    gram: Floats
    precision: Precision
    posterior: Posterior

    def __init__(self, terms: Sequence[Term], places: Floats, spare_columns: int = 0) -> None:
        self.places = places
        self._room = np.empty((1 + sum(t.size for t in terms) + spare_columns, places.shape[1]))
        self._room[0] = 1.0
        self.variances = np.array([LEVEL_VARIANCE])
        self.idle: dict[Block, float] = {}
        self._arrange([])
        self.add(terms)

    def _arrange(self, terms: list[Term]) -> None:
        starts = np.cumsum([1, *(term.size for term in terms)])
        self.columns = {
            t: np.arange(*ends) for t, ends in zip(terms, pairwise(starts), strict=True)
        }
        self.blocks = [b for term, own in self.columns.items() for b in term.blocks_from(own[0])]
        self.design = self._room[: starts[-1]]

    def add(self, terms: Sequence[Term]) -> None:
        """Append terms; `weigh` must follow."""
        known = len(self.variances)
        self._arrange([*self.columns, *terms])
        for term in terms:
            first = self.columns[term][0]
            term.basis.write(self.places, self.design[first : first + term.size])
        self.variances = np.pad(self.variances, (0, len(self.design) - known))
        for block in self.blocks:
            if block.columns[0] >= known:
                # Lines start free and curves start stiff, so a line gets what either could fit.
                self.variances[block.columns] = 0.1 if len(block.spectra) == 1 else 1e-7

    def drop_idle_pairs(self) -> None:
        """Remove the interactions that the last fit found more likely absent than present."""
        absent = {block.columns[0] for block, idle in self.idle.items() if idle > 0.5}
        kept = {t: c for t, c in self.columns.items() if len(t.axes) == 1 or c[0] not in absent}
        sources = np.concatenate([[0], *kept.values()])
        for target in np.flatnonzero(sources != np.arange(len(sources))):
            self._room[target] = self._room[sources[target]]
        self.gram, self.variances = self.gram[sources][:, sources], self.variances[sources]
        self._arrange(list(kept))

    def within(self, axes: tuple[int, ...]) -> dict[Term, Indices]:
        """The terms that involve no covariate but these."""
        return {term: own for term, own in self.columns.items() if set(term.axes) <= set(axes)}

    def stiffen(self, axes: tuple[int, ...]) -> None:
        """Switch off all but the slowest functions of these covariates, until priors are revised."""
        for term, columns in self.within(axes).items():
            self.variances[columns[4 if len(term.axes) == 1 else 1 :]] = 1e-12

    def weigh(self, precision: Precision) -> None:
        self.precision, self.gram = precision, gram_of(self.design, precision)

    def fit(self, response: Floats, sweeps: int) -> Floats:
        """Fit the response, revising every prior `sweeps` times, and return the fitted values."""
        moments = self.design @ self.precision(response)
        for _ in range(sweeps):
            posterior = Posterior(self.gram, moments, self.variances)
            self.idle = dict(zip(self.blocks, posterior.learn(self.blocks), strict=True))
            self.variances = posterior.variances
        self.posterior = Posterior(self.gram, moments, self.variances)
        return self.posterior.mean @ self.design
