"""Nearest neighbours by cosine."""

import numpy as np
from jaxtyping import Float, Int


def normalise(vectors: Float[np.ndarray, "*rows dim"]) -> Float[np.ndarray, "*rows dim"]:
    """Unit vectors. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors.astype(np.float64), axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def nearest(
    queries: Float[np.ndarray, "queries dim"], items: Float[np.ndarray, "items dim"], k: int
) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
    """The cosines and indices of each query's `k` nearest items, the nearest first."""
    if not 1 <= k <= len(items):
        raise ValueError(f"k is {k}. Ask for 1 to {len(items)} neighbours, the number of items.")
    cosines = normalise(queries) @ normalise(items).T
    order = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(cosines, order, axis=1), order
