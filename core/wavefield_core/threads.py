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
