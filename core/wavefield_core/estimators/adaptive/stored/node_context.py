"""Covariates that a node gets from its place in the graph."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from wavefield_core.arrays import Floats, Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.adaptive.stored.covariate_transforms import CovariateTransform
from wavefield_core.estimators.adaptive.stored.interval_parts import DAMAGED


@dataclass(frozen=True, eq=False)
class ContextFeature:
    """A covariate's `values` at the nodes.

    A new node takes the mean of its neighbours' `sources`, or with none log(1 + its degree).
    """

    transform: CovariateTransform
    values: Floats
    sources: Floats | None

    def at_new_nodes(self, neighbours: sparse.csr_array) -> Floats:
        degrees = np.diff(neighbours.indptr)
        if self.sources is None:
            return np.asarray(np.log1p(degrees))
        of_neighbours = self.sources[neighbours.indices]
        return np.asarray(np.add.reduceat(of_neighbours, neighbours.indptr[:-1]) / degrees)

    def at(self, nodes: Indices) -> Floats:
        """NaN off the graph, where every term in the feature is zero."""
        return np.where(nodes >= 0, self.values.take(nodes), np.nan)

    def check(self, n_nodes: int) -> None:
        self.transform.check()
        arrays = [self.values] if self.sources is None else [self.values, self.sources]
        if not n_nodes or any(each.shape != (n_nodes,) for each in arrays):
            raise InvalidInput(DAMAGED)
