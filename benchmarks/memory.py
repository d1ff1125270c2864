"""The peak resident memory of other processes, sampled from a thread."""

import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil

PAUSE_SECONDS = 0.005
# Looking for new processes costs a hundred times more than reading a known one.
SAMPLES_PER_SEARCH = 50


class PeakMemory:
    """Watches, for the length of a `with` block, the processes that `find` lists."""

    def __init__(self, find: Callable[[], list[psutil.Process]]) -> None:
        self._find = find
        self._processes: list[psutil.Process] = []
        self._first: dict[int, int] = {}
        self._peak: dict[int, int] = {}
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._processes = self._find()
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._thread.join()
        self._sample()

    @property
    def megabytes(self) -> float:
        """The peak of the largest process."""
        return max(self._peak.values(), default=0) / 1e6

    @property
    def added_megabytes(self) -> float:
        """The most that any process grew."""
        return max((self._peak[pid] - first for pid, first in self._first.items()), default=0) / 1e6

    def _watch(self) -> None:
        for count in itertools.count(1):
            if self._finished.wait(PAUSE_SECONDS):
                return
            if count % SAMPLES_PER_SEARCH == 0:
                self._processes = self._find()
            self._sample()

    def _sample(self) -> None:
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                size = process.memory_info().rss
                self._first.setdefault(process.pid, size)
                self._peak[process.pid] = max(size, self._peak.get(process.pid, 0))
