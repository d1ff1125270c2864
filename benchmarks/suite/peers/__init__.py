"""One adapter for each peer. The Python ones run in the environment of `requirements.txt`.

An adapter is a function, and its docstring goes into the table as what the peer ran. Those that
`host` times prepare, untimed, and return the work to time; the work returns its answer, or a
function that gives the answer untimed. Those that `upload_server` calls read a request's body.
"""

import importlib
from collections.abc import Callable
from typing import Any


def find_adapter(name: str) -> Callable[..., Any]:
    """The adapter named as "module.function"."""
    module, function = name.split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)


def what_ran(adapter: Callable[..., Any], arguments: dict[str, Any]) -> str:
    return " ".join(adapter.__doc__.split()).removesuffix(".").format(**arguments)
