"""Starting a fit."""

from fastapi import APIRouter, Request, Response

from wavefield_service import examples
from wavefield_service.bodies import StrictRoute
from wavefield_service.documentation import JOB_REPLIES, request_body
from wavefield_service.schemas import JobStatus
from wavefield_service.starting import IdempotencyKey, Inputs, JobOrder, Prefer, start_job
from wavefield_store.binding import bind
from wavefield_store.specs.fit import FitSpec
from wavefield_worker.fit_job import check_fit

router = APIRouter(prefix="/v1/fits", tags=["fits"], route_class=StrictRoute)


@router.post(
    "", status_code=202, responses=JOB_REPLIES, openapi_extra=request_body(FitSpec, examples.FITS)
)
async def start_fit(
    request: Request, response: Response, prefer: Prefer = None, key: IdempotencyKey = None
) -> JobStatus:
    """Fit a model. Once the job has succeeded, its result is the model."""
    return await start_job(request, response, "fit", FitSpec, _prepare, prefer=prefer, key=key)


def _prepare(spec: FitSpec, inputs: Inputs) -> JobOrder:
    table = inputs.table(spec.table)
    graph = None if spec.graph is None else inputs.graph(spec.graph)
    check_fit(spec, bind(spec, table, graph), inputs.store.limits)
    return JobOrder(inputs.queued(spec))
