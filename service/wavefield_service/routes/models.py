"""Reading, moving and deleting models."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from wavefield_core.errors import InvalidInput
from wavefield_modelling.model_file.codec import decode_model
from wavefield_modelling.result_tables import coefficient_table, effect_table, node_table
from wavefield_service.bodies import StrictRoute, read_body
from wavefield_service.documentation import ARROW_REPLY, BINARY, TABLE_REPLY
from wavefield_service.replies import created, describe, page_of, reply_type, row_range, table_reply
from wavefield_service.report.page import CONTENT_POLICY, render_report
from wavefield_service.routes.parameters import (
    LEVEL,
    PAGE_SIZE,
    Id,
    Level,
    Limit,
    Offset,
    PageSize,
    PageToken,
)
from wavefield_service.runtime import TheStore, runtime_of
from wavefield_service.schemas import ModelPage, ModelSummary
from wavefield_store.items import Item, NewItem

MODEL_FILE = "application/octet-stream"

router = APIRouter(prefix="/v1/models", tags=["models"], route_class=StrictRoute)


@router.post(
    "",
    status_code=201,
    response_model=ModelSummary,
    openapi_extra={"requestBody": {"required": True, "content": {MODEL_FILE: BINARY}}},
)
async def import_model(request: Request, response: Response, store: TheStore) -> dict[str, Any]:
    """Store a model file that a Wavefield service exported. It is checked, and gets a new id."""
    content = await read_body(request)

    def keep() -> Item:
        summary = decode_model(content).summary
        try:
            ModelSummary.model_validate({"id": "", "created_at": 0} | summary)
        except ValidationError as error:
            raise InvalidInput("The model file's summary is malformed. Export it again.") from error
        return store.items.put(NewItem("model", content, summary))

    return created(await run_in_threadpool(keep), response)


@router.get("", response_model=ModelPage)
def list_models(
    store: TheStore, page_size: PageSize = PAGE_SIZE, page_token: PageToken = None
) -> dict[str, Any]:
    """List the models, newest first."""
    return page_of(*store.items.page("model", page_size, page_token))


@router.get("/{id}", response_model=ModelSummary)
def get_model(id: Id, store: TheStore) -> dict[str, Any]:
    """Say what was fitted, and how well."""
    return describe(store.items.get("model", id))


@router.get(
    "/{id}/effects.arrow", name="get_effects_arrow", response_class=Response, responses=ARROW_REPLY
)
@router.get("/{id}/effects", responses=TABLE_REPLY)
async def get_effects(
    id: Id,
    request: Request,
    points: Annotated[int, Query(ge=2, le=2000, description="The most points on an axis.")] = 200,
    level: Level = LEVEL,
) -> Response:
    """Read each term on a grid: `term`, its covariates, `effect`, `std_error`, `lower`, `upper`.

    These are on the scale of the link. A log or logit link adds their exponentials: `ratio`,
    `ratio_lower` and `ratio_upper`.
    """
    media_type = reply_type(request)
    model = await runtime_of(request).models.get(id)
    return await run_in_threadpool(
        lambda: table_reply(effect_table(model, points, level), media_type)
    )


@router.get(
    "/{id}/nodes.arrow", name="get_nodes_arrow", response_class=Response, responses=ARROW_REPLY
)
@router.get("/{id}/nodes", responses=TABLE_REPLY)
async def get_nodes(id: Id, request: Request, offset: Offset = 0, limit: Limit = None) -> Response:
    """Read each node or group: `id`, `n_rows`, `field`, `field_std_error` and `residual`."""
    media_type = reply_type(request)
    model = await runtime_of(request).models.get(id)
    return await run_in_threadpool(
        lambda: table_reply(row_range(node_table(model), offset, limit), media_type)
    )


@router.get("/{id}/coefficients", responses=TABLE_REPLY)
async def get_coefficients(id: Id, request: Request) -> Response:
    """Read the coefficients of a model that has them, such as a `sieve`."""
    media_type = reply_type(request)
    model = await runtime_of(request).models.get(id)
    return table_reply(coefficient_table(model), media_type)


@router.get("/{id}/report", response_class=HTMLResponse)
async def get_report(id: Id, request: Request) -> HTMLResponse:
    """Draw the model on one self-contained page."""
    model = await runtime_of(request).models.get(id)
    page = await run_in_threadpool(render_report, model, id)
    return HTMLResponse(page, headers={"Content-Security-Policy": CONTENT_POLICY})


@router.get(
    "/{id}/export",
    response_class=Response,
    responses={200: {"description": "The model file.", "content": {MODEL_FILE: BINARY}}},
)
def export_model(id: Id, store: TheStore) -> Response:
    """Download the model as one file, which any Wavefield service can import."""
    content = store.items.read("model", id)
    # The id was found, so it is one that the service made and is safe in a header.
    headers = {"Content-Disposition": f'attachment; filename="{id}.wavefield"'}
    return Response(content, headers=headers, media_type=MODEL_FILE)


@router.delete("/{id}", status_code=204)
async def delete_model(id: Id, request: Request) -> None:
    """Delete a model. Once this has answered, no API process predicts from it."""
    await runtime_of(request).models.delete(id)
