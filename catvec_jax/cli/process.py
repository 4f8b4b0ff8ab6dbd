"""Settings of the whole process, which the command may make and the library never does."""

import ctypes
import os
import platform
import sys
import warnings

from catvec_jax.cache import cache_dir

_M_ARENA_MAX = -8


def keep_compiled_code() -> None:
    """Set JAX's persistent cache up without importing JAX, unless the user has."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache_dir() / "compiled")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A cache that cannot be written or read only costs time.
    warnings.filterwarnings("ignore", "Error (writing|reading) persistent compilation cache")


def share_heaps() -> None:
    """glibc gives each thread a heap and keeps up to 64 MB of each, a gigabyte in a large run."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
