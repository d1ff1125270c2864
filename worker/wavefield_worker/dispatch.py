"""Chooses between the two ways to run. Celery is imported only by the one that uses it."""

from wavefield_store.store import Store
from wavefield_worker.dispatcher import Dispatcher
from wavefield_worker.local_workers import LocalWorkers
from wavefield_worker.template import Template


def open_dispatcher(store: Store) -> Dispatcher:
    """Local workers begin to warm up here, so call this before importing the numerics."""
    if store.settings.broker_url:
        from wavefield_worker.broker import CeleryDispatcher

        return CeleryDispatcher(store)
    return LocalWorkers(store, Template(store.settings))
