"""Small sums on vectors."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse


def unit(vectors: Float[np.ndarray, "rows dim"]) -> Float[np.ndarray, "rows dim"]:
    """Unit vectors. A zero vector stays zero."""
    vectors = vectors.astype(np.float32, copy=False)
    return vectors * inverse_lengths(vectors)[:, None]


def side_by_side(parts: Sequence[Float[np.ndarray, "rows _dim"]]) -> Float[np.ndarray, "rows dim"]:
    """The joint vector of several members' unit vectors (3.3.4)."""
    return parts[0] if len(parts) == 1 else unit(np.hstack(parts))


def weighted_rows(
    weights: sparse.csr_array,
    table: Float[np.ndarray, "rows dim"],
    ids: Int[np.ndarray, " columns"],
) -> Float[np.ndarray, "texts dim"]:
    """`weights @ table[ids]`, widening only the rows that are needed from half precision."""
    return weights @ table.take(ids, axis=0).astype(np.float32)


def inverse_lengths(vectors: Float[np.ndarray, "rows dim"]) -> Float[np.ndarray, " rows"]:
    lengths = np.sqrt(np.einsum("rd,rd->r", vectors, vectors))
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
