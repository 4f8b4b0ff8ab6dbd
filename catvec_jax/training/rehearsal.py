"""An update trains on made-up old rows beside the new ones, so that nothing is forgotten."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Real
from scipy import sparse

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.profiles import ENTRIES, Profiles
from catvec_jax.training.stage import Stage

LEAST = 2_000
"""Old rows that even the smallest update rehearses."""
SHORT = 40
"""A made-up row with no more features than this keeps them all."""


class Rehearsal(NamedTuple):
    items: Int[np.ndarray, " rows"]
    """The old items whose categories the made-up rows have."""
    bags: sparse.csr_array
    importance: Float[np.ndarray, " items"]
    """Of every item, old and new."""


def plan_rehearsal(
    profiles: Profiles, features: int, new: Int[np.ndarray, " new"], stage: Stage
) -> Rehearsal:
    """The rows to train on beside the `new` items."""
    named, before = stage.items.categories, stage.sizes_before
    rng = np.random.default_rng([stage.settings.seed, len(stage.items)])
    old = stage.items.labelled[stage.items.labelled < stage.known]
    length = max(profiles.shares.sum(dtype=float) / max(len(profiles.features), 1), 1)
    old = old[even_sample(named.take(old), ENTRIES / length, rng.random(len(old)))]
    first = named.values[named.offsets[old]]
    stands_for = before / np.maximum(np.bincount(named.take(old).values, minlength=len(before)), 1)

    # Rows of new categories pull against every old row. Others need only a few as a brake.
    strangers = (before[named.values[named.offsets[new]]] == 0).mean()
    count = max(int(len(new) * (0.5 + 20 * strangers)), LEAST)
    importance = stage.importance()
    importance[old] *= stands_for[first] ** strangers
    old = rng.permutation(old)
    one_each = old[np.unique(named.values[named.offsets[old]], return_index=True)[1]]
    old = np.union1d(old[:count], one_each)  # or a category would lose to those that are like it
    bags = profiles.deal(named.take(old), features, rng)
    # A long made-up row is near its category's mean, and so easier than any real one. It would
    # leave the border to the new categories, unless it loses some of its features.
    kept = np.clip((SHORT / length) ** 0.5, 0.5, 1) ** strangers
    bags.data *= rng.random(bags.nnz) < kept
    bags.eliminate_zeros()
    return Rehearsal(old, bags, importance)


def even_sample(
    named: Ragged, most: float, draws: Real[np.ndarray, " rows"]
) -> Bool[np.ndarray, " rows"]:
    """About `most` of some labelled rows, as even over their first categories as those allow.

    Within a category, the rows with the least draws are taken.
    """
    first = named.values[named.offsets[:-1]]
    order = np.lexsort((draws, first))
    rank = np.empty(len(first), int)
    rank[order] = Ragged.from_lengths(order, np.bincount(first)).positions
    return rank < max(np.searchsorted(np.cumsum(np.bincount(rank)), most, side="right"), 2)
