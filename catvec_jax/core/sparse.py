"""The two sparse products between a table and a step's hidden vectors.

Each is the other's derivative. With `M` the sparse matrix of some `Entries`:

    weighted_sums:  M @ table
    entry_dots:     vectors @ table.T, at the entries of M alone
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from catvec_jax.core.kernels import at, for_each, put, with_loop


class Entries(NamedTuple):
    """A sparse matrix, as a list. An entry whose id is past the table's end counts for nothing."""

    ids: Int[Array, " entries"]
    """Rows of the table."""
    owners: Int[Array, " entries"]
    """The vector that each entry belongs to."""
    values: Float[Array, " entries"]


class Gradient(NamedTuple):
    """`M.T @ vectors`: each entry adds its value times its owner's vector to its row's gradient."""

    entries: Entries
    vectors: Float[Array, "vectors dim"]


def gather(table: Any, ids: Int[Array, "*ids"]) -> Array:
    """The rows of `ids`. `PAD` gets the last row, since filling in zeros would cost more."""
    return jnp.asarray(table).at[ids].get(mode="clip", wrap_negative_indices=False)


def _add_sums_loop(sums: Array, table: Array, entries: Entries) -> Array:
    ids, owners, values = entries

    def add(entry: Array, sums: Array) -> Array:
        owner = at(owners, entry)
        return put(sums, owner, at(sums, owner) + at(values, entry) * at(table, at(ids, entry)))

    return for_each((ids < len(table)) & (values != 0), add, sums)


@with_loop(_add_sums_loop, written=1)
def _add_sums(
    sums: Float[Array, "vectors dim"], table: Float[Array, "rows dim"], entries: Entries
) -> Float[Array, "vectors dim"]:
    """`sums + M @ table`."""
    values = jnp.where(entries.ids < len(table), entries.values, 0)
    return sums.at[entries.owners].add(values[:, None] * gather(table, entries.ids), mode="drop")


def _dots_loop(table: Array, ids: Array, owners: Array, vectors: Array) -> Array:
    def dot(entry: Array, dots: Array) -> Array:
        return put(dots, entry, (at(table, at(ids, entry)) * at(vectors, at(owners, entry))).sum())

    return for_each(ids < len(table), dot, jnp.zeros(len(ids), jnp.result_type(table, vectors)))


@with_loop(_dots_loop)
def _dots(table: Array, ids: Array, owners: Array, vectors: Array) -> Array:
    return jnp.where(ids < len(table), (gather(table, ids) * gather(vectors, owners)).sum(-1), 0)


# The derivatives below leave the table out: its gradient stays sparse, as a `Gradient`. They serve
# only the step, which differentiates by `shift`. That uses them up, so `jax.grad` of a whole step
# never meets them.


@jax.custom_vjp
def weighted_sums(
    shift: Float[Array, "vectors dim"], table: Float[Array, "rows dim"], entries: Entries
) -> Float[Array, "vectors dim"]:
    """`shift` plus, for each owner, the sum of its entries' rows, each times its value."""
    return _add_sums(shift, table, entries)


def _sums_backward(kept: Any, grads: Array) -> tuple:
    _, table, (ids, owners, _) = kept
    return grads, None, Entries(None, None, _dots(table, ids, owners, grads))  # type: ignore[arg-type]


weighted_sums.defvjp(lambda *arguments: (_add_sums(*arguments), arguments), _sums_backward)


@jax.custom_vjp
def entry_dots(
    shift: Float[Array, " entries"],
    table: Float[Array, "rows dim"],
    ids: Int[Array, " entries"],
    owners: Int[Array, " entries"],
    vectors: Float[Array, "vectors dim"],
) -> Float[Array, " entries"]:
    """`shift` plus, for each entry, its row times its owner's vector."""
    return shift + _dots(table, ids, owners, vectors)


def _dots_backward(kept: Any, grads: Array) -> tuple:
    table, ids, owners, vectors = kept
    by_vectors = _add_sums(jnp.zeros_like(vectors), table, Entries(ids, owners, grads))
    return grads, None, None, None, by_vectors


entry_dots.defvjp(lambda shift, *rest: (shift + _dots(*rest), rest), _dots_backward)
