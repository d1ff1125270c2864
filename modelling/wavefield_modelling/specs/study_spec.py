"""The body of a request for a Monte Carlo study."""

import math
from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Curves, Numbers, Sample
from wavefield_core.estimators.predictor import FitContext
from wavefield_core.graphs.graph import Graph
from wavefield_core.simulation.functional_autoregression import COVARIATE, RESPONSE
from wavefield_core.simulation.monte_carlo import MonteCarloStudy
from wavefield_core.simulation.simulator import EXPOSURE, TRIALS
from wavefield_core.simulation.train_test_split import TrainTestSplit
from wavefield_formats.limits import Limits
from wavefield_formats.wording import quoted
from wavefield_modelling.specs.base import Spec
from wavefield_modelling.specs.estimators.registry import Estimator
from wavefield_modelling.specs.family_choice import FamilyChoice, check_sizes_suit
from wavefield_modelling.specs.simulation_spec import SimulationSpec

MAX_ESTIMATORS = 100
MIN_LEARNING_ROWS = 3
MAX_PARTS = 2000
# Chunks are long enough to hide the cost of handing them out, short enough that a fit does not
# wait, and otherwise so many that the last one leaves little of a worker idle.
SHORTEST_CHUNK_SECONDS, LONGEST_CHUNK_SECONDS, WANTED_PARTS = 0.1, 1.0, 32

# Besides the Gaussian, the other families that allow every value of each.
ALSO_FITTED_BY = {
    "gaussian": (),
    "poisson": ("negative_binomial", "tweedie"),
    "negative_binomial": ("poisson", "tweedie"),
    "gamma": ("tweedie",),
    "tweedie": (),
    "binomial": ("poisson", "negative_binomial", "tweedie"),
}

Label = Annotated[str, Field(min_length=1, max_length=200)]


class StudySpec(Spec):
    """Estimators compared on many simulated samples, by their error on rows they did not see."""

    simulation: SimulationSpec
    """The samples: it needs a `response`, and gives the seed and the number of replications."""
    estimators: dict[Label, Estimator] = Field(min_length=1, max_length=MAX_ESTIMATORS)
    """The estimators with their options, as in a fit, each under a label of your choice."""
    family: FamilyChoice = "auto"
    """The `family` of every fit. `auto` lets each choose, whatever the simulation drew from."""
    learning_share: float = Field(default=0.5, gt=0, lt=1)
    """The share of the nodes, in one connected block, that is learned from. The rest is tested."""
    independent_reference: bool = False
    """Also score each estimator on samples of the same size with no dependence between rows."""
    coverage: bool = False
    """Also score how often the intervals hold the regression function and the response."""
    level: float = Field(default=0.95, gt=0, lt=1)
    """The confidence level of the intervals whose coverage is scored."""

    @model_validator(mode="after")
    def _has_a_regression(self) -> Self:
        if self.simulation.curves:
            return self
        if self.simulation.response is None:
            raise ValueError("a study needs simulation.response, the function to be estimated")
        if not self.simulation.covariates:
            raise ValueError("a study needs a covariate; add a field beside the noise")
        return self

    @model_validator(mode="after")
    def _family_suits_draws(self) -> Self:
        response = self.simulation.response
        if response is None or self.family in ("auto", response.family):
            return self
        check_sizes_suit(
            self.family,
            exposure=None if response.exposure is None else "response.exposure",
            trials=None if response.trials is None else "response.trials",
        )
        if self.family != "gaussian" and self.family not in ALSO_FITTED_BY[response.family]:
            raise ValueError(
                f"a {response.family} response has values that the family {self.family!r} does "
                f"not; set family to {response.family!r} or 'auto'"
            )
        return self

    @property
    def samples(self) -> tuple[str, ...]:
        return ("graph", "independent") if self.independent_reference else ("graph",)

    def plan(self, graph: Graph, limits: Limits) -> int:
        """Refuse what can be refused without drawing, and say how many chunks the study takes."""
        self.simulation.check(graph, limits)
        n_learning = round(self.learning_share * graph.n_nodes)
        if n_learning < MIN_LEARNING_ROWS or n_learning == graph.n_nodes:
            raise InvalidInput(
                f"A learning_share of {self.learning_share:g} leaves {n_learning:,} of the "
                f"{graph.n_nodes:,} rows to learn from. A study needs {MIN_LEARNING_ROWS} there "
                "and one to test on: change the share, or simulate more rows."
            )
        sample = self._stand_in(n_learning)
        sizes = f"response.{sample.sizes.name}" if sample.sizes else None
        fit_seconds = 0.0
        for label, estimator in self.estimators.items():
            try:
                estimator.check_family(self.family, sizes)
                estimator.check(sample, FitContext(max_basis_size=limits.max_basis_size))
            except InvalidInput as error:
                raise type(error)(f"The estimator {quoted(label)} cannot run. {error}") from error
            fit_seconds += estimator.expected_seconds(sample, intervals=self.coverage)

        simulation = self.simulation
        passes = simulation.n_sweeps(graph) / 10 if simulation.sampler == "conclique" else 1
        draw_seconds = 5e-8 * graph.n_nodes * len(simulation.fields) * passes
        seconds = simulation.replications * (draw_seconds + len(self.samples) * fit_seconds)
        chunk = min(max(seconds / WANTED_PARTS, SHORTEST_CHUNK_SECONDS), LONGEST_CHUNK_SECONDS)
        n_parts = min(math.ceil(seconds / chunk), simulation.replications, MAX_PARTS)
        limits.enforce("max_job_seconds", seconds / n_parts, "The time expected for a chunk")
        return n_parts

    def prepare(
        self, graph: Graph, columns: Mapping[str, Floats], limits: Limits
    ) -> MonteCarloStudy:
        """Set up a request that passed `plan`."""
        simulator, seed = self.simulation.prepare(graph, columns), self.simulation.seed
        along = None if self.simulation.curves else graph
        return MonteCarloStudy(
            simulator,
            TrainTestSplit.of(simulator.n_rows, along, self.learning_share, seed),
            {label: estimator.fit for label, estimator in self.estimators.items()},
            self.independent_reference,
            self.level if self.coverage else None,
            FitContext(seed, max_basis_size=limits.max_basis_size),
            self.family,
        )

    def _stand_in(self, n_rows: int) -> Sample:
        """A sample of the right shape, since drawing a real one can be most of the work."""
        if curves := self.simulation.curves:
            grid = np.linspace(0, 1, curves.n_points)
            rows = np.broadcast_to(grid, (n_rows, len(grid)))
            return Sample((Curves(COVARIATE, rows, grid),), Curves(RESPONSE, rows, grid))
        response = self.simulation.response
        assert response is not None
        values = np.linspace(0, 1, n_rows)
        ones = np.ones(n_rows)
        return Sample(
            tuple(Numbers(name, values) for name in self.simulation.covariates),
            Numbers(response.name, values),
            exposure=None if response.exposure is None else Numbers(EXPOSURE, ones),
            trials=None if response.trials is None else Numbers(TRIALS, ones),
        )
