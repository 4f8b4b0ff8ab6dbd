"""Where a member's tables lie: on one device, or split by row over a mesh of devices.

The rows of a *dealt* array go round the devices like cards, so that each gets its share of the
frequent ones. Row `i` is on device `i % devices`. JAX sees the devices' parts end to end.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from catvec_jax import core
from catvec_jax.core.blocks import stack
from catvec_jax.core.kernels import on_cpu
from catvec_jax.core.optimizers import treats_rows_alike
from catvec_jax.core.ragged import round_up

DEALT, SPLIT = "dealt", "split"
"""Names for a mesh's one axis. Over `SPLIT`, rows stay in order, and XLA shares the work out."""
LEAST_ROWS = 1024
"""A smaller table is copied to every device."""


def capacity(rows: int, mesh: Mesh | None) -> int:
    """The rows to allocate for a table that needs `rows`."""
    devices = 1 if mesh is None else mesh.size
    return -(-round_up(rows, LEAST_ROWS) // devices) * devices


def mesh_for(mesh: Mesh | None, optimizer: Any) -> Mesh | None:
    """Rows can be dealt only if each device can update its own without the others'."""
    if mesh is None or all(map(treats_rows_alike, optimizer.values())):
        return mesh
    return Mesh(mesh.devices, (SPLIT,))


def spread(state: core.State, config: core.Config, mesh: Mesh | None) -> core.State:
    """Under `jit`, split each large table that learns, with its optimiser's state."""
    if mesh is None:
        return state
    declared = core.parameters(config)
    rows = {n: len(state.params[n]) for n in state.optimizer if isinstance(declared[n], core.Table)}

    def place(path: Any, leaf: jax.Array) -> jax.Array:
        count, spec = rows.get(path[1].key, 0) if leaf.ndim else 0, PartitionSpec()
        if count >= LEAST_ROWS and count % mesh.size == 0 and len(leaf) == count:
            spec = PartitionSpec(*mesh.axis_names)
            leaf = _swapped(leaf, count // mesh.size) if DEALT in mesh.axis_names else leaf
        return jax.lax.with_sharding_constraint(leaf, NamedSharding(mesh, spec))

    return jax.tree.map_with_path(place, state)


def everywhere(arrays: Any, mesh: Mesh | None) -> Any:
    """A copy on each device of arrays that every process has."""
    if mesh is None:
        return jax.device_put(arrays)
    whole = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(array.shape, whole, array.__getitem__), arrays
    )


def by_rows(array: np.ndarray, mesh: Mesh) -> jax.Array:
    """A run of the rows on each device, of an array that every process has."""
    split = NamedSharding(mesh, PartitionSpec(*mesh.axis_names))
    return jax.make_array_from_callback(array.shape, split, array.__getitem__)


def is_dealt(array: Any) -> bool:
    return tuple(getattr(array.sharding, "spec", ()))[:1] == (DEALT,)


def _swapped(array: Any, runs: int) -> Any:
    """The first of each of so many runs of rows, then the second of each, and so on."""
    return array.reshape(runs, -1, *array.shape[1:]).swapaxes(0, 1).reshape(array.shape)


def place_like(values: np.ndarray, like: jax.Array) -> jax.Array:
    """A copy that the step may overwrite, on the devices of `like`, which is not dealt."""
    if len(like.sharding.device_set) == 1:
        return jax.numpy.array(values)
    placed = jax.make_array_from_callback(values.shape, like.sharding, values.__getitem__)
    return placed.copy() if on_cpu() else placed  # on a CPU, it may still be NumPy's memory


def overwrite(array: jax.Array, rows: np.ndarray, ids: np.ndarray | None = None) -> jax.Array:
    """`array`, which is used up, with `rows` at `ids` or else at its start. No copy is made."""
    if not array.ndim:
        return place_like(rows, array)
    rows = rows[: len(array)]
    size, ids = min(len(array), 2**14), np.arange(len(rows)) if ids is None else ids
    if is_dealt(array):
        count = len(array.sharding.device_set)
        ids = ids % count * (len(array) // count) + ids // count
    for start in range(0, len(rows), size):
        part = stack(rows[start : start + size].astype(array.dtype, copy=False), (size,), 0)
        places = stack(ids[start : start + size].astype(np.int32), (size,), len(array))
        array = _writer(array.sharding)(array, places, part).block_until_ready()
    return array


@cache
def _writer(sharding: jax.sharding.Sharding) -> Callable[..., jax.Array]:
    def write(array: jax.Array, ids: jax.Array, rows: jax.Array) -> jax.Array:
        return array.at[ids, *map(slice, rows.shape[1:])].set(rows, mode="drop")

    layout = sharding if len(sharding.device_set) > 1 else None
    return jax.jit(write, donate_argnums=0, out_shardings=layout)


class _DealtRows:
    """A dealt table on this host, which is put together only as far as it is indexed."""

    def __init__(self, array: jax.Array) -> None:
        self.shape, self._dtype, self._parts = array.shape, array.dtype, _parts(array)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        ids = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        found = np.empty((len(ids), *self.shape[1:]), self._dtype)
        place, device = np.divmod(ids, len(self._parts))
        for number, part in enumerate(self._parts):
            found[device == number] = part[place[device == number]]
        return found


def host_rows(array: jax.Array) -> Any:
    """`to_host`, for a caller that only takes some rows at a time. It spares a copy."""
    return _DealtRows(array) if is_dealt(array) and array.is_fully_addressable else to_host(array)


def to_host(array: jax.Array) -> np.ndarray:
    """A view on one CPU, which is valid until the next step. Every process must call it."""
    if not array.is_fully_addressable:
        whole = np.asarray(multihost_utils.process_allgather(array, tiled=True))
        return _swapped(whole, len(array.sharding.device_set)) if is_dealt(array) else whole
    if not is_dealt(array):
        return np.asarray(array)
    return np.stack(_parts(array), axis=1).reshape(array.shape)


def _parts(array: jax.Array) -> list[np.ndarray]:
    shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start)
    return [np.asarray(shard.data) for shard in shards]
