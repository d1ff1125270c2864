"""A Monte Carlo study: draw a sample, fit each estimator, and score it on the test rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.cross_validation import FitFunction
from wavefield_core.estimators.predictor import Columns, FitContext, Progress
from wavefield_core.families import FamilyName
from wavefield_core.simulation.simulator import TRUTH, Simulator
from wavefield_core.simulation.tally import Tally
from wavefield_core.simulation.train_test_split import TrainTestSplit


@dataclass(frozen=True, eq=False)
class MonteCarloStudy:
    """A replication scores RMSE = √mean (m̂(x) − m(x))² over its test rows.

    With a confidence `level`, the intervals' coverage is scored too.
    """

    simulator: Simulator
    split: TrainTestSplit
    estimators: Mapping[str, FitFunction]
    independent_reference: bool
    level: float | None
    context: FitContext
    family: FamilyName | Literal["auto"] = "auto"

    def run(self, replications: range, progress: Progress) -> list[Tally]:
        """A tally for each estimator in turn: of its dependent sample, then of any reference."""
        kinds = (True, False) if self.independent_reference else (True,)
        tallies = [[Tally() for _ in kinds] for _ in self.estimators]
        for batch in self.simulator.batches(replications):
            for position, dependent in enumerate(kinds):
                columns = self.simulator.draw(batch, independent=not dependent).columns
                for row, number in enumerate(batch):
                    drawn = {name: values[row] for name, values in columns.items()}
                    self._replicate(number, drawn, dependent, [each[position] for each in tallies])
            progress((batch.stop - replications.start) / len(replications))
        return [tally for each in tallies for tally in each]

    def _replicate(
        self, number: int, drawn: Mapping[str, Floats], dependent: bool, tallies: list[Tally]
    ) -> None:
        sample = self.split.sample(drawn, self.simulator, dependent=dependent)
        sample, response = replace(sample, family=self.family), str(self.simulator.response)
        query = self.split.query(drawn, self.simulator)
        truth, observed = drawn[TRUTH][self.split.test], drawn[response][self.split.test]
        seed = (self.context.seed + number) % 2**32
        context = replace(self.context, seed=seed, diagnostics=self.level is not None)
        for (label, estimator), tally in zip(self.estimators.items(), tallies, strict=True):
            try:
                fit = estimator(sample, context)
            except InvalidInput as error:
                where = f"The estimator {label!r} failed in replication {number}"
                raise type(error)(f"{where}. {error}") from error
            predicted = fit.model.predict(query, self.level).columns
            errors = (np.asarray(predicted["prediction"]) - truth).ravel()
            coverage = (0.0, 0.0) if self.level is None else _coverage(predicted, truth, observed)
            tally.add(math.sqrt(errors @ errors / len(errors)), *coverage, fit.notes)


def _coverage(predicted: Columns, truth: Floats, observed: Floats) -> tuple[float, float]:
    """The shares of rows whose m, and whose response, lie wholly inside their intervals."""

    def covered(values: Floats, prefix: str) -> float:
        lower, upper = (np.asarray(predicted[prefix + end]) for end in ("lower", "upper"))
        inside = (lower <= values) & (values <= upper)
        return float(inside.reshape(len(values), -1).all(axis=1).mean())

    return covered(truth, "mean_"), covered(observed, "")
