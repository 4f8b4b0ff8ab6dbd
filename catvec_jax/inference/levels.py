"""Ranked categories and their chances, higher up the tree."""

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.text.categories import Categories


def at_level(
    ids: Int[np.ndarray, "texts n"],
    chances: Float[np.ndarray, "texts n"],
    categories: Categories,
    level: int | None,
) -> tuple[Int[np.ndarray, "texts n"], Float[np.ndarray, "texts n"]]:
    """Merge the categories under each node of a level into the best of them, and rank again."""
    if level is None or level >= categories.depth:
        return ids, chances
    nodes = categories.nodes[level - 1][ids]
    merged, row = np.zeros_like(chances), np.arange(len(ids))
    for column in range(ids.shape[1]):
        merged[row, (nodes == nodes[:, column, None]).argmax(1)] += chances[:, column]
    order = np.argsort(-merged, axis=1, kind="stable")
    return ids[row[:, None], order], np.minimum(merged[row[:, None], order], 1)


def ancestry(
    ids: Int[np.ndarray, "texts n"],
    chances: Float[np.ndarray, "texts n"],
    categories: Categories,
    level: int | None,
) -> tuple[Int[np.ndarray, "steps texts"], Float[np.ndarray, "steps texts"]]:
    """The level of each text's first category, of its parent and so on, and their confidence.

    Past the top of the tree, the level is 0 and the confidence -1.
    """
    steps = min(categories.depth, level or categories.depth)
    own = np.minimum(categories.depths[ids[:, 0]], steps)
    depths = np.maximum(own - np.arange(steps)[:, None], 0)
    confidences = [chances[:, 0]]
    for depth in depths[1:]:
        nodes = categories.nodes[np.maximum(depth, 1)[:, None] - 1, ids]
        under = np.minimum((chances * (nodes == nodes[:, :1])).sum(1), 1)
        confidences.append(np.where(depth > 0, under, -1))
    return depths, np.array(confidences)
