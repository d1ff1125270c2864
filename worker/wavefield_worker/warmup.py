"""Getting the compiled kernels into a process. Importing this module does not import numba."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

import wavefield_core
from wavefield_store.settings import Settings

CORE = Path(wavefield_core.__file__)


def choose_kernel_cache(settings: Settings) -> None:
    """In a read-only install, keep kernels in the data folder. Call before importing numba."""
    if not os.access(CORE.parent, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(settings.data_dir.absolute() / "kernels"))


def load_kernels_in_turn() -> None:
    """Load every imported kernel. Of several processes that start together, one compiles each."""
    import pyarrow as pa
    from numba.core.registry import cpu_target

    from wavefield_core.compiled import load_kernels

    # Arrow imports pandas, if installed, at its first conversion, which no request should wait for.
    pa.array([0])
    # Most of the time of a warm start goes here, and needs no turn.
    cpu_target.target_context.refresh()
    with CORE.open("rb") as lock:
        with suppress(OSError):  # NFS locks only files that are open for writing.
            fcntl.flock(lock, fcntl.LOCK_EX)
        load_kernels()
