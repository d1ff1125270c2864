"""Predicting from a stored model."""

from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams

from wavefield_formats.tables.parsed import Parsed
from wavefield_formats.tables.table_codec import read_table
from wavefield_modelling.predict import predict
from wavefield_modelling.specs.table_bodies import TableBody
from wavefield_service import examples
from wavefield_service.bodies import content_type, read_body, refuse_unknown_parameters
from wavefield_service.documentation import ARROW_REPLY, TABLE_FILES, TABLE_REPLY, request_body
from wavefield_service.replies import reply_type, table_reply
from wavefield_service.routes.parameters import LEVEL, Id, Level
from wavefield_service.runtime import runtime_of
from wavefield_service.validation import InvalidFields

# Below these sizes, handing the work to a thread costs more than doing it.
SMALL_BODY = 4096
FEW_ROWS = 64
FEW_COMPARISONS = 20_000


class PredictOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    diagnostics: Annotated[
        bool, Query(description="Add standard errors, intervals and the estimator's own columns.")
    ] = False
    level: Level = LEVEL
    exceeds: Annotated[
        float | None,
        Query(
            allow_inf_nan=False,
            description="Add `exceedance`: the probability that the rate, or else the expected "
            "value, is above this. For `adaptive`.",
        ),
    ] = None
    explain: Annotated[
        bool, Query(description="Add the parts of the linear predictor. For `adaptive`.")
    ] = False


@lru_cache(maxsize=64)
def _read_options(query: bytes) -> PredictOptions:
    given = QueryParams(query)
    refuse_unknown_parameters(given, list(PredictOptions.model_fields))
    try:
        return PredictOptions.model_validate(dict(given))
    except ValidationError as error:
        raise InvalidFields.of_parameters(error.errors()) from None


class _PlainRoute(APIRoute):
    """Passes the arguments itself, since FastAPI's injection would slow one row by a fifth."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            options = _read_options(request.scope["query_string"])
            return await answer_predict(request.path_params["id"], request, options)

        return handle


router = APIRouter(prefix="/v1/models", tags=["models"], route_class=_PlainRoute)


@router.post(
    "/{id}/predict.arrow",
    name="predict_arrow",
    response_class=Response,
    responses=ARROW_REPLY,
    openapi_extra=request_body(TableBody, examples.QUERIES, TABLE_FILES),
)
@router.post(
    "/{id}/predict",
    name="predict",
    responses=TABLE_REPLY,
    openapi_extra=request_body(TableBody, examples.QUERIES, TABLE_FILES),
)
async def answer_predict(
    id: Id, request: Request, options: Annotated[PredictOptions, Query()]
) -> Response:
    """Predict each row of a table that holds the model's covariates, and any exposure or trials.

    An id places the row on a node of the model's graph; a new node lists the ids that it touches
    in the column `neighbours`. Each row gets, in order, a `prediction` and `extrapolated`.
    """
    runtime = runtime_of(request)
    limits, level = runtime.limits, options.level if options.diagnostics else None
    media_type = reply_type(request)
    body = await read_body(request)
    model = await runtime.models.get(id)

    def read() -> Parsed:
        return read_table(body, content_type(request), limits)

    def reply_to(parsed: Parsed) -> Response:
        result = predict(
            model,
            parsed.table,
            level=level,
            exceeds=options.exceeds,
            explain=options.explain,
            limits=limits,
        )
        return table_reply(result.table, media_type, [*parsed.notes, *result.notes])

    if len(body) > SMALL_BODY:
        return await run_in_threadpool(lambda: reply_to(read()))
    parsed = read()
    n_rows = len(parsed.table)
    # A model that names rows compares each one asked with all that it learned from.
    comparisons = n_rows * model.summary["n_rows"] if model.predictor.names_rows else 0
    if n_rows > FEW_ROWS or comparisons > FEW_COMPARISONS:
        return await run_in_threadpool(reply_to, parsed)
    return reply_to(parsed)
