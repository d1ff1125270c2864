"""The HTTP routes, a module for each resource."""

from wavefield_service.routes import (
    fits,
    graphs,
    jobs,
    models,
    operations,
    predictions,
    simulations,
    studies,
    tables,
)

# Routes are tried in order, so the one that must answer fastest comes first.
ROUTERS = [
    predictions.router,
    tables.router,
    graphs.router,
    fits.router,
    simulations.router,
    studies.router,
    jobs.router,
    models.router,
    operations.router,
]
