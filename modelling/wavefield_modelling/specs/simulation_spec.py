"""The body of a request to simulate, alone or as a part of a study."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput, LimitExceeded
from wavefield_core.gmrf.car_covariance import symmetric_root
from wavefield_core.gmrf.car_sampler import CarSampler
from wavefield_core.gmrf.exact_sampler import ExactSampler, needs_symmetric_root
from wavefield_core.gmrf.gibbs_sampler import ConcliqueSampler, sufficient_sweeps
from wavefield_core.graphs.graph import Graph
from wavefield_core.graphs.spectrum import check_eta
from wavefield_core.simulation.gaussian_copula import checked_correlation
from wavefield_core.simulation.glm_response import GlmResponse
from wavefield_core.simulation.graph_simulator import GraphSimulator
from wavefield_core.simulation.random_field import RandomField
from wavefield_core.simulation.response_model import ResponseModel
from wavefield_core.simulation.simulator import TRUTH, Simulator
from wavefield_formats.limits import Limits
from wavefield_modelling.specs.autoregression import AutoregressionSpec
from wavefield_modelling.specs.base import Spec
from wavefield_modelling.specs.formulas import ID, LARGEST_VALUE, Mean, Name, Spread
from wavefield_modelling.specs.references import GraphReference, TableReference
from wavefield_modelling.specs.response_spec import ResponseSpec

FOR_CURVES = ("curves", "replications", "seed")
MAX_FIELDS = 100
MAX_SWEEPS = 10**7
# More than any core achieves, so that only a hopeless request is refused by its estimate.
GIBBS_UPDATES_PER_SECOND = 1e9


ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]
CorrelationRow = Annotated[list[Annotated[float, Field(ge=-1, le=1)]], Field(max_length=MAX_FIELDS)]


class FieldSpec(Spec):
    """A Gaussian Markov random field, or its transform to uniform margins."""

    name: Name
    """Its column in the result, and its name in expressions."""
    eta: float = Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)
    """The dependence between neighbours, inside the graph's range; 0 is independence."""
    margin: Literal["normal", "uniform"] = "normal"
    """The law at each node: by default standard normal, or uniform on [0, 1]."""
    mean: Mean | ColumnName | None = None
    """The mean in place of the margin's own: a number, or a column of `table`."""
    sd: Spread | ColumnName | None = None
    """The standard deviation in place of the margin's own: a number, or a column of `table`."""

    def build(self, columns: Mapping[str, Floats]) -> RandomField:
        mean, sd = (
            columns[each] if isinstance(each, str) else each for each in (self.mean, self.sd)
        )
        return RandomField(self.name, self.eta, self.margin == "uniform", mean, sd)


