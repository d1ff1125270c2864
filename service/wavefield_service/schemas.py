"""The JSON replies. A field's docstring is its description in the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from wavefield_core.families import FamilyName, Link
from wavefield_store.jobs import Job, JobKind, JobState


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class FieldError(Reply):
    """One fault in a request."""

    detail: str
    """What is wrong."""
    pointer: str | None = None
    """Where in the body, as a JSON pointer."""
    parameter: str | None = None
    """Which query parameter or header."""


class Problem(Reply):
    """An error, as RFC 9457 lays it out."""

    type: str
    """A stable name for the kind of error, such as `urn:wavefield:problem:invalid-input`."""
    title: str
    """The name of the HTTP status."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause, the place and the remedy."""
    errors: list[FieldError] = []
    """The faulty fields, where the request's form is wrong."""


class ItemReply(Reply):
    id: str
    """Names it in paths and in other requests."""
    created_at: datetime
    """When it was stored."""
    notes: list[str]
    """What the service changed, left out or decided, in plain words."""


class Column(Reply):
    """A column of a stored table."""

    name: str
    """Its name, as given."""
    type: str
    """What it holds, such as `number`, `integer`, `text`, `boolean` or `list`."""


class TableSummary(ItemReply):
    """A stored table. One that a simulation or study made has further entries about it."""

    model_config = ConfigDict(extra="allow")

    n_rows: int
    """The number of rows."""
    columns: list[Column]
    """The columns, in order."""


class GraphCounts(Reply):
    """The size and connectedness of a simple undirected graph."""

    n_nodes: int
    """The number of nodes."""
    n_edges: int
    """The number of edges; a pair of nodes counts once."""
    n_components: int
    """The number of connected pieces, islands included."""
    n_islands: int
    """The number of nodes with no neighbour."""


class GraphSummary(GraphCounts, ItemReply):
    """A stored graph."""

    model_config = ConfigDict(extra="allow")


class Score(Reply):
    """How well held-out rows were predicted."""

    rmse: float | None
    """The root mean squared error."""
    linear_rmse: float | None
    """The same for a generalised linear model of the same family, covariates and folds."""
    deviance: float | None = None
    """The mean deviance of the model's family. Null for a model of an earlier release."""
    linear_deviance: float | None = None
    """The same for the generalised linear model."""
    coverage: float | None
    """The share of responses inside their 95% prediction interval or band."""
    n_rows: int
    """The number of rows scored."""


OptionalScore = Annotated[Score | None, Field(exclude_if=lambda score: score is None)]


class CrossValidation(Reply):
    """Cross-validation of the whole fit, tuning included. What was not asked for is absent."""

    random: OptionalScore = None
    """On five random folds of nodes: the error at a gap among observed nodes."""
    regions: OptionalScore = None
    """On five connected regions, or runs if there is no graph: the error in new territory."""
    fold_column: OptionalScore = None
    """On the folds of the request's `fold_column`."""


class Outlier(Reply):
    """A row that the fit gave less weight."""

    id: str | None
    """Its id, if it has one."""
    place: str
    """Where it is in the table as that was sent, such as `line 12` or `row 11`."""
    response: float
    """Its value of the response."""
    weight: float
    """The share of its weight that it kept."""


class ModelSummary(ItemReply):
    """What was fitted, and how well. Each estimator adds entries of its own, such as `terms`."""

    model_config = ConfigDict(extra="allow")

    estimator: dict[str, Any]
    """The estimator's `type` and every option, given or chosen."""
    family: FamilyName = "gaussian"
    """The law of the response, given or chosen."""
    link: Link = "identity"
    """The function of the mean on whose scale the effects add up."""
    response: str
    """What the model predicts."""
    covariates: list[str]
    """What a predict body must hold."""
    exposure_column: str | None = None
    """The column of exposures, which a predict body must hold too."""
    trials_column: str | None = None
    """The column of trials, which a predict body must hold too."""
    id_column: str
    """The column in which a predict body may give ids."""
    table_id: str
    """The table that it was fitted to, which may since have been deleted."""
    graph_id: str | None
    """The graph that it was fitted on, which may since have been deleted."""
    seed: int
    """The seed of the fit."""
    n_rows: int
    """The number of rows, after any filter."""
    n_rows_used: int
    """The number of rows learned from."""
    graph: GraphCounts | None
    """The graph after it was joined to the table."""
    cross_validation: CrossValidation | None = None
    """Present where the fit asked for `cross_validate` or gave a `fold_column`."""
    outliers: list[Outlier] | None = None
    """The rows that were discounted, worst first: at most 1,000 of `n_outliers`. Null for a model
    of an earlier release."""
    request: dict[str, Any] | None = None
    """The request as it ran, which can be posted again. Null for a model of an earlier release."""


class JobResult(Reply):
    """What a job made."""

    id: str
    """The id of the model or table."""
    url: str
    """Its path on this service."""


class JobStatus(Reply):
    """A fit, simulation or study."""

    id: str
    """Names the job in paths."""
    kind: JobKind
    """What the job does."""
    state: JobState
    """`queued` and `running` change; the other three are final."""
    progress: float
    """The share done, from 0 to 1."""
    result: JobResult | None
    """Set once the job has succeeded."""
    error: Problem | None
    """Set once the job has failed."""
    created_at: datetime
    """When it was accepted."""
    started_at: datetime | None
    """When a worker first took it."""
    finished_at: datetime | None
    """When it ended."""
    attempts: int
    """How many times a worker has taken it."""

    @classmethod
    def of(cls, job: Job) -> Self:
        result = {"id": job.result_id, "url": f"/v1/{job.result_kind}s/{job.result_id}"}
        return cls.model_validate(vars(job) | {"result": result if job.result_id else None})


class Page(Reply):
    next_page_token: str | None
    """Send as `page_token` for the next page; null on the last."""


class TablePage(Page):
    items: list[TableSummary]
    """The tables, newest first."""


class GraphPage(Page):
    items: list[GraphSummary]
    """The graphs, newest first."""


class ModelPage(Page):
    items: list[ModelSummary]
    """The models, newest first."""


class JobPage(Page):
    items: list[JobStatus]
    """The jobs, newest first."""


class TableReply(Reply):
    """A table in JSON."""

    columns: dict[str, list[Any]]
    """The values of each column, by name; a missing value is null and a curve is a list."""
    notes: list[str]
    """What to know about these values, in plain words."""


class Health(Reply):
    """The process is alive."""

    status: Literal["ok"]
    """Anything else is answered with an error."""
    version: str
    """The release of Wavefield."""


class Readiness(Health):
    """The process can serve requests."""

    jobs: dict[str, Any]
    """How jobs are run (`mode`), and whether one would start at once (`ready`)."""
