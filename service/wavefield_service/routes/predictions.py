"""Predicting from a stored model."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from wavefield_service import examples
from wavefield_service.bodies import StrictRoute, content_type, read_body
from wavefield_service.codecs.tables import read_table
from wavefield_service.documentation import ARROW_REPLY, TABLE_FILES, TABLE_REPLY, request_body
from wavefield_service.replies import reply_type, table_reply
from wavefield_service.routes.parameters import LEVEL, Id, Level
from wavefield_service.runtime import runtime_of
from wavefield_store.predicting import predict_table
from wavefield_store.specs.tables import TableBody

# Below these sizes, handing the work to a thread costs more than doing it.
SMALL_BODY = 4096
FEW_ROWS = 64

Result = TypeVar("Result")

router = APIRouter(prefix="/v1/models", tags=["models"], route_class=StrictRoute)


@router.post(
    "/{id}/predict.arrow",
    name="predict_arrow",
    response_class=Response,
    responses=ARROW_REPLY,
    openapi_extra=request_body(TableBody, examples.QUERIES, TABLE_FILES),
)
@router.post(
    "/{id}/predict",
    responses=TABLE_REPLY,
    openapi_extra=request_body(TableBody, examples.QUERIES, TABLE_FILES),
)
async def predict(
    id: Id,
    request: Request,
    diagnostics: Annotated[
        bool, Query(description="Add standard errors, intervals and the estimator's own columns.")
    ] = False,
    level: Level = LEVEL,
) -> Response:
    """Predict each row of a table that holds the model's covariates.

    An id places the row on a node of the model's graph; a new node lists the ids that it touches
    in the column `neighbours`. Each row gets, in order, a `prediction` and `extrapolated`.
    """
    runtime = runtime_of(request)
    limits = runtime.store.limits
    media_type = reply_type(request)
    body = await read_body(request)
    model = await runtime.models.get(id)
    parsed = await _run(
        lambda: read_table(body, content_type(request), limits), quick=len(body) <= SMALL_BODY
    )

    def answer() -> Response:
        table, notes = predict_table(model, parsed.table, level if diagnostics else None, limits)
        return table_reply(table, media_type, [*parsed.notes, *notes])

    return await _run(answer, quick=len(parsed.table) <= FEW_ROWS and not model.layout.has_curves)


async def _run(work: Callable[[], Result], *, quick: bool) -> Result:
    return work() if quick else await run_in_threadpool(work)