class SimulationSpec(Spec):
    """Random fields on a graph, and perhaps a response made from them; or a series of curves."""

    graph: GraphReference | None = None
    """The id of a stored graph, or the JSON body that would create one."""
    fields: list[FieldSpec] = Field(default=[], max_length=MAX_FIELDS)
    """The fields to draw on the graph."""
    curves: AutoregressionSpec | None = None
    """A functional autoregression to draw, in place of a graph and its fields."""
    response: ResponseSpec | None = None
    """A response to compute from the fields."""
    copula_correlation: list[CorrelationRow] | None = Field(default=None, max_length=MAX_FIELDS)
    """The correlations of the noise that drives the fields, in their order; by default none."""
    sampler: Literal["exact", "conclique"] = "exact"
    """An exact draw, or the end of a Gibbs chain over concliques."""
    sweeps: int | None = Field(default=None, ge=1, le=MAX_SWEEPS)
    """The length of each conclique chain; by default, one that is sure to be long enough."""
    replications: int = Field(default=1, ge=1, le=10**7)
    """How many independent samples to draw."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """The same seed gives the same numbers, whatever the number of replications."""
    table: TableReference | None = None
    """A table with a row for each node, for means and sds by node. It may add islands."""
    id_column: ColumnName = ID
    """The column of `table` whose values name the graph's nodes."""
    unknown_nodes: Literal["error", "drop"] = "error"
    """What to do with edges to ids that `table` lacks."""

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if self.curves is None:
            if self.graph is None or not self.fields:
                raise ValueError("give a graph and at least one of fields, or else give curves")
            return self
        for name, field in type(self).model_fields.items():
            if name not in FOR_CURVES and getattr(self, name) != field.default:
                remedy = "move it into curves" if name == "response" else "remove it, or curves"
                raise ValueError(f"{name} belongs to fields on a graph; {remedy}")
        return self

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        names = [field.name for field in self.fields]
        columns = [*names, *self._response_columns]
        for name in columns:
            if columns.count(name) > 1:
                raise ValueError(f"the name {name!r} is used twice; give each column its own")
        if self.response and self.response.noise not in (None, *names):
            raise ValueError(f"response.noise is {self.response.noise!r}; name one of the fields")
        if self.sweeps is not None and self.sampler != "conclique":
            raise ValueError('the exact sampler has no sweeps; set "sampler": "conclique"')
        if self.node_columns and self.table is None:
            raise ValueError(
                f"a field's mean or sd names the column {self.node_columns[0]!r}; give the `table` "
                "that holds it, or write a number without quotes"
            )
        return self

    @property
    def node_columns(self) -> list[str]:
        """The columns of `table` that the fields use."""
        return [each for f in self.fields for each in (f.mean, f.sd) if isinstance(each, str)]

    @property
    def covariates(self) -> list[str]:
        """The fields other than the noise."""
        noise = self.response.noise if self.response else None
        return [field.name for field in self.fields if field.name != noise]

    @property
    def _response_columns(self) -> list[str]:
        if self.response is None:
            return []
        return [name for name in (self.response.size_column, self.response.name, TRUTH) if name]

    @property
    def n_columns(self) -> int:
        """The values in a row, with one for each point of a curve."""
        if self.curves:
            return 2 + 3 * self.curves.n_points
        return 2 + len(self.fields) + len(self._response_columns)

    def check(self, graph: Graph, limits: Limits, at_once: int = 1) -> None:
        """Refuse what can be refused without drawing, if a job draws `at_once` replications."""
        if graph.n_nodes == 0:
            raise InvalidInput("The graph has no nodes. Simulate on one that has some.")
        n_rows = at_once * graph.n_nodes
        limits.enforce("max_simulated_values", n_rows * self.n_columns, "The simulation")
        if self.curves:
            self.curves.simulator(self.seed)
            return
        if response := self._response([]):
            response.check_constants()
        etas, correlation = self._etas(), self._correlation()
        for index, field in enumerate(self.fields):
            check_eta(graph, field.eta, f"The eta of the field {field.name!r} (fields.{index}.eta)")
        if self.sampler == "conclique":
            sweeps = self.n_sweeps(graph)
            if sweeps > MAX_SWEEPS:
                raise LimitExceeded(
                    f"An eta this near the end of its range needs {sweeps:,} sweeps, past the "
                    f'limit of {MAX_SWEEPS:,}. Set "sampler": "exact", or move eta towards 0.'
                )
            seconds = sweeps * len(etas) * n_rows / GIBBS_UPDATES_PER_SECOND
            limits.enforce("max_job_seconds", seconds, f"Running chains of {sweeps:,} sweeps")
        elif graph.n_edges:
            for eta in np.compress(needs_symmetric_root(etas, correlation), etas):
                symmetric_root(graph, eta)

    def prepare(self, graph: Graph, columns: Mapping[str, Floats] | None = None) -> Simulator:
        """Set up a request that passed `check`; `columns` has the values of `node_columns`."""
        if self.curves:
            return self.curves.simulator(self.seed)
        correlation = self._correlation()
        sampler: CarSampler
        if self.sampler == "exact":
            sampler = ExactSampler(graph, self._etas(), correlation)
        else:
            sampler = ConcliqueSampler(graph, self._etas(), self.n_sweeps(graph))
        fields = [field.build(columns or {}) for field in self.fields]
        response = self._response(fields)
        return GraphSimulator(sampler, graph.n_nodes, fields, correlation, response, self.seed)

    def n_sweeps(self, graph: Graph) -> int:
        return self.sweeps or sufficient_sweeps(graph, self._etas())

    def _etas(self) -> list[float]:
        return [field.eta for field in self.fields]

    def _response(self, fields: list[RandomField]) -> ResponseModel | GlmResponse | None:
        if self.response is None:
            return None
        latent = next((field for field in fields if field.name == self.response.noise), None)
        return self.response.build(self.covariates, latent)

    def _correlation(self) -> Floats:
        if self.copula_correlation is None:
            return np.eye(len(self.fields))
        names = [field.name for field in self.fields]
        noise = self.response.noise if self.response else None
        return checked_correlation(self.copula_correlation, names, noise)
