"""What the API needs of whatever gets its jobs computed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from wavefield_store.jobs import Job


class Dispatcher(ABC):
    def __init__(self) -> None:
        self._listeners: list[Callable[[str], None]] = []

    @abstractmethod
    def start(self) -> None:
        """Begin in the background, and return at once."""

    @abstractmethod
    def announce(self, job: Job) -> None:
        """Say that a job was queued. This neither waits nor raises: a lost call is made up for."""

    @abstractmethod
    def status(self) -> dict[str, Any]:
        """`mode` and `ready` (would a job start at once?), without waiting for anything."""

    @abstractmethod
    def stop(self) -> None:
        """Hand back any running jobs to the queue."""

    def on_finish(self, listener: Callable[[str], None]) -> None:
        """Call `listener`, from any thread, with the id of a job that may have ended.

        This is a hint to read the job's record. Some endings bring no call, so poll as well.
        """
        self._listeners.append(listener)

    def _tell_listeners(self, job_id: str) -> None:
        for listener in self._listeners:
            listener(job_id)
