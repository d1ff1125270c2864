"""An additive model, fitted by penalised generalised least squares with empirical Bayes priors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.adaptive.terms.empirical_bayes import (
    CoefficientPosterior,
    pooled_exclusion_probability,
)
from wavefield_core.estimators.adaptive.terms.smooth_terms import SmoothTerm
from wavefield_core.threads import thread_slices

# Multiplies (..., n_rows) values by V⁻¹, the inverse of the residual covariance.
Precision = Callable[[Floats], Floats]

INTERCEPT_PRIOR_VARIANCE = 100.0
# Enough rows to tell how the basis functions overlap.
_SUBSAMPLE_ROWS = 4000
# The log likelihood that a prior gains from being fitted, on a covariate that does nothing.
_FITTED_PRIOR_PENALTY = 2.0


def gram_matrix(design: Floats, precision: Precision, known: Floats | None = None) -> Floats:
    """X'V⁻¹X for a (k, n_rows) design, whose upper left part may be `known`.

    It is filled a few columns at a time, to bound the memory.
    """
    gram, n_known = np.empty((len(design),) * 2), 0 if known is None else len(known)
    gram[:n_known, :n_known] = known
    width = int(np.clip(1_000_000 // design.shape[1], 8, 512))

    def fill(new: slice) -> None:
        start, stop = (n_known + end for end in new.indices(len(design) - n_known)[:2])
        products = precision(design[start:stop]) @ design[:stop].T
        gram[start:stop, :stop], gram[:stop, start:stop] = products, products.T

    thread_slices(fill, len(design) - n_known, width)
    return gram


class AdditiveSmoother:
    """β̂ minimises (y − Xβ)'V⁻¹(y − Xβ) + Σ β_j² / d_j, with d the `prior_variances`.

    Row 0 of the (k, n_rows) `design` is the intercept; each term's `columns` follow in order.
    """

    gram: Floats
    precision: Precision
    posterior: CoefficientPosterior

    def __init__(
        self, terms: Sequence[SmoothTerm], transformed: Floats, max_columns: int = 0
    ) -> None:
        self.transformed = transformed
        # Memory that is never written costs nothing, and spares a copy whenever terms change.
        capacity = max(1 + sum(term.size for term in terms), max_columns)
        self._buffer = np.empty((capacity, transformed.shape[1]))
        self._buffer[0] = 1.0
        self.prior_variances = np.array([INTERCEPT_PRIOR_VARIANCE])
        # By each block's first column, and by kind of block.
        self._posterior_exclusions: dict[int, float] = {}
        self._pooled_exclusions: dict[str | None, float] = {}
        self._arrange([])
        self.add(terms)

    def _arrange(self, terms: list[SmoothTerm]) -> None:
        starts = np.cumsum([1, *(term.size for term in terms)])
        self.columns = {
            t: np.arange(*ends) for t, ends in zip(terms, pairwise(starts), strict=True)
        }
        self._unpooled_blocks = [
            block for term, own in self.columns.items() for block in term.blocks_from(own[0])
        ]
        self._apply_pooling()
        self.design = self._buffer[: starts[-1]]

    def _apply_pooling(self) -> None:
        pooled = self._pooled_exclusions
        self.blocks = [
            replace(
                block, exclusion_probability=pooled.get(block.kind, block.exclusion_probability)
            )
            for block in self._unpooled_blocks
        ]

    @property
    def spare_columns(self) -> int:
        return len(self._buffer) - len(self.design)

    @property
    def subsample(self) -> slice:
        """A systematic sample of the rows."""
        return slice(None, None, -(-self.design.shape[1] // _SUBSAMPLE_ROWS))

    def add(self, terms: Sequence[SmoothTerm]) -> None:
        """Append as many of the terms as there is room for; `set_precision` must follow."""
        terms = terms[: int(np.sum(np.cumsum([t.size for t in terms]) <= self.spare_columns))]
        n_before = len(self.prior_variances)
        self._arrange([*self.columns, *terms])
        for term in terms:
            first = self.columns[term][0]
            term.basis.write(self.transformed, self.design[first : first + term.size])
        self.prior_variances = np.pad(self.prior_variances, (0, len(self.design) - n_before))
        for block in self.blocks:
            if block.columns[0] >= n_before:
                # Lines start free and curves near zero, so a line gets what either could fit.
                self.prior_variances[block.columns] = 0.1 if block.unsmoothed else 1e-7

    def excluded_interactions(self) -> list[SmoothTerm]:
        """The interactions that the last fit found more likely absent than present."""
        return [
            term
            for term, own in self.columns.items()
            if len(term.covariates) == 2 and self._posterior_exclusions[own[0]] > 0.5
        ]

    @property
    def inclusion_covariance(self) -> Floats:
        """What the coefficients vary by because a whole main effect may be absent: odds · dd'.

        d is how they all would move without it. The odds of absence are Savage and Dickey's ratio
        of densities at zero. Where they pass 1, the fitted prior has already shrunk the term.
        """
        posterior, covariance = self.posterior, np.zeros_like(self.posterior.covariance)
        for term, own in self.columns.items():
            if len(term.covariates) == 1:
                sds = np.sqrt(self.prior_variances[own])
                cross = posterior.covariance[:, own] / sds
                values, vectors = np.linalg.eigh(cross[own] / sds[:, None])
                values, mean = np.maximum(values, 1e-14), posterior.mean[own] / sds @ vectors
                log_odds = _FITTED_PRIOR_PENALTY - 0.5 * np.sum(mean**2 / values + np.log(values))
                move = cross @ (vectors @ (mean / values))
                covariance += np.exp(min(log_odds, 0.0)) * np.outer(move, move)
        return covariance

    def saturated_terms(self) -> list[SmoothTerm]:
        """The terms whose effective degrees of freedom are most of their basis dimension."""
        edf = self.posterior.edf
        return [term for term, own in self.columns.items() if edf[own].mean() > 0.6]

    def drop(self, terms: Sequence[SmoothTerm]) -> None:
        kept = {term: own for term, own in self.columns.items() if term not in terms}
        sources = np.concatenate([[0], *kept.values()])
        for target in np.flatnonzero(sources != np.arange(len(sources))):
            self._buffer[target] = self._buffer[sources[target]]
        self.gram = self.gram[sources][:, sources]
        self.prior_variances = self.prior_variances[sources]
        self._arrange(list(kept))

    def terms_within(self, covariates: tuple[int, ...]) -> dict[SmoothTerm, Indices]:
        """The terms that involve no covariate but these."""
        return {t: own for t, own in self.columns.items() if set(t.covariates) <= set(covariates)}

    def oversmooth(self, covariates: tuple[int, ...]) -> None:
        """Switch off all but the first functions of these covariates, until the next sweep."""
        for term, columns in self.terms_within(covariates).items():
            self.prior_variances[columns[4 if len(term.covariates) == 1 else 1 :]] = 1e-12

    def set_precision(self, precision: Precision) -> None:
        self.precision, self.gram = precision, gram_matrix(self.design, precision)

    def extend_gram(self) -> None:
        """In place of `set_precision`, where terms were added and V is as it was."""
        self.gram = gram_matrix(self.design, self.precision, self.gram)

    def fit(self, response: Floats, sweeps: int) -> Floats:
        """Fit the response, updating every prior `sweeps` times, and return the fitted values."""
        moments = self.design @ self.precision(response)
        for _ in range(sweeps):
            posterior = CoefficientPosterior(self.gram, moments, self.prior_variances)
            self._pool_exclusions(posterior.update_priors(self.blocks))
            self.prior_variances = posterior.prior_variances
        self.posterior = CoefficientPosterior(self.gram, moments, self.prior_variances)
        return self.posterior.mean @ self.design

    def _pool_exclusions(self, exclusions: Floats) -> None:
        blocks = self.blocks
        self._posterior_exclusions = {
            block.columns[0]: each for block, each in zip(blocks, exclusions, strict=True)
        }
        prior_means = {b.kind: b.exclusion_probability for b in self._unpooled_blocks if b.kind}
        for kind, prior_mean in prior_means.items():
            alike = [k for k, block in enumerate(blocks) if block.kind == kind]
            if len(alike) > 3:
                self._pooled_exclusions[kind] = pooled_exclusion_probability(
                    [blocks[k] for k in alike], exclusions[alike], prior_mean
                )
        self._apply_pooling()
