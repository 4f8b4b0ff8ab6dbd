"""What a member is asked to learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import optax
from jaxtyping import Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.members.base import Items
from catvec_jax.settings import Settings
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.reader import Texts
from catvec_jax.text.vocabulary import WordCounts
from catvec_jax.training.job import Stage, named_optimizer


class Labelled(NamedTuple):
    texts: Texts
    truth: Ragged


@dataclass(frozen=True)
class Lesson:
    """New rows for a member, which may be untrained or may know `items[:-len(corpus)]` already."""

    corpus: Corpus
    word_counts: WordCounts
    items: Items
    """The old items, then the corpus's rows."""
    categories: Categories
    settings: Settings
    stage: Stage
    held_out: Labelled | None = None
    """Rows for early stopping."""
    epochs: int | None = None
    """The classifier's, where an earlier fold has settled them."""
    sources: tuple[bool, ...] = (True,)
    """Which item vectors are wanted: encoded as new texts are, taken from training, or both."""
    pretrained: WordVectors | None = None

    @property
    def known(self) -> int:
        """How many items are old."""
        return len(self.items) - len(self.corpus)

    @property
    def sizes_before(self) -> Int[np.ndarray, " categories"]:
        """How many old items each category has."""
        named = self.items.categories
        return np.bincount(
            named.values[: named.offsets[self.known]], minlength=len(self.categories)
        )

    @property
    def min_count(self) -> int:
        """Words seen once help to find near-duplicates, and are kept while there is room."""
        room = 20_000 if self.beside_classifier else 250_000
        seen = np.count_nonzero(self.word_counts.counts)
        return self.settings.min_count or (1 if seen <= room else 2)

    @property
    def words(self) -> WordCounts:
        """`--min-count 1` asks for every word by name, even one that a single row has."""
        seen = self.word_counts
        return seen._replace(public=seen.counts > 0) if self.settings.min_count == 1 else seen

    @property
    def beside_classifier(self) -> bool:
        """Then the vectors only break ties, and get less time and space."""
        return any(recipe.name == "classifier" for recipe in self.settings.recipes)

    def optimizer(self, rates: Mapping[str, float]) -> optax.GradientTransformation:
        name = self.settings.optimizer
        if not isinstance(name, str):
            return name
        return named_optimizer(name, self.settings.rate or rates[name])

    def importance(self) -> Float[np.ndarray, " items"]:
        return importance(self.items, self.categories, self.settings.balance)


def importance(items: Items, categories: Categories, balance: bool) -> Float[np.ndarray, " items"]:
    """Each item's weight in the loss, with a mean of 1."""
    weights, named = items.weights.astype(np.float64), items.categories
    if balance and len(named.values):
        totals = np.bincount(named.values, weights[named.rows], len(categories))
        shares = totals.sum() / np.count_nonzero(totals) / totals[named.values]
        mean = np.bincount(named.rows, shares, len(items)) / np.maximum(named.lengths, 1)
        weights = weights * np.where(named.lengths > 0, mean, 1)
    return (weights / weights.mean()).astype(np.float32)
