"""The FastAPI application."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from wavefield_service.documentation import build_document
from wavefield_service.errors import add_error_handlers
from wavefield_service.routes import ROUTERS

DESCRIPTION = """\
Nonparametric regression on dependent data: values on the nodes of a graph, or curves in sequence.

Store a table and a graph, start a fit, wait for the job, then predict from the model. The examples
run as they stand: try **Start Fit**, and give the `result.id` of its reply to **Predict**.
"""

Lifespan = Callable[[FastAPI], AbstractAsyncContextManager[dict[str, Any]]]


def create_app(lifespan: Lifespan | None = None) -> FastAPI:
    """`lifespan` yields the `runtime` that routes use; without it the app can describe itself."""
    app = FastAPIOffline(
        title="Wavefield",
        version=version("wavefield"),
        description=DESCRIPTION,
        redoc_url=None,
        lifespan=lifespan,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # Swagger's default is to send the document's address to a validator on the internet.
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    for router in ROUTERS:
        app.include_router(router)
    add_error_handlers(app)
    app.openapi = cache(lambda: build_document(app))  # type: ignore[method-assign]
    return app
