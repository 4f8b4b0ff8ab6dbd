"""JAX's persistent cache, so that a repeated command compiles nothing."""

import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from catvec_jax.files.cache import cache_dir

_SETTINGS = {
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    # About 1,500 programs. JAX drops the least recently used, and lists them all at each write.
    "JAX_COMPILATION_CACHE_MAX_SIZE": str(32 * 2**20),
    # XLA's own caches for a GPU have no size limit, and fail the compilation if unwritable.
    "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
}
_FAILURE = r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def keep_compiled_code() -> None:
    """Set the cache up without importing JAX, unless the user has. The library never does this."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = cache_dir() / "compiled"
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    _repair_on_failure(folder)


def _repair_on_failure(folder: Path) -> None:
    """Turn JAX's warnings about the cache into the removal of the entries at fault.

    JAX never overwrites an entry, so a damaged one would be compiled again in every run. And it
    writes nothing more once any entry lacks its file of the time of last use, as a kill can leave.
    """
    show_others = warnings.showwarning

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        failure = re.match(_FAILURE, str(message))
        if failure is None:
            return show_others(message, *details, **more)
        action, program = failure.groups()
        with suppress(OSError):
            for file in folder.glob(f"{program}-*" if action == "reading" else "*-*"):
                file.unlink(missing_ok=True)

    warnings.filterwarnings("always", _FAILURE)
    warnings.showwarning = show
