"""One step on several devices, inside `jax.shard_map`.

Each device has its own chunk of texts, and its own rows of each dealt table: row `i` is row
`i // devices` of device `i % devices`. To read a table, the devices show each other their ids. Each
works on the rows that it has, for all of them, and hands back partial sums, which are added up.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from catvec_jax.core.kernels import on_cpu
from catvec_jax.core.types import PAD


@dataclass(frozen=True)
class Deal:
    """The mesh axis of the devices, and the tables that are dealt. Others are on every device.

    With no axis there is one device, and every method leaves its argument as it is.
    """

    axis: str | None = None
    tables: frozenset[str] = frozenset()

    @property
    def devices(self) -> int:
        return jax.lax.axis_size(self.axis) if self.axis else 1

    def of(self, table: str) -> "Deal":
        """The devices that a table's rows are dealt to."""
        return self if table in self.tables else Deal()

    def local(self, ids: Int[Array, "*ids"]) -> Int[Array, "*ids"]:
        """The places of these rows on this device, and `PAD` for the others."""
        if not self.axis:
            return ids
        place, device = jax.lax.div(ids, self.devices), jax.lax.rem(ids, self.devices)
        return jnp.where((device == jax.lax.axis_index(self.axis)) & (ids != PAD), place, PAD)

    def joined(self, arrays: Any) -> Any:
        """Every device's arrays, end to end."""
        if not self.axis:
            return arrays
        if _over_gloo():
            copies = jax.tree.map(lambda array: jnp.concatenate([array] * self.devices), arrays)
            return jax.lax.all_to_all(copies, self.axis, 0, 0, tiled=True)
        return jax.lax.all_gather(arrays, self.axis, tiled=True)

    def renumbered(self, owners: Int[Array, " joined"], count: int) -> Int[Array, " joined"]:
        """Joined indices into each device's `count` vectors, as indices into the joined vectors."""
        if not self.axis:
            return owners
        return owners + count * (jnp.arange(len(owners)) // (len(owners) // self.devices))

    def own_part(self, partial: Array) -> Array:
        """This device's part of the sum of every device's results for joined arrays."""
        if not self.axis:
            return partial
        if _over_gloo():
            parts = partial.reshape(self.devices, -1, *partial.shape[1:])
            return jax.lax.all_to_all(parts, self.axis, 0, 0).sum(0)
        return jax.lax.psum_scatter(partial, self.axis, tiled=True)

    def total(self, arrays: Any) -> Any:
        """The sum over the devices."""
        return jax.tree.map(lambda array: self.joined(array[None]).sum(0), arrays)


def _over_gloo() -> bool:
    """Between processes on CPUs. At some sizes, Gloo's other collectives stall for 80 ms."""
    return on_cpu() and jax.process_count() > 1
