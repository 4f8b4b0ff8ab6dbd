"""Loops over table rows, which XLA compiles to one native function on a CPU.

As array operations, a sparse product fills a buffer with a row for each entry, padding included,
and then passes over that buffer several times. A loop reads each row where it lies, and skips what
is not needed. Accelerators, `vmap` and `grad` get the array operations.

This is the only module that uses XLA's `xla_cpu_small_call`, with which XLA marks the small loops
that it compiles whole. Were the mark ignored, the loops would be slow but still right.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.experimental.scheduling_groups import xla_metadata_call
from jaxtyping import Array, Bool, Int


def on_cpu() -> bool:
    chosen = jax.default_device.value or jax.default_backend()
    return getattr(chosen, "platform", chosen) == "cpu"


def with_loop(loop: Callable[..., Any], written: int = 0) -> Callable[[Callable], Callable]:
    """Decorate a function of arrays with a `loop` that gives the same results on a CPU.

    The loop may overwrite its first `written` arguments.
    """

    def decorate(plain: Callable[..., Any]) -> Callable[..., Any]:
        @custom_vmap
        def compiled(*arguments: Any) -> Any:
            # XLA can abort if such a call has an argument that it does not use. So none is a
            # constant, which XLA could fold away, and those that are only read are returned too.
            call: Any = xla_metadata_call(
                lambda *given: (loop(*given), given[written:]),
                xla_cpu_small_call="true",
                inlineable="false",
            )
            return call(*jax.lax.optimization_barrier(arguments))[0]

        @compiled.def_vmap
        def batched(size: int, mapped: list, *arguments: Any) -> tuple[Any, Any]:
            axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, tuple(mapped))
            results = jax.vmap(plain, axes, axis_size=size)(*arguments)
            return results, jax.tree.map(lambda _: True, results)

        fast = jax.custom_jvp(lambda *arguments: compiled(*arguments))
        fast.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
        jitted = jax.jit(fast)

        @wraps(plain)
        def choose(*arguments: Any) -> Any:
            return (jitted if _suits_a_loop(arguments) else plain)(*arguments)

        return choose

    return decorate


def _suits_a_loop(arguments: Any) -> bool:
    """Not if the compiler is left to split the arrays over devices: it would gather them whole."""
    kinds = list(map(jax.typeof, jax.tree.leaves(arguments)))
    meshes = (kind.sharding.mesh for kind in kinds)
    split = any(mesh.size > 1 and not mesh.are_all_axes_manual for mesh in meshes)
    return on_cpu() and not split and all(kind.size for kind in kinds)


def at(array: Array, index: Any) -> Array:
    """`array[index]`, within a loop."""
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def put(array: Array, index: Any, value: Any) -> Array:
    """`array.at[index].set(value)`, within a loop."""
    value = jnp.asarray(value, array.dtype)
    return jax.lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def after(array: Array, index: Int[Array, ""]) -> Int[Array, ""]:
    """`index`, but only once `array` has been written.

    If two operations on large arrays could run side by side, XLA does not compile their loop whole.
    """
    written = at(array, index).ravel()[0]
    return jnp.maximum(index, -(written > 1).astype(index.dtype))


def for_each(mask: Bool[Array, " n"], body: Callable[[Array, Any], Any], start: Any) -> Any:
    """`body(place, carry)` for each place that the mask marks, in order."""
    marked, count = places(mask)
    return jax.lax.fori_loop(0, count, lambda i, carry: body(at(marked, i), carry), start)


def places(mask: Bool[Array, " n"]) -> tuple[Int[Array, " n"], Int[Array, ""]]:
    """The places that the mask marks, then some of no meaning; and how many it marks."""

    def note(place: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        found, count = carry
        return put(found, count, place), count + at(mask, place)

    start = jnp.zeros(len(mask), jnp.int32), jnp.int32(0)
    return jax.lax.fori_loop(0, len(mask), note, start, unroll=4)
