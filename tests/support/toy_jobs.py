"""Handlers that cost nothing and misbehave on request, for tests of the runner."""

import os
import signal
import time

from wavefield_core.errors import InvalidInput
from wavefield_core.threads import available_threads
from wavefield_store.errors import Unavailable
from wavefield_store.items import NewItem
from wavefield_worker.handler import SplitJob, WholeJob


def act(task):
    request = task.request
    task.progress(0.5)
    time.sleep(request.get("sleep", 0))
    match request.get("do"):
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "refuse":
            raise InvalidInput("Column x is not numeric.")
        case "raise":
            raise KeyError(request["private"])
        case "outage":
            raise Unavailable("The file store cannot be reached.")
        case "hoard":
            hoard = b"x" * request["bytes"]
            time.sleep(60 * bool(hoard))
        case "hold the interpreter":
            sum(range(10**12))


class Whole(WholeJob):
    def run(self, task):
        act(task)
        summary = {"pid": os.getpid(), "threads": available_threads(), "niceness": os.nice(0)}
        return NewItem("model", b"whole", summary)


class Split(SplitJob):
    def run_part(self, task):
        act(task)
        return f"{task.part}:{available_threads()}\n".encode()

    def combine(self, task, parts):
        return NewItem("table", b"".join(parts), {})


HANDLERS = {"fit": Whole(), "study": Split()}
