"""The `take` of a step, which notes what is read so that each table's gradient stays sparse."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from catvec_jax.core.dealing import Deal
from catvec_jax.core.sparse import Entries, Gradient, entry_dots, gather, weighted_sums
from catvec_jax.core.tracing import undeclared
from catvec_jax.core.types import PAD, Params


class Read(NamedTuple):
    """A table's gradient from one read, but for the part that is the gradient of the result.

    That is the `vectors` of a sum of rows, the `values` of scores, and all of a dense parameter's.
    """

    ids: Int[Array, " entries"] | None = None
    owners: Int[Array, " entries"] | None = None
    values: Float[Array, " entries"] | None = None
    vectors: Float[Array, "vectors dim"] | None = None


def read(params: Params, name: str, ids: Any = None) -> Array:
    """`take` on plain arrays: some rows of a table, or all of a dense parameter."""
    if name not in params:
        raise undeclared(name, params)
    return jnp.asarray(params[name]) if ids is None else gather(params[name], jnp.asarray(ids))


class Reader:
    """Each read's result has a *shift* of zeros added, whose gradient is then the result's."""

    def __init__(self, params: Params, deal: Deal, shifts: list[Array] | None = None) -> None:
        self._params, self._deal, self._shifts = params, deal, shifts
        self.names: list[str] = []
        self.reads: list[Read] = []
        self.shapes: list[jax.ShapeDtypeStruct] = []

    def __call__(self, name: str, ids: Any = None) -> Array:
        table, deal = read(self._params, name), self._deal.of(name)
        if ids is None:
            return table + self._shift(name, Read(), table.shape)
        flat = deal.joined(jnp.ravel(jnp.asarray(ids)).astype(jnp.int32))
        entries = Entries(flat, jnp.arange(len(flat)), jnp.ones(len(flat), table.dtype))
        shift = self._shift(name, Read(*entries), (len(flat), table.shape[1]))
        if deal.axis:  # `PAD` gets the last row, as on one device
            held = deal.local(jnp.minimum(flat, len(table) * deal.devices - 1))
            rows = deal.own_part(weighted_sums(shift, table, entries._replace(ids=held)))
        else:
            rows = gather(table, flat) + shift
        return rows.reshape(*jnp.shape(ids), table.shape[1])

    def pool(self, name: str, ids: Array, weights: Array, owners: Array, count: int) -> Array:
        """See `products.pool`."""
        table, deal = read(self._params, name), self._deal.of(name)
        ids = jnp.where((owners < count)[:, None], ids, PAD).astype(jnp.int32)
        both = jnp.column_stack([ids, jnp.minimum(owners, count - 1).astype(jnp.int32)])
        both, values = deal.joined((both, weights.astype(table.dtype)))
        flat = both[:, :-1].ravel()
        owners = jnp.repeat(deal.renumbered(both[:, -1], count), ids.shape[1])
        entries = Entries(flat, owners, values.ravel())
        shift = self._shift(name, Read(*entries), (count * deal.devices, table.shape[1]))
        return deal.own_part(weighted_sums(shift, table, entries._replace(ids=deal.local(flat))))

    def score(self, name: str, ids: Array, vectors: Array) -> Array:
        """See `products.score`."""
        table, deal = read(self._params, name), self._deal.of(name)
        flat, vectors = deal.joined((ids.ravel().astype(jnp.int32), vectors.astype(table.dtype)))
        owners = jnp.repeat(jnp.arange(len(vectors)), ids.shape[1])
        shift = self._shift(name, Read(flat, owners, None, vectors), flat.shape)
        dots = entry_dots(shift, table, deal.local(flat), owners, vectors)
        return deal.own_part(dots).reshape(ids.shape)

    def _shift(self, name: str, what: Read, shape: tuple[int, ...]) -> Array:
        self.names.append(name)
        self.reads.append(what)
        self.shapes.append(jax.ShapeDtypeStruct(shape, read(self._params, name).dtype))
        if self._shifts is None:
            return jnp.zeros_like(self.shapes[-1])
        return self._shifts[len(self.reads) - 1]


def gradients(
    evaluate: Callable[[Reader], tuple[Float[Array, ""], Any]], params: Params, deal: Deal
) -> tuple[list[tuple[str, Any]], Any]:
    """For each read, its table and its `Gradient`, or an array for a dense parameter.

    `evaluate` gives the loss, and anything else that is to be returned. It runs once on shapes
    alone, to size the shifts.
    """
    first = Reader(params, deal)
    jax.eval_shape(lambda: evaluate(first))

    def shifted(shifts: list[Array]) -> tuple[Float[Array, ""], tuple[list[Read], Any]]:
        reader = Reader(params, deal, shifts)
        loss, rest = evaluate(reader)
        return loss, (reader.reads, rest)

    def complete(name: str, what: Any, grad: Array) -> Any:
        if what.ids is None:
            return deal.total(grad)
        values, vectors = (grad, what.vectors) if what.values is None else (what.values, grad)
        entries, count = Entries(what.ids, what.owners, values), len(vectors)
        if name not in deal.tables:  # every device has the table, and takes the whole step in it
            entries, vectors = deal.joined((entries, vectors))
            entries = entries._replace(owners=deal.renumbered(entries.owners, count))
        return Gradient(entries, vectors)

    grads, (reads, rest) = jax.grad(shifted, has_aux=True)([*map(jnp.zeros_like, first.shapes)])
    return list(
        zip(first.names, map(complete, first.names, reads, grads, strict=True), strict=True)
    ), rest
