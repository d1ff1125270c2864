"""libpysal's graph readers and lattices."""

from pathlib import Path

import libpysal
import orjson
from scipy import sparse


def read(body: bytes, form: str) -> sparse.spmatrix:
    """libpysal's `io.open(path).read().sparse`."""
    path = Path(f"upload.{form}")
    path.write_bytes(body)
    return libpysal.io.open(str(path)).read().sparse


def lattice(body: bytes) -> sparse.spmatrix:
    """libpysal's `lat2SW`."""
    return libpysal.weights.lat2SW(*orjson.loads(body)["lattice"]["shape"])
