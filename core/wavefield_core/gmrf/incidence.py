"""The sparse map Z from latent values to the rows that observe them."""

from functools import cached_property

import numpy as np
from scipy import sparse

from wavefield_core.arrays import Floats, Indices


class Incidence:
    """Row i sees node `nodes[i]`. A node may have any number of rows."""

    def __init__(self, nodes: Indices, n_nodes: int) -> None:
        self.nodes, self.n_nodes = nodes, n_nodes
        self.counts = np.bincount(nodes, minlength=n_nodes)
        self.repeats = bool(self.counts.max() > 1)
        self._identity = np.array_equal(nodes, np.arange(n_nodes))

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        entries = (self.nodes, np.arange(len(self.nodes)))
        return sparse.csr_array(
            (np.ones(len(self.nodes)), entries), (self.n_nodes, len(self.nodes))
        )

    def gather(self, values: Floats) -> Floats:
        """Z·u: each row's part of (n_nodes, ...) values."""
        return values if self._identity else values.take(self.nodes, axis=0)

    def total(self, values: Floats) -> Floats:
        """Z'·r: each node's sum of (n_rows, ...) values."""
        if self._identity:
            return values
        if values.ndim == 1:
            return np.asarray(np.bincount(self.nodes, values, self.n_nodes), np.float64)
        return np.asarray(self._transposed @ values)

    def average(self, values: Floats) -> Floats:
        """Each node's mean of the (n_rows,) values that are not NaN, or NaN if it has none."""
        known = ~np.isnan(values)
        counts = self.total(known.astype(np.float64))
        return self.total(np.where(known, values, 0.0)) / np.where(counts > 0, counts, np.nan)
