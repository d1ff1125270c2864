"""The cost of JSON itself."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson


def parse_and_write(request: str, reply: str) -> Callable[[], int]:
    """orjson alone, with no HTTP: parse the request, and write the reply from NumPy arrays."""
    body = Path(request).read_bytes()
    columns = orjson.loads(Path(reply).read_bytes())["columns"]
    arrays = {
        name: cells if isinstance(cells[0], str) else np.array(cells)
        for name, cells in columns.items()
    }

    def work() -> int:
        orjson.loads(body)
        return len(orjson.dumps({"columns": arrays}, option=orjson.OPT_SERIALIZE_NUMPY))

    return work
