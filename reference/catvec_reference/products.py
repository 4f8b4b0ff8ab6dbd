"""The two linear ways to read a table."""

import numpy as np
from jaxtyping import Float, Int

from catvec_reference.types import PAD


def pool(
    table: Float[np.ndarray, "rows dim"],
    ids: Int[np.ndarray, "strips width"],
    weights: Float[np.ndarray, "strips width"],
    texts: tuple[Int[np.ndarray, " strips"], int] | None = None,
) -> Float[np.ndarray, "_sums dim"]:
    """Each strip's weighted sum of rows. Given each strip's text and their number, each text's."""
    owners, count = texts or (np.arange(len(ids)), len(ids))
    sums = np.zeros((count, table.shape[1]))
    for (strip, place), row in np.ndenumerate(ids):
        if PAD not in (row, owners[strip]):
            sums[owners[strip]] += weights[strip, place] * table[row].astype(np.float64)
    return sums


def score(
    table: Float[np.ndarray, "rows dim"],
    ids: Int[np.ndarray, "groups targets"],
    hidden: Float[np.ndarray, "groups vectors dim"],
) -> Float[np.ndarray, "groups vectors targets"]:
    """Each of a group's vectors times each of its rows, and 0 for `PAD`."""
    scores = np.zeros((*hidden.shape[:2], ids.shape[1]))
    for (group, place), row in np.ndenumerate(ids):
        if row != PAD:
            scores[group, :, place] = hidden[group] @ table[row].astype(np.float64)
    return scores
