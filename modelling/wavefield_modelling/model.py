"""A stored model: the fitted numerics, and all else that answering for it needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from wavefield_core.estimators.predictor import Predictor
from wavefield_core.estimators.report_sample import ReportSample
from wavefield_modelling.input_schema import InputSchema


@dataclass(frozen=True, eq=False)
class Model:
    """`ids` names the predictor's nodes, or the sample's rows where predictions refer to those.

    A group or a row with no id has "".
    """

    predictor: Predictor
    schema: InputSchema
    ids: pa.StringArray | None
    report_sample: ReportSample
    summary: dict[str, Any]

    @cached_property
    def node_of(self) -> dict[str | None, int]:
        """The node that each id names. A null id is a place off the graph, -1."""
        ids = self.ids.to_pylist() if self.ids is not None and self.predictor.uses_graph else []
        return {None: -1} | dict(zip(ids, range(len(ids)), strict=True))

    def check(self) -> None:
        """Raise ValueError unless the parts belong together."""
        self.predictor.check()
        if [each.name for each in self.schema.covariates] != self.summary["covariates"]:
            raise ValueError("the schema and the summary name different covariates")
        n_named = self.summary["n_rows"] if self.predictor.names_rows else self.predictor.n_nodes
        if n_named and (self.ids is None or len(self.ids) != n_named):
            raise ValueError("the ids do not match the nodes or rows")
