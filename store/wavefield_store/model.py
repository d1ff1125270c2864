"""A stored model: the fitted numerics, and all else that answering for it needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from wavefield_core.regression.fitted import Fitted
from wavefield_core.regression.portrait import Portrait
from wavefield_store.layout import Layout


@dataclass(frozen=True, eq=False)
class Model:
    """`ids` names the rows of the fit, in the sample's order, where predictions need them."""

    fitted: Fitted
    layout: Layout
    ids: pa.StringArray | None
    portrait: Portrait
    summary: dict[str, Any]

    @cached_property
    def node_of(self) -> dict[str | None, int]:
        """The node that each id names. A null id is a place off the graph, -1."""
        ids = self.ids.to_pylist() if self.ids is not None and self.fitted.uses_graph else []
        return {None: -1} | dict(zip(ids, range(len(ids)), strict=True))

    def check(self) -> None:
        """Raise ValueError unless the parts belong together."""
        self.fitted.check()
        if [each.name for each in self.layout.covariates] != self.summary["covariates"]:
            raise ValueError("the layout and the summary name different covariates")
        needs_ids = self.fitted.uses_graph or self.fitted.names_rows
        if needs_ids and (self.ids is None or len(self.ids) != self.summary["n_rows"]):
            raise ValueError("the ids do not match the rows")
