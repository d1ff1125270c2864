"""The one rule by which both sides are timed. `peers/mgcv.R` states it again in R."""

import gc
import statistics
import time
from collections.abc import Callable
from typing import TypeVar

ENOUGH_SECONDS = 1.0
LONG_SECONDS = 3.0
BULKY_SECONDS = 0.01
MOST_RUNS = 30

Answer = TypeVar("Answer")


def timed(work: Callable[[], Answer], *, once: bool = False) -> tuple[float, Answer]:
    """The median time of the runs after the first, which counts only if it is a long one."""
    seconds: list[float] = []
    while True:
        started = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - started)
        if once or seconds[0] > LONG_SECONDS:
            return seconds[0], answer
        if sum(seconds[1:]) > ENOUGH_SECONDS or len(seconds) == MOST_RUNS:
            return statistics.median(seconds[1:]), answer
        # A large answer, even one held only by a cycle, would add to the next run's memory.
        del answer
        if seconds[-1] > BULKY_SECONDS:
            gc.collect()
