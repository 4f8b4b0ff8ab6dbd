"""The devices and processes that a run has, their memory, and how code is compiled for them."""

import ctypes
import math
import platform
from functools import cache
from typing import Any

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from catvec_jax.core.kernels import on_cpu
from catvec_jax.errors import CatvecError
from catvec_jax.training.layout import DEALT
from catvec_jax.training.memory import free_memory

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 2,  # compiles sooner than 3, and runs as fast
    # A step's arrays fit in one core's cache. Spread over two cores, a step was at best a third
    # faster, and twice as slow where the cores share no cache. Each device keeps to a core instead.
    # Sums are left to fuse with their operands, rather than cut up or handed to a library.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def compiler_options() -> dict[str, Any]:
    return _cpu_options() if on_cpu() else {}


@cache
def _cpu_options() -> dict[str, Any]:
    """The options that speed a step up, if this version of XLA has them."""
    try:
        jax.jit(lambda: 0, compiler_options=_CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return _CPU_OPTIONS


def make_mesh(shard: bool, useful: int) -> Mesh | None:
    """Every device, if asked for or if there are several processes; else up to `useful` of them.

    A caller who chose a `jax.default_device` gets only that one.
    """
    chosen = jax.devices()
    if not shard and jax.process_count() == 1:
        chosen = chosen[: 1 if jax.default_device.value else useful]
    return Mesh(np.array(chosen), (DEALT,)) if len(chosen) > 1 else None


def has_cores(mesh: Mesh | None) -> bool:
    """Whether jobs gain from running side by side. An accelerator or a mesh is one queue."""
    return on_cpu() and mesh is None


def agree(flag: bool) -> bool:
    """Whether any process has the flag."""
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def size_of(shapes: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def require_memory(needed: int, mesh: Mesh | None, what: str) -> None:
    """Refuse tables that cannot fit, before any is allocated."""
    local = jax.local_device_count() if mesh else 1
    stats = None if on_cpu() else jax.local_devices()[0].memory_stats()
    free = stats["bytes_limit"] * local if stats else free_memory()
    share = needed * local // (mesh.size if mesh else 1)
    if share > free:
        raise CatvecError(
            f"{what} need {share / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. Lower --dim, "
            "raise --min-count, name an --entity column so that rows share vectors, or use "
            "--optimizer row-adagrad, whose state is the smallest."
        )


class _Trimmer:
    """Hands freed memory back to the system. glibc would keep a gigabyte of a large run's.

    That walks the whole heap, so it waits until the process has grown by 100 MB.
    """

    size = 0

    def __call__(self) -> None:
        if platform.libc_ver()[0] == "glibc" and _resident() > self.size + 10**8:
            ctypes.CDLL(None).malloc_trim(0)
            self.size = _resident()
        self.size = min(self.size, _resident())


def _resident() -> int:
    return psutil.Process().memory_info().rss


release_memory = _Trimmer()
