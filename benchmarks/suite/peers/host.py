"""Times one Python adapter: `python -m benchmarks.suite.peers.host ADAPTER FOLDER once|repeat`."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.suite.peers import find_adapter, what_ran
from benchmarks.suite.timing import timed


def main(name: str, folder: str, mode: str) -> None:
    adapter = find_adapter(name)
    exchange = Path(folder)
    arguments = json.loads((exchange / "arguments.json").read_text())
    work = adapter(**arguments, **np.load(exchange / "arrays.npz"))
    seconds, answer = timed(work, once=mode == "once")
    np.asarray(answer() if callable(answer) else answer, dtype=float).tofile(exchange / "answer")
    (exchange / "outcome").write_text(f"{seconds}\n{what_ran(adapter, arguments)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
