"""Array routines that several analyses use."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged, bag_of_words
from catvec_jax.members.search import CELLS, highest


def presence(rows: Ragged, columns: int) -> sparse.csr_array:
    """1 where a row holds a value, however often."""
    matrix = bag_of_words(rows, columns)
    matrix.data[:] = 1
    return matrix


def strongest(
    queries: Float[np.ndarray, "queries dim"],
    vectors: Float[np.ndarray, "rows dim"],
    top: int,
    own: Int[np.ndarray, " queries"] | None = None,
) -> tuple[Float[np.ndarray, "queries top"], Int[np.ndarray, "queries top"]]:
    """Each query's highest inner products and their rows, leaving out its `own` row."""
    spare = own is not None
    top = min(top, len(vectors) - spare)
    parts = np.array_split(queries, len(queries) * len(vectors) // (2 * CELLS) + 1)
    found = [highest(part @ vectors.T, top + spare) for part in parts]
    rows, scores = map(np.concatenate, zip(*found, strict=True))
    if own is None:
        return scores, rows
    others = np.argsort(rows == own[:, None], axis=1, kind="stable")[:, :top]
    return np.take_along_axis(scores, others, 1), np.take_along_axis(rows, others, 1)
