"""Replications of CAR fields joined by a Gaussian copula, and of their independent reference."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.gmrf.car_sampler import CarSampler, correlated_with_unequal_eta
from wavefield_core.gmrf.ziggurat import correlated_normals, new_stream
from wavefield_core.simulation.gaussian_copula import correlation_root
from wavefield_core.simulation.glm_response import GlmResponse
from wavefield_core.simulation.random_field import RandomField
from wavefield_core.simulation.response_model import ResponseModel
from wavefield_core.simulation.simulator import SimulatedColumns, Simulator

# Values of one field in a batch: enough to hide Python's overhead, few enough for the cache.
BATCH_VALUES = 2**18
# Values of one field from which the realised correlation is estimated, to about 0.003.
PILOT_VALUES = 2**17
# Replication r has the spawn key (r,), and its reference sample (r, REFERENCE).
# A response that has randomness of its own adds RESPONSE to either.
REFERENCE, PILOT, RESPONSE = 1, 2, 3


class GraphSimulator(Simulator):
    def __init__(
        self,
        sampler: CarSampler,
        n_nodes: int,
        fields: Sequence[RandomField],
        correlation: Floats,
        response: ResponseModel | GlmResponse | None,
        seed: int,
    ) -> None:
        self._sampler, self._fields, self._response, self._seed = sampler, fields, response, seed
        self._correlation, self._loadings = correlation, correlation_root(correlation)
        noise = response.noise if response else None
        self.n_rows = n_nodes
        self.covariates = tuple(field.name for field in fields if field.name != noise)
        self.response = response.name if response else None
        self.size_column = response.size_column if isinstance(response, GlmResponse) else None
        self.batch_size = min(256, BATCH_VALUES // n_nodes // 8 * 8 or BATCH_VALUES // n_nodes or 1)

    def draw(self, replications: range, *, independent: bool = False) -> SimulatedColumns:
        if independent:
            streams = [new_stream(self._seed, number, REFERENCE) for number in replications]
            standard = correlated_normals(streams, self._reference_loadings, self.n_rows)
        else:
            streams = [new_stream(self._seed, number) for number in replications]
            standard = self._sampler.sample(streams, self._loadings)
        columns = {
            field.name: field.from_standard(standard[:, index])
            for index, field in enumerate(self._fields)
        }
        if isinstance(self._response, GlmResponse):
            key = (REFERENCE, RESPONSE) if independent else (RESPONSE,)
            seeds = (np.random.SeedSequence(self._seed, spawn_key=(r, *key)) for r in replications)
            columns |= self._response.columns(columns, [np.random.default_rng(s) for s in seeds])
        elif self._response:
            columns |= self._response.columns(columns)
        return SimulatedColumns(columns)

    def notes(self) -> list[str]:
        return self._sampler.notes()

    @cached_property
    def _reference_loadings(self) -> Floats:
        """The root of the Gaussian fields' correlation at a node, averaged over the nodes.

        The samplers are linear, so that is the copula's correlation times the correlation that
        the fields would have if they all had the same innovations.
        """
        etas = [field.eta for field in self._fields]
        if not correlated_with_unequal_eta(etas, self._correlation).any():
            return self._loadings
        products = np.zeros_like(self._correlation)
        for batch in self.batches(range(-(-PILOT_VALUES // self.n_rows))):
            streams = [new_stream(self._seed, number, PILOT) for number in batch]
            pilot = self._sampler.sample(streams, np.ones((len(etas), 1)))
            products += np.einsum("rin,rjn->ij", pilot, pilot)
        norms = np.sqrt(np.diag(products))
        return correlation_root(self._correlation * products / np.outer(norms, norms))
