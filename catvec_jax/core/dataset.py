"""Texts as ids, with all that is needed to train on them. On the host."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Real

from catvec_jax.core.ragged import Ragged
from catvec_jax.core.sampling import Noise, make_noise
from catvec_jax.core.types import PAD, Sizes, Tree


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Dataset:
    """What `batches` takes. `catvec_jax.encode` makes one from raw text."""

    shards: Iterable[tuple[Int[np.ndarray, " _rows"], Any]]
    """Some rows' numbers, and their texts: `Ragged` word ids, or a sparse array of features."""
    featured: bool = False
    """Whether the texts are weighted features, for a model that predicts categories."""
    entity: Int[np.ndarray, " rows"]
    categories: Ragged
    importance: Float[np.ndarray, " rows"]
    counts: Real[np.ndarray, " targets"]
    """Of the targets, from which negatives are drawn."""
    sizes: Sizes
    """The tables' rows. There may be more than the texts use."""
    subsample: float = 0.0
    tree: Tree | None = None
    ancestors: Int[np.ndarray, "categories levels"] | None = None

    @cached_property
    def target_counts(self) -> Real[np.ndarray, " rows"]:
        """`counts`, for every row of `output`."""
        rows = self.sizes.categories if self.featured else self.sizes.words
        return np.pad(self.counts, (0, rows - len(self.counts)))

    @cached_property
    def noise(self) -> Noise:
        """For `sample` and `run`. Its trees have a row for every row of the tables."""
        tree, ancestors = self.tree, self.ancestors
        if tree is not None:
            rows, depth = np.shape(tree.nodes)
            spare = (0, len(self.target_counts) - rows), (0, -depth % 4)
            tree = Tree(np.pad(tree.nodes, spare, constant_values=PAD), np.pad(tree.signs, spare))
        if ancestors is not None:
            spare = (0, self.sizes.categories - len(ancestors)), (0, 0)
            ancestors = np.pad(ancestors, spare, constant_values=PAD)
        return make_noise(self.target_counts, self.subsample, tree, ancestors)
