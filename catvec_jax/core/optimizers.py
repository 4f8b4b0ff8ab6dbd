"""Optimisers, and the way any optax transformation is applied to a step's rows alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from catvec_jax.core.types import PAD


def row_adagrad(rate: optax.ScalarOrSchedule, start: float = 1.0) -> optax.GradientTransformation:
    """AdaGrad with one accumulator a row: `a += |g|²`, then `w -= rate g / sqrt(a)`."""

    def init(params: Any) -> optax.ScaleByRssState:
        sums = jax.tree.map(lambda table: jnp.full(table.shape[:-1], start, table.dtype), params)
        return optax.ScaleByRssState(sums)

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, optax.ScaleByRssState]:
        rows = jax.tree.map(jnp.atleast_1d, grads)  # a dense parameter may be one number
        sums = jax.tree.map(lambda a, g: a + (g * g).sum(-1), state.sum_of_squares, rows)
        scaled = jax.tree.map(lambda a, g: g * jax.lax.rsqrt(a)[..., None], sums, rows)
        return jax.tree.map(lambda s, g: s.reshape(g.shape), scaled, grads), optax.ScaleByRssState(
            sums
        )

    scale = optax.GradientTransformation(init, update)
    return optax.chain(scale, optax.scale_by_learning_rate(rate))


def adagrad(rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """The thesis's AdaGrad, per dimension: `a += g²` from 0, `w -= rate g / sqrt(a + 1e-6)`."""
    return optax.adagrad(rate, initial_accumulator_value=0.0, eps=1e-6)


def adam(rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Adam with ε = 1e-8 inside the root (eq. 3.17). Its bias correction counts every step."""
    return optax.adam(rate, eps=0.0, eps_root=1e-8)


OPTIMIZERS: dict[str, Callable[[optax.ScalarOrSchedule], optax.GradientTransformation]] = {
    "row-adagrad": row_adagrad,
    "adagrad": adagrad,
    "adam": adam,
    "sgd": optax.sgd,
}


class TableState(NamedTuple):
    """What the optimiser keeps for one table."""

    inner: optax.OptState
    slot: Int[Array, "*rows"]
    """Scratch space with a number for each row, in which a step finds repeated ids without a
    sort. What it holds between steps does not matter."""


def init_table(
    optimizer: optax.GradientTransformation, table: Float[Array, "*shape"]
) -> TableState:
    """The state before the first step."""
    return TableState(optimizer.init(table), jnp.zeros(table.shape[:1], jnp.int32))


def update_rows(
    optimizer: optax.GradientTransformation,
    table: Float[Array, "rows dim"],
    state: TableState,
    lookups: list[tuple[Int[Array, " _n"], Float[Array, "_n dim"]]],
    scale: Float[Array, ""] | float = 1.0,
) -> tuple[Float[Array, "rows dim"], TableState]:
    """Apply `scale` times the optimiser's update, given ids and the gradients of their rows.

    The gradients of a repeated id are summed first. A row whose sum is zero is untouched:
    neither it nor its state moves. A transformation whose state is not laid out by row, such
    as Adafactor, sees the whole table instead, and costs as much.
    """
    if not lookups:
        return table, state
    ids = jnp.concatenate([some for some, _ in lookups])
    place = jnp.arange(len(ids), dtype=jnp.int32)
    # Each id writes its place into its slot. One of a repeated id's places is left there, and
    # collects the gradients of them all. The other places keep a gradient of zero.
    slot = state.slot.at[ids].set(place, mode="drop")
    group = jnp.where(ids < len(table), gather(slot, ids), PAD)
    grads, start = jnp.zeros((len(ids), table.shape[1]), table.dtype), 0
    for some, part in lookups:
        grads = grads.at[group[start : start + len(some)]].add(part, mode="drop")
        start += len(some)
    touched = jnp.where((grads * grads).sum(-1) != 0, ids, PAD)

    if any(leaf.ndim and len(leaf) != len(table) for leaf in jax.tree.leaves(state.inner)):
        dense = jnp.zeros_like(table).at[touched].add(grads, mode="drop")
        updates, inner = optimizer.update(dense, state.inner, table)
        updates = gather(updates, ids)
    else:
        rows = jax.tree.map(lambda leaf: gather(leaf, ids) if leaf.ndim else leaf, state.inner)
        updates, rows = optimizer.update(grads, rows, gather(table, ids))
        inner = jax.tree.map(
            lambda leaf, new: leaf.at[touched].set(new, mode="drop") if leaf.ndim else new,
            state.inner,
            rows,
        )
    at_rest = (group == place) & (updates == 0).all(-1)
    table = _add_rows(table, touched, scale * updates, jnp.where(at_rest, ids, touched))
    return table, TableState(inner, slot)


def update_whole(
    optimizer: optax.GradientTransformation,
    value: Float[Array, "*shape"],
    state: TableState,
    grad: Float[Array, "*shape"],
    scale: Float[Array, ""] | float,
    frozen: Any,
) -> tuple[Float[Array, "*shape"], TableState]:
    """The same for a dense parameter. The first `frozen` entries along its first axis stay."""
    row = jax.lax.broadcasted_iota(jnp.int32, value.shape, 0) if value.ndim else 0
    updates, inner = optimizer.update(jnp.where(row < frozen, 0, grad), state.inner, value)
    return value + jnp.where(row < frozen, 0, scale * updates), state._replace(inner=inner)


@jax.custom_jvp
def _add_rows(table: Array, touched: Array, updates: Array, reached: Array) -> Array:
    """Add the updates of the `touched` rows.

    An update of exactly zero is skipped, but it may still have a derivative, as in the first
    step from output rows of zero. So `jax.grad` through a step follows all the `reached` rows.
    """
    return table.at[touched].add(updates, mode="drop")


@_add_rows.defjvp
def _add_rows_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _add_rows(*primals), tangents[0].at[primals[3]].add(tangents[2], mode="drop")


def gather(table: Any, ids: Int[Array, "*ids"]) -> Array:
    """The rows of `ids`. `PAD` gets the last row, since filling in zeros would cost more."""
    return jnp.asarray(table).at[ids].get(mode="clip", wrap_negative_indices=False)
