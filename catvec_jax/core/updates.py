"""How any optax transformation is applied to a step's rows alone."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from catvec_jax.core.kernels import after, at, for_each, put, with_loop
from catvec_jax.core.optimizers import treats_rows_alike
from catvec_jax.core.sparse import Entries, Gradient, gather
from catvec_jax.core.types import PAD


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
    gradients: Sequence[Gradient],
    scale: Float[Array, ""] | float = 1.0,
) -> tuple[Float[Array, "rows dim"], TableState]:
    """Apply `scale` times the optimiser's update to the rows that have a gradient.

    The gradients of a repeated id are summed first. A row whose sum is zero is untouched:
    neither it nor its state moves. A transformation whose state is not laid out by row, such
    as Adafactor, sees the whole table instead, and costs as much.
    """
    if not gradients:
        return table, state
    update = _updater(optimizer) if treats_rows_alike(optimizer) else partial(_update, optimizer)
    return update(jnp.asarray(table), state, list(gradients), jnp.asarray(scale, table.dtype))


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
    updates, inner = _ask(optimizer, jnp.where(row < frozen, 0, grad), state.inner, value)
    return value + jnp.where(row < frozen, 0, scale * updates), state._replace(inner=inner)


def _ask(optimizer: optax.GradientTransformation, *arguments: Any) -> tuple[Any, Any]:
    """`optimizer.update`, whose result is an array here, and not any tree as optax's type says."""
    return optimizer.update(*arguments)


@lru_cache(maxsize=64)
def _updater(optimizer: optax.GradientTransformation) -> Any:
    return with_loop(partial(_update_loop, optimizer), written=2)(partial(_update, optimizer))


def _update(
    optimizer: optax.GradientTransformation,
    table: Array,
    state: TableState,
    gradients: list[Gradient],
    scale: Array,
) -> tuple[Array, TableState]:
    ids = jnp.concatenate([entries.ids for entries, _ in gradients])
    place = jnp.arange(len(ids), dtype=jnp.int32)
    # Each id writes its place into its slot. One of a repeated id's places is left there, and
    # collects the gradients of them all. The other places keep a gradient of zero.
    slot = state.slot.at[ids].set(place, mode="drop")
    group = jnp.where(ids < len(table), gather(slot, ids), PAD)
    grads, start = jnp.zeros((len(ids), table.shape[1]), table.dtype), 0
    for (_, owners, values), vectors in gradients:
        part = values[:, None] * gather(vectors, owners)
        grads = grads.at[group[start : start + len(part)]].add(part, mode="drop")
        start += len(part)
    touched = jnp.where((grads * grads).sum(-1) != 0, ids, PAD)

    if any(leaf.ndim and len(leaf) != len(table) for leaf in jax.tree.leaves(state.inner)):
        dense = jnp.zeros_like(table).at[touched].add(grads, mode="drop")
        updates, inner = _ask(optimizer, dense, state.inner, table)
        updates = gather(updates, ids)
    else:
        rows = jax.tree.map(lambda leaf: gather(leaf, ids) if leaf.ndim else leaf, state.inner)
        updates, rows = _ask(optimizer, grads, rows, gather(table, ids))
        inner = jax.tree.map(
            lambda leaf, new: leaf.at[touched].set(new, mode="drop") if leaf.ndim else new,
            state.inner,
            rows,
        )
    at_rest = (group == place) & (updates == 0).all(-1)
    table = _add_rows(table, touched, scale * updates, jnp.where(at_rest, ids, touched))
    return table, TableState(inner, slot)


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


def _update_loop(
    optimizer: optax.GradientTransformation,
    table: Array,
    state: TableState,
    gradients: list[Gradient],
    scale: Array,
) -> tuple[Array, TableState]:
    """One row at a time: sum its gradient, ask the optimiser, and write it back."""
    (ids, owners, values), vectors = _concatenated(gradients)
    slot, earlier, rows, count = _chains(state.slot, jnp.where(values != 0, ids, PAD))

    def term(entry: Array) -> Array:
        return at(values, entry) * at(vectors, at(owners, entry))

    leaves, structure = jax.tree.flatten(state.inner)
    _, unravel = ravel_pytree([leaf[:1] for leaf in leaves if leaf.ndim])

    def fetch(number: Array, table: Array, by_row: list[Array]) -> tuple[Array, Array]:
        """A row, and its state in one piece, so that one operation reads it all."""
        row = at(rows, number)
        return at(table, row)[None], ravel_pytree([at(leaf, row) for leaf in by_row])[0]

    def with_rows(by_row: list[Array], others: list[Array] = leaves) -> Any:
        own = iter(by_row)
        return jax.tree.unflatten(structure, [next(own) if leaf.ndim else leaf for leaf in others])

    def update(number: Array, carry: Any) -> Any:
        table, by_row, (old_row, flat) = carry
        row = at(rows, number)
        _, grad = jax.lax.while_loop(
            lambda chain: chain[0] >= 0,
            lambda chain: (at(earlier, chain[0]), chain[1] + term(chain[0])),
            (at(slot, row), jnp.zeros(vectors.shape[1], jnp.result_type(values, vectors))),
        )
        touched = (grad[None] * grad[None]).sum(-1)[0] != 0
        change, new = _ask(optimizer, grad[None], with_rows(old := unravel(flat)), old_row)
        written = [put(table, row, at(table, row) + jnp.where(touched, scale * change[0], 0))]
        news = (leaf for leaf in jax.tree.leaves(new) if leaf.ndim)
        for leaf, before, now in zip(by_row, old, news, strict=True):
            written.append(put(leaf, after(written[-1], row), jnp.where(touched, now, before)[0]))
        # Reading the next row's state after this write, and not before it, spares a copy of it all.
        return written[0], written[1:], fetch(number + 1, written[0], written[1:])

    by_row = [leaf for leaf in leaves if leaf.ndim]
    row, flat = first = fetch(jnp.int32(0), table, by_row)
    _, counted = _ask(optimizer, jnp.zeros_like(row), with_rows(unravel(flat)), row)
    table, by_row, _ = jax.lax.fori_loop(0, count, update, (table, by_row, first))
    return table, TableState(with_rows(by_row, jax.tree.leaves(counted)), slot)


def _concatenated(gradients: list[Gradient]) -> Gradient:
    starts = accumulate((len(vectors) for _, vectors in gradients), initial=0)
    parts = [
        Gradient(Entries(ids, owners + start, values), vectors)
        for ((ids, owners, values), vectors), start in zip(gradients, starts, strict=False)
    ]
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *parts)


def _chains(slot: Array, ids: Array) -> tuple[Array, Array, Array, Array]:
    """Link the entries of each id, without a sort.

    Returns the slots, with each id's last entry; for each entry, the one before it with the same
    id, or -1; the distinct ids; and how many they are.
    """

    def link(entry: Array, carry: Any) -> Any:
        slot, earlier, rows, count = carry
        row = at(ids, entry)
        found = at(slot, row)  # or else what an earlier step left there
        seen = (found >= 0) & (found < entry) & (at(ids, found) == row)
        earlier = put(earlier, entry, jnp.where(seen, found, -1))
        before = at(earlier, entry)
        # The maximum is `entry`. It makes the write wait for the read, or XLA would copy the slots.
        slot = put(slot, row, jnp.maximum(entry, before))
        return slot, earlier, put(rows, count, row), count + (before < 0)

    start = slot, jnp.zeros_like(ids), jnp.zeros_like(ids), jnp.int32(0)
    return for_each(ids < len(slot), link, start)
