"""Liveness, readiness and metrics."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse

from wavefield_service.runtime import runtime_of
from wavefield_service.schemas import Health, Readiness
from wavefield_store.errors import Unavailable

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def get_health(request: Request) -> Health:
    """Answer if the process is alive."""
    return Health(status="ok", version=request.app.version)


@router.get("/readyz")
def get_readiness(request: Request) -> Readiness:
    """Answer if requests can be served. The broker may be down: jobs then wait in the database."""
    runtime = runtime_of(request)
    runtime.store.ping()
    jobs = runtime.dispatcher.status()
    if jobs["mode"] == "embedded" and not jobs["ready"]:
        raise Unavailable("The workers are still starting. Try again in a moment.")
    return Readiness(status="ok", version=request.app.version, jobs=jobs)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> PlainTextResponse:
    """Give latencies, the queue's depth and its oldest job's age, for Prometheus."""
    exposition = runtime_of(request).metrics.exposition()
    return PlainTextResponse(exposition, media_type="text/plain; version=0.0.4")
