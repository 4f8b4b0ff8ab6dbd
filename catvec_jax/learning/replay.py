"""Which rows a classifier keeps as bags, and how an update trains on them again."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from catvec_jax.data.ragged import Ragged
from catvec_jax.learning.lesson import Lesson

ENTRIES = 3_000_000
"""Features in all the kept bags together."""


class ReplayPlan(NamedTuple):
    keep_old: Bool[np.ndarray, " old"]
    keep_new: Bool[np.ndarray, " new"]
    replayed: Int[np.ndarray, " replayed"]
    """The old bags to train on beside the new rows."""
    importance: Float[np.ndarray, " items"]


def plan_replay(
    old: Int[np.ndarray, " old"], new: Int[np.ndarray, " new"], entries: int, lesson: Lesson
) -> ReplayPlan:
    """Given the items of the old bags and of the new rows, and the features that they hold."""
    named, size = lesson.items.categories, len(lesson.categories)
    rng = np.random.default_rng([lesson.settings.seed, len(lesson.items)])
    category = named.values[named.offsets[np.append(old, new)]]
    before = np.bincount(named.values[: named.offsets[lesson.known]], minlength=size)
    offered = np.bincount(category[: len(old)], minlength=size)
    stands_for = (before / np.maximum(offered, 1))[category[: len(old)]]

    # The sample is as even over categories as they allow. Within one, an old bag is as much
    # likelier to stay as the old rows that it stands for are many.
    draw = rng.random(len(category))
    draw[: len(old)] /= stands_for
    order = np.lexsort((draw, category))
    rank = np.empty(len(category), int)
    rank[order] = Ragged.from_lengths(order, np.bincount(category)).positions
    most = ENTRIES * len(category) / entries
    keep = rank < max(np.searchsorted(np.cumsum(np.bincount(rank)), most, side="right"), 2)

    # Rows of new categories pull against every old row. Others need only a few as a brake.
    strangers = (before[category[len(old) :]] == 0).mean()
    count = max(int(len(new) * (0.5 + 20 * strangers)), 2_000)
    importance = lesson.importance()
    importance[old] *= stands_for**strangers
    return ReplayPlan(
        keep[: len(old)], keep[len(old) :], rng.permutation(len(old))[:count], importance
    )
