"""Where the tables live: on one device, or sharded by row over every device of every process."""

import ctypes
import math
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from catvec_jax.core.blocks import stack
from catvec_jax.core.ragged import round_up
from catvec_jax.errors import CatvecError
from catvec_jax.training.memory import free_memory

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # A step's arrays fit in one core's cache. Spread over two cores, a step was at best a third
    # faster, and twice as slow where the cores share no cache. Members or lanes train side by side.
    # Sums are left to fuse with their operands, rather than cut up or handed to a library.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def on_cpu() -> bool:
    chosen = jax.default_device.value or jax.default_backend()
    return getattr(chosen, "platform", chosen) == "cpu"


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


def make_mesh(shard: bool) -> Mesh | None:
    """Every device, if asked for or if there are several processes."""
    wanted = (shard or jax.process_count() > 1) and jax.device_count() > 1
    return Mesh(np.array(jax.devices()), ("rows",)) if wanted else None


def has_cores(mesh: Mesh | None) -> bool:
    """Whether jobs gain from running side by side. An accelerator or a mesh is one queue."""
    return on_cpu() and mesh is None


def capacity(rows: int, mesh: Mesh | None) -> int:
    """The rows to allocate for a table that needs `rows`."""
    devices = 1 if mesh is None else mesh.size
    return -(-round_up(rows, 1024) // devices) * devices


def spread(arrays: Any, mesh: Mesh | None) -> Any:
    """Under `jit`, split each large array by row. The small ones are copied to every device."""
    if mesh is None:
        return arrays

    def place(leaf: jax.Array) -> jax.Array:
        split = leaf.ndim and leaf.shape[0] >= 1024 and leaf.shape[0] % mesh.size == 0
        layout = NamedSharding(mesh, PartitionSpec("rows") if split else PartitionSpec())
        return jax.lax.with_sharding_constraint(leaf, layout)

    return jax.tree.map(place, arrays)


def place_like(values: np.ndarray, like: jax.Array) -> jax.Array:
    """A copy of `values` that the step may overwrite, laid out as `like` is."""
    if len(like.sharding.device_set) == 1:
        return jax.numpy.array(values)
    placed = jax.make_array_from_callback(values.shape, like.sharding, values.__getitem__)
    return placed.copy() if on_cpu() else placed  # on a CPU, it may still be NumPy's memory


def overwrite(array: jax.Array, rows: np.ndarray, ids: np.ndarray | None = None) -> jax.Array:
    """`array`, which is used up, with `rows` at `ids` or else at its start. No copy is made."""
    if not array.ndim:
        return place_like(rows, array)
    size, ids = min(len(array), 2**14), np.arange(len(rows)) if ids is None else ids
    for start in range(0, len(rows), size):
        part = stack(rows[start : start + size].astype(array.dtype), (size,), 0)
        places = stack(ids[start : start + size].astype(np.int32), (size,), len(array))
        array = _writer(array.sharding)(array, places, part).block_until_ready()
    return array


@cache
def _writer(sharding: jax.sharding.Sharding) -> Callable[..., jax.Array]:
    def write(array: jax.Array, ids: jax.Array, rows: jax.Array) -> jax.Array:
        return array.at[ids, *map(slice, rows.shape[1:])].set(rows, mode="drop")

    layout = sharding if len(sharding.device_set) > 1 else None
    return jax.jit(write, donate_argnums=0, out_shardings=layout)


def to_host(array: jax.Array) -> np.ndarray:
    """A view on one CPU, which is valid until the next step. Every process must call it."""
    if array.is_fully_addressable:
        return np.asarray(array)
    return np.asarray(multihost_utils.process_allgather(array, tiled=True))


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


def release_memory() -> None:
    """Hand freed memory back to the system. glibc would keep a gigabyte of a large run's."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
