"""The highest scores and the nearest vectors, exactly."""

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.members.forks import jax_is_usable

CELLS = 2**21
"""Scores that are worth computing at once."""


def nearest(
    queries: Float[np.ndarray, "queries dim"], vectors: Float[np.ndarray, "rows dim"], k: int
) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
    """The nearest unit vectors. A search too small to repay compiling uses NumPy."""
    parts = max(1, -(-len(queries) * len(vectors) // (16 * CELLS)))
    if parts == 1 or not jax_is_usable():
        best = [highest(part @ vectors.T, k) for part in np.array_split(queries, parts)]
        place, cosines = map(np.concatenate, zip(*best, strict=True))
        return cosines, place
    import jax

    from catvec_jax import core

    padded = np.pad(queries, ((0, -len(queries) % 512), (0, 0)))
    search = jax.jit(core.nearest, static_argnums=2)
    found = search(padded, vectors, min(k, len(vectors)))
    return np.asarray(found[0])[: len(queries)], np.asarray(found[1])[: len(queries)]


def highest(
    scores: Float[np.ndarray, "rows n"], top: int
) -> tuple[Int[np.ndarray, "rows top"], Float[np.ndarray, "rows top"]]:
    """The places and values of each row's highest scores, in falling order."""
    row = np.arange(len(scores))[:, None]
    if (sets := scores.shape[1] // 16) > 8 * top:
        # Deal the columns into sets of 16. The best scores lie in the sets with the best maxima.
        maxima = scores[:, : 16 * sets].reshape(len(scores), 16, sets).max(1)
        members = highest(maxima, top)[0][:, :, None] + sets * np.arange(16)
        rest = np.tile(np.arange(16 * sets, scores.shape[1]), (len(scores), 1))
        place = np.hstack([members.reshape(len(scores), 16 * top), rest])
        place = place[row, highest(scores[row, place], top)[0]]
    elif scores.shape[1] > 4 * top:
        place = np.argpartition(scores, -top, axis=1)[:, -top:]
        place = place[row, np.argsort(-scores[row, place], axis=1)]
    else:
        place = np.argsort(-scores, axis=1)[:, :top]
    return place.astype(np.int32), scores[row, place]
