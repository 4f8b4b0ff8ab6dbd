"""JAX's persistent cache, so that a repeated command compiles nothing."""

import os
import sys
import warnings

from catvec_jax.cache import cache_dir


def keep_compiled_code() -> None:
    """Set the cache up without importing JAX, unless the user has. The library never does this."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache_dir() / "compiled")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A cache that cannot be written or read only costs time.
    warnings.filterwarnings("ignore", "Error (writing|reading) persistent compilation cache")
