"""Starting a job of any kind: validate, refuse what can be refused, queue, and maybe wait."""

import hashlib
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
import pyarrow as pa
from fastapi import Header, Request, Response
from starlette.concurrency import run_in_threadpool

from wavefield_service.bodies import content_type, read_body
from wavefield_service.codecs.media import JSON, UnsupportedMediaType, split_content_type
from wavefield_service.codecs.tables import read_json
from wavefield_service.runtime import runtime_of
from wavefield_service.schemas import JobStatus
from wavefield_service.validation import Body, validate
from wavefield_store.errors import Conflict, Unavailable
from wavefield_store.graphs import NamedGraph, load_graph, new_graph
from wavefield_store.items import Item, NewItem
from wavefield_store.jobs import Job, JobKind
from wavefield_store.specs.fit import FitSpec
from wavefield_store.specs.graphs import graph_from_json
from wavefield_store.specs.simulation import SimulationSpec
from wavefield_store.store import Store
from wavefield_store.tables import load_table, new_table, table_from_json

LONGEST_WAIT = 60
_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?0*([0-9]{1,9})', re.IGNORECASE)
# Retries that race each other take turns, so that only the first stores an inline table.
_KEY_LOCKS = [threading.Lock() for _ in range(64)]

Prefer = Annotated[
    str | None,
    Header(
        alias="Prefer",
        description=f"`wait=N` holds the reply until the job ends, for up to {LONGEST_WAIT} s.",
        openapi_examples={"wait": {"summary": "Wait for the result", "value": "wait=30"}},
    ),
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Any text of your choice. A repeat of the request gets the same job.",
    ),
]

Reference = str | dict[str, Any]


class Inputs:
    """The tables and graphs of a request. An inline body is stored only once it is `queued`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.ids: list[str] = []
        self._inline: dict[int, NewItem] = {}
        self._stored: list[Item] = []

    def table(self, reference: Reference) -> pa.Table:
        if isinstance(reference, str):
            return load_table(self.store, reference)
        parsed = table_from_json(reference, self.store.limits)
        self._inline[id(reference)] = new_table(parsed.table, parsed.notes)
        return parsed.table

    def graph(self, reference: Reference) -> NamedGraph:
        if isinstance(reference, str):
            return load_graph(self.store, reference)
        named = graph_from_json(
            reference, weights=False, store=self.store, limits=self.store.limits
        )
        self._inline[id(reference)] = new_graph(named)
        return named

    def queued(self, spec: FitSpec | SimulationSpec) -> dict[str, Any]:
        """The request with the ids of its table and graph, which were read before."""
        ids = {"table": self._keep(spec.table), "graph": self._keep(spec.graph)}
        return spec.model_dump(mode="json", exclude_unset=True, exclude=set(ids)) | ids

    def _keep(self, reference: Reference | None) -> str | None:
        """The id of a table or graph, which cannot be deleted until the job ends."""
        if reference is None:
            return None
        if not isinstance(reference, str):
            self._stored.append(self.store.items.put(self._inline[id(reference)]))
            reference = self._stored[-1].id
        self.ids.append(reference)
        return reference

    def discard(self) -> None:
        for item in self._stored:
            # The job may have been recorded even though the database's answer was lost.
            with suppress(Unavailable, Conflict):
                self.store.items.delete(item.kind, item.id)


@dataclass(frozen=True)
class JobOrder:
    """A checked request, with ids in place of inline bodies."""

    request: dict[str, Any]
    n_parts: int = 1


async def start_job(
    request: Request,
    response: Response,
    kind: JobKind,
    spec_type: type[Body],
    prepare: Callable[[Body, Inputs], JobOrder],
    *,
    prefer: str | None,
    key: str | None,
) -> JobStatus:
    """`prepare` runs in a thread, and raises InvalidInput for what it can refuse."""
    media_type, charset = split_content_type(content_type(request))
    if media_type != JSON:
        raise UnsupportedMediaType(
            f"This route takes JSON: send the header 'Content-Type: {JSON}'. Upload a table in "
            "another format to /v1/tables first, and give its id."
        )
    runtime = runtime_of(request)
    store = runtime.store
    content = await read_body(request)

    def submit() -> Job:
        body = read_json(content, charset, store.limits)
        spec = validate(spec_type, body)
        idempotency = None if key is None else (key, _fingerprint(kind, body))
        with ExitStack() as stack:
            if idempotency is not None:
                stack.enter_context(_KEY_LOCKS[hash(key) % len(_KEY_LOCKS)])
                if earlier := store.jobs.replay(*idempotency):
                    return earlier
            inputs = Inputs(store)
            try:
                order = prepare(spec, inputs)
                job = store.jobs.submit(
                    kind,
                    order.request,
                    inputs=inputs.ids,
                    n_parts=order.n_parts,
                    idempotency=idempotency,
                )
            except Exception:
                inputs.discard()
                raise
        runtime.dispatcher.announce(job)
        return job

    status = await await_job(request, response, await run_in_threadpool(submit), prefer)
    response.headers["Location"] = f"/v1/jobs/{status.id}"
    if status.finished_at and "Preference-Applied" in response.headers:
        response.status_code = 200
    return status


async def await_job(
    request: Request, response: Response, job: Job, prefer: str | None
) -> JobStatus:
    """The job's status, after as long a wait as `prefer` asks for (RFC 7240)."""
    if asked := _WAIT.search(prefer or ""):
        seconds = min(int(asked[1]), LONGEST_WAIT)
        job = await runtime_of(request).watch.wait(job, seconds)
        response.headers["Preference-Applied"] = f"wait={seconds}"
    return JobStatus.of(job)


def _fingerprint(kind: str, body: object) -> str:
    return hashlib.sha256(orjson.dumps([kind, body], option=orjson.OPT_SORT_KEYS)).hexdigest()
