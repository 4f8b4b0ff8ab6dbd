"""The two linear ways to read a table. A step runs them without gathering the rows."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from catvec_jax.core.reader import Reader
from catvec_jax.core.types import PAD, Take


def pool(
    take: Take,
    table: str,
    ids: Int[Array, "strips width"],
    weights: Float[Array, "strips width"],
    texts: tuple[Int[Array, " strips"], int] | None = None,
) -> Float[Array, "_sums dim"]:
    """Each strip's weighted sum of rows. `PAD` adds nothing.

    Given `texts`, which is each strip's text and the number of texts, each text's sum.
    """
    chex.assert_equal_shape([ids, weights])
    owners, count = texts or (jnp.arange(len(ids)), len(ids))
    if isinstance(take, Reader):
        return take.pool(table, ids, weights, owners, count)
    sums = jnp.einsum("sw,swd->sd", jnp.where(ids == PAD, 0, weights), take(table, ids))
    return jax.ops.segment_sum(sums, owners, count) if texts else sums


def score(
    take: Take,
    table: str,
    ids: Int[Array, "groups targets"],
    hidden: Float[Array, "groups vectors dim"],
) -> Float[Array, "groups vectors targets"]:
    """Each of a group's vectors times each of its rows. Give the scores of `PAD` no weight."""
    if isinstance(take, Reader) and hidden.shape[1] == 1:  # more vectors make a dense product
        return take.score(table, ids, hidden[:, 0])[:, None]
    return hidden @ take(table, ids).mT
