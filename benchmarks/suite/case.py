"""A case is a named function from a `Setting` to rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from benchmarks.suite.rows import Row
from benchmarks.suite.service import Service

Size = Literal["small", "large"]
NEVER_SHRUNK_BELOW = 1000


@dataclass(frozen=True)
class Setting:
    service: Service
    folder: Path
    rng: np.random.Generator
    shrink: int

    def count(self, full: int) -> int:
        return max(full // self.shrink, min(full, NEVER_SHRUNK_BELOW))


class Case:
    def __init__(
        self, name: str, size: Size, rows: Callable[..., Iterable[Row]], *arguments: Any
    ) -> None:
        self.name, self.size = name, size
        self._rows, self._arguments = rows, arguments

    def run(self, setting: Setting) -> Iterable[Row]:
        return self._rows(setting, *self._arguments)
