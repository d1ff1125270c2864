"""The body of a request to fit a model."""

from collections import Counter
from typing import Annotated, Self

from pydantic import Field, StrictBool, model_validator

from wavefield_formats.columns.curves import MOST_POINTS
from wavefield_formats.graphs.join import UnknownNodes
from wavefield_modelling.specs.base import Spec
from wavefield_modelling.specs.curve_spec import CurveSpec
from wavefield_modelling.specs.estimators.registry import Estimator
from wavefield_modelling.specs.family_choice import FamilyChoice, check_sizes_suit
from wavefield_modelling.specs.references import GraphReference, TableReference

NEIGHBOURS_COLUMN = "neighbours"
MOST_LAGS = 14

ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]


class FitSpec(Spec):
    """What to fit, and to which data."""

    table: TableReference
    """The id of a stored table, or the JSON body that would create one."""
    graph: GraphReference | None = None
    """The id of a stored graph, or the JSON body that would create one."""
    id_column: ColumnName = "id"
    """The column whose values name the graph's nodes. With no graph, `adaptive` takes rows with
    the same id as a group."""
    response: ColumnName
    """The column to predict. A row with no response is not learned from, and can be predicted."""
    covariates: list[ColumnName] = Field(default=[], max_length=1000)
    """The numbers, categories (text or booleans) or curves to predict from. A series needs none,
    and nor does `adaptive` with a graph or groups."""
    estimator: Estimator | None = None
    """The estimator and its options; by default `adaptive`, or `functional` for curves."""
    family: FamilyChoice = "auto"
    """The law of the response, for `adaptive`. `auto` chooses it from the data."""
    exposure_column: ColumnName | None = None
    """A column of expected counts, population or time at risk, which multiplies a rate."""
    trials_column: ColumnName | None = None
    """A column of trials, out of which the response is the number of successes."""
    categorical: list[ColumnName] = Field(default=[], max_length=1000)
    """Numeric covariates to treat as categories."""
    weight_column: ColumnName | None = None
    """A column of row weights, inversely proportional to noise variance; 0 leaves a row out."""
    filter: dict[str, StrictBool | int | float | str] = Field(default={}, max_length=100)
    """Keep only the rows that have these values, such as `{"replication": 0}`."""
    curves: dict[str, CurveSpec] = Field(default={}, max_length=100)
    """Curves that are spread over several columns, or have their own grid, by name."""
    period: int | None = Field(default=None, ge=2, le=MOST_POINTS)
    """Take the response as one long series, and forecast each run of this many rows as a curve."""
    lags: int = Field(default=1, ge=1, le=MOST_LAGS)
    """With a `period`, how many earlier periods each is forecast from."""
    serial: bool | None = None
    """Whether the rows are in time order. By default the curve estimators look and report."""
    unknown_nodes: UnknownNodes = "error"
    """What to do with nodes that the table lacks. `keep`, for `adaptive`, can predict them."""
    cross_validate: bool = False
    """Also report error and coverage on five random folds and five regions, by refitting."""
    fold_column: ColumnName | None = None
    """Cross-validate on the folds that this column labels. A row with no label is never hidden."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Fixes every random choice, so that the same request gives the same model."""

    @property
    def size_column(self) -> str | None:
        return self.exposure_column or self.trials_column

    @property
    def size_field(self) -> str | None:
        """The field that names `size_column`."""
        return self.size_column and ("trials_column" if self.trials_column else "exposure_column")

    @model_validator(mode="after")
    def _family_suits_sizes(self) -> Self:
        check_sizes_suit(
            self.family,
            exposure=self.exposure_column and "exposure_column",
            trials=self.trials_column and "trials_column",
        )
        return self

    @model_validator(mode="after")
    def _series_is_complete(self) -> Self:
        if self.period is not None and self.fold_column is not None:
            raise ValueError(
                "a series is held out by whole periods, not by rows; use cross_validate in place "
                "of fold_column"
            )
        if self.period is None and self.lags != 1:
            raise ValueError("lags counts periods of a series; give its period too")
        if self.period is not None and self.graph is not None:
            raise ValueError("the rows of a series are not nodes; remove period or graph")
        return self

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        for name, count in Counter(self.covariates).items():
            if count > 1:
                raise ValueError(f"covariates lists {name!r} {count} times; list it once")
        if self.response in self.covariates:
            raise ValueError(f"{self.response!r} is the response, so remove it from covariates")
        for name in self.categorical:
            if name not in self.covariates:
                raise ValueError(f"categorical names {name!r}, so add it to covariates too")
        for name in self.curves:
            if name not in (self.response, *self.covariates):
                raise ValueError(f"curves declares {name!r}; use it as a covariate or the response")
        in_predict_body = (self.id_column, self.size_column, *self.covariates)
        if self.graph is not None and NEIGHBOURS_COLUMN in in_predict_body:
            raise ValueError(
                f"the column name {NEIGHBOURS_COLUMN!r} is reserved for the nodes that a new node "
                "touches; rename the column"
            )
        return self
