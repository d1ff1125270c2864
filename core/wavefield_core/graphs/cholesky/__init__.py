"""Sparse Cholesky factorisation: analyse a pattern once, then factorise it as often as needed."""

from wavefield_core.graphs.cholesky.analysis import Analysis, analyse
from wavefield_core.graphs.cholesky.factor import Factor, NotPositiveDefinite

__all__ = ["Analysis", "Factor", "NotPositiveDefinite", "analyse"]
