"""The cores that this process may use, and a map that spreads work over them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_allowance = 1


def allow_threads(count: int) -> None:
    """Set the allowance; a worker does so before each job, by how many cores are idle."""
    global _allowance
    _allowance = count


def available_threads() -> int:
    return _allowance


def thread_map(
    function: Callable[[Argument], Result], arguments: Iterable[Argument]
) -> list[Result]:
    """Apply a function that releases the interpreter lock; results keep their order.

    Divide the work the same way whatever the allowance, so that results do not depend on it.
    """
    arguments = list(arguments)
    if min(_allowance, len(arguments)) <= 1:
        return [function(argument) for argument in arguments]
    with ThreadPoolExecutor(_allowance) as pool:
        return list(pool.map(function, arguments))


def thread_slices(function: Callable[[slice], Result], length: int, step: int) -> list[Result]:
    """`thread_map` over the consecutive slices, of `step` items at most, that cover `length`."""
    starts = range(0, length, step)
    return thread_map(function, (slice(start, min(start + step, length)) for start in starts))
