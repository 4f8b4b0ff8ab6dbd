"""Exact nearest neighbours by cosine."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

RUN = 32
"""Items of which only the best score is kept in the first pass."""
BLOCK = 2048
"""Items that are scored in one matrix product."""


def normalise(vectors: Float[Array, "*rows dim"]) -> Float[Array, "*rows dim"]:
    """Unit vectors. A zero vector stays zero."""
    squares = (vectors * vectors).sum(-1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.where(squares > 0, squares, 1))


def nearest(
    queries: Float[Array, "queries dim"], items: Float[Array, "items dim"], k: int
) -> tuple[Float[Array, "queries k"], Int[Array, "queries k"]]:
    """The cosines and indices of each query's `k` nearest items, the nearest first.

    Sorting every score would cost more than computing it. So only the best score of each run
    of 32 items is kept; the `k` nearest items lie in the `k` best runs, which are scored again.
    Queries go 512 at a time, so memory is the items plus 64 bytes for each.
    """
    chex.assert_equal_shape_suffix([queries, items], 1)
    chex.assert_scalar_in(k, 1, len(items))
    count, dim = items.shape
    block = min(BLOCK, count + -count % RUN)
    blocks = jnp.pad(normalise(items), ((0, -count % block), (0, 0))).reshape(-1, block, dim)
    index = jnp.arange(len(blocks) * block).reshape(-1, block)

    def search(query: Float[Array, " dim"]) -> tuple[Array, Array]:
        def best_of_runs(part: tuple[Array, Array]) -> Array:
            scores = jnp.where(part[1] < count, part[0] @ query, -jnp.inf)
            return scores.reshape(-1, RUN).max(-1)

        best = jax.lax.map(best_of_runs, (blocks, index)).ravel()
        runs = jax.lax.top_k(best, min(k, len(best)))[1]
        ids = index.reshape(-1, RUN)[runs].ravel()
        scores = blocks.reshape(-1, RUN, dim)[runs].reshape(-1, dim) @ query
        scores, place = jax.lax.top_k(jnp.where(ids < count, scores, -jnp.inf), k)
        return scores, ids[place]

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(search, normalise(queries), batch_size=512)
