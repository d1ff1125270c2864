"""The smooth terms fitted together, by generalised least squares with learned shrinkage."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.regression.adaptive.shrinkage import Block, Posterior
from wavefield_core.regression.adaptive.terms import Term

Precision = Callable[[Floats], Floats]

LEVEL_VARIANCE = 100.0
_COLUMNS_AT_ONCE = 32


class Smooth:
    """Column 0 of the design is the level; each term's columns follow in order."""

    design: Floats
    gram: Floats
    posterior: Posterior

    def __init__(self, terms: Sequence[Term], places: Floats) -> None:
        self.places = places
        self.terms: list[Term] = []
        self.columns: list[Indices] = []
        self.variances = np.array([LEVEL_VARIANCE])
        self.arrange(terms)

    def arrange(self, terms: Sequence[Term]) -> None:
        """Use these terms. One that was in use keeps its prior; a new one needs `weigh` again."""
        before = dict(zip(self.terms, self.columns, strict=True))
        starts = np.cumsum([1, *(term.size for term in terms)])
        self.terms = list(terms)
        self.columns = [np.arange(a, b) for a, b in pairwise(starts)]
        design = np.empty((starts[-1], self.places.shape[1]))
        design[0] = 1.0
        variances = np.full(starts[-1], LEVEL_VARIANCE)
        self.blocks: list[Block] = []
        for term, columns in zip(terms, self.columns, strict=True):
            blocks = term.blocks_from(columns[0])
            self.blocks += blocks
            if term in before:
                design[columns], variances[columns] = (
                    self.design[before[term]],
                    self.variances[before[term]],
                )
                continue
            design[columns] = term.basis.at(self.places).T
            for block in blocks:
                # Lines start free and curves start stiff, so a line gets what either could fit.
                variances[block.columns] = 0.1 if len(block.spectra) == 1 else 1e-7
        if before and all(term in before for term in terms):
            kept = np.concatenate([[0], *(before[term] for term in terms)])
            self.gram = self.gram[kept][:, kept]
        self.design, self.variances = design, variances

    def weigh(self, precision: Precision) -> None:
        """Take the errors' precision, as a function that multiplies (k, n_rows) values by it."""
        self.precision = precision
        self.gram = np.empty((len(self.design),) * 2)
        for start in range(0, len(self.design), _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            products = precision(self.design[part]) @ self.design[start:].T
            self.gram[part, start:], self.gram[start:, part] = products, products.T

    def fit(self, response: Floats, sweeps: int) -> Floats:
        """Fit the response, revising every prior `sweeps` times, and return the fitted values."""
        moments = self.design @ self.precision(response)
        for _ in range(sweeps):
            posterior = Posterior(self.gram, moments, self.variances)
            self.idle = dict(zip(self.blocks, posterior.learn(self.blocks), strict=True))
            self.variances = posterior.variances
        self.posterior = Posterior(self.gram, moments, self.variances)
        return self.posterior.mean @ self.design

    def is_active(self, columns: Indices) -> bool:
        """Whether the evidence favours some block among a term's columns."""
        return any(idle < 0.5 for block, idle in self.idle.items() if block.columns[0] in columns)
