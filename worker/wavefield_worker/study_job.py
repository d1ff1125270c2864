"""The job that runs a study, in chunks of replications."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import orjson
import pyarrow as pa

from wavefield_core.studies.study import Study
from wavefield_core.studies.tally import Tally
from wavefield_store.items import NewItem
from wavefield_store.simulation_nodes import load_nodes
from wavefield_store.specs.study import StudySpec
from wavefield_store.store import Store
from wavefield_store.tables import new_table
from wavefield_store.wording import counted, quoted
from wavefield_worker.handler import SplitJob, Task

# A worker keeps a study's set-up between chunks, and frees it when none has come for this long.
KEEP_SECONDS = 10


class StudyJob(SplitJob):
    def __init__(self) -> None:
        self._release: threading.Timer | None = None

    def run_part(self, task: Task) -> bytes:
        spec, study, _ = self._prepared(task)
        total = spec.simulation.replications
        start, stop = (total * part // task.n_parts for part in (task.part, task.part + 1))
        try:
            return orjson.dumps(study.run(range(start, stop), task.progress))
        finally:
            self._release_later()

    def combine(self, task: Task, parts: Sequence[bytes]) -> NewItem:
        spec, study, notes = self._prepared(task)
        self._release_later()
        rows = [(label, sample) for label in spec.estimators for sample in spec.samples]
        tallies = [Tally() for _ in rows]
        for part in parts:
            for tally, fields in zip(tallies, orjson.loads(part), strict=True):
                tally.merge(Tally(**fields))

        scores = ["rmse_mean", "rmse_sd"]
        if spec.coverage:
            scores += ["mean_coverage", "prediction_coverage"]
        labels, samples = zip(*rows, strict=True)
        columns = {"estimator": pa.array(labels), "sample": pa.array(samples)} | {
            score: pa.array([getattr(tally, score) for tally in tallies], pa.float64())
            for score in scores
        }
        from_fits = [
            f"{counted(tally.n_with_notes, 'fit')} of {quoted(label)} on the {sample} sample had "
            f"notes. The first: {tally.note}"
            for (label, sample), tally in zip(rows, tallies, strict=True)
            if tally.n_with_notes
        ]
        return new_table(
            pa.table(columns),
            [*notes, *study.simulator.notes(), *from_fits],
            study=spec.model_dump(mode="json"),
            n_learning_rows=len(study.split.learning),
            n_test_rows=len(study.split.test),
        )

    def _prepared(self, task: Task) -> tuple[StudySpec, Study, list[str]]:
        if self._release is not None:
            self._release.cancel()
        return _prepare(task.store, orjson.dumps(task.request))

    def _release_later(self) -> None:
        self._release = threading.Timer(KEEP_SECONDS, _prepare.cache_clear)
        self._release.daemon = True
        self._release.start()


@lru_cache(maxsize=1)
def _prepare(store: Store, request: bytes) -> tuple[StudySpec, Study, list[str]]:
    """Stored graphs and tables never change, so the request's text identifies the set-up."""
    spec = StudySpec.model_validate(orjson.loads(request))
    nodes = load_nodes(store, spec.simulation)
    return spec, spec.prepare(nodes.graph, nodes.columns, store.limits), nodes.notes
