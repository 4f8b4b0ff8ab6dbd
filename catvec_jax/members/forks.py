"""JAX's threads do not survive a fork, so a child that uses its parent's JAX waits for ever."""

import os
import sys

from catvec_jax.errors import CatvecError

_inherited = False


def jax_is_usable() -> bool:
    """False if this process was forked from one in which JAX had started."""
    return not _inherited


def require_jax(task: str) -> None:
    if _inherited:
        raise CatvecError(
            f"{task} needs JAX, which cannot run here: this process was forked from one that had "
            "already used it. Start workers with multiprocessing's 'spawn' method, or fork them "
            "before the first training or prediction."
        )


def _after_fork() -> None:
    global _inherited
    # JAX has no public way to ask this without starting.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _inherited = bool(bridge and bridge._backends)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
