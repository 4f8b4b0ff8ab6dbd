"""One pass of training, and what follows from its rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from catvec_jax.core.optimizers import treats_rows_alike
from catvec_jax.core.ragged import Ragged
from catvec_jax.inference.trained import Trained
from catvec_jax.members.forks import require_jax
from catvec_jax.members.items import Items
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.settings import Settings
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.reader import Texts
from catvec_jax.text.vocabulary import WordCounts
from catvec_jax.training import devices, layout
from catvec_jax.training.configs import classifies, member_configs
from catvec_jax.training.control import Control

LATER_COLUMN = 0.7
"""The weight that any text column but the first starts with."""


class Labelled(NamedTuple):
    texts: Texts
    truth: Ragged


@dataclass(frozen=True, repr=False)
class Stage:
    """A model, which may have no members yet, and the rows that it is to learn.

    A run makes one, and each of its passes is a copy with another name and other rows.
    """

    corpus: Corpus
    settings: Settings
    control: Control
    model: Trained = field(default_factory=Trained)
    identity: str = ""
    """Stands for the run's data and settings, so that no other run's checkpoint is resumed."""
    name: str = "all rows"
    held_out: Labelled | None = None
    """Rows for early stopping."""
    epochs: int | None = None
    """The classifier's, where an earlier fold has settled them."""
    encodings: tuple[bool, ...] = (True,)
    """Which item vectors are wanted: encoded as new texts are, taken from training, or both."""
    capacities: dict[tuple[int, str], int] | None = None
    """The tables' sizes in the run's first stage, if the later ones are to keep them."""
    useful_devices: int = 1
    """How many devices the member being trained would gain from."""
    alone: bool = True
    """Whether no other stage trains beside it, so that it may take more than one device."""
    encoder: Encoder | None = None
    """What a new model's pretrained member starts from."""
    column_weights: tuple[float, ...] | None = None
    """Once held-out rows have settled them."""

    def __post_init__(self) -> None:
        require_jax("Training")

    @cached_property
    def items(self) -> Items:
        """The model's items, then the corpus's rows."""
        rows, named = self.corpus, self.corpus.category_ids(self.model.categories)
        new = Items(
            rows.ids, rows.entity_of_rows(), named, rows.weights, rows.generated, rows.hashes
        )
        return self.model.items.then(new)

    @cached_property
    def categories(self) -> Categories:
        """Those that the first members learn: all but the end of a tree, which has no rows."""
        every = self.model.categories.counted(self.items.categories.values)
        wanted = ~every.listed | (self.model.categories.counts > 0)
        wanted[every.ids(self.corpus.labels)] = True
        count = int(np.flatnonzero(wanted).max(initial=-1)) + 1
        return every if count == len(every) else every.take(np.arange(count))

    @property
    def columns(self) -> tuple[float, ...]:
        """The weight of each text column, for a new classifier."""
        count = self.corpus.reader.columns
        return (
            self.column_weights
            or self.model.column_weights
            or (1.0, *[LATER_COLUMN] * count)[:count]
        )

    @property
    def known(self) -> int:
        """How many items are old."""
        return len(self.model.items)

    @property
    def sizes_before(self) -> Int[np.ndarray, " categories"]:
        """How many old items each category has."""
        return np.bincount(self.model.items.categories.values, minlength=len(self.categories))

    @cached_property
    def words(self) -> WordCounts:
        """`--min-count 1` asks for every word by name, even one that a single row has."""
        seen = self.corpus.word_counts()
        return seen._replace(public=seen.counts > 0) if self.settings.min_count == 1 else seen

    @property
    def min_count(self) -> int:
        """Words seen once help to find near-duplicates, and are kept while there is room."""
        room = 20_000 if self.beside_classifier else 250_000
        return self.settings.min_count or (1 if np.count_nonzero(self.words.counts) <= room else 2)

    @cached_property
    def beside_classifier(self) -> bool:
        """Then the vectors only break ties, and get less time and space."""
        return any(map(classifies, member_configs(self.settings)))

    @property
    def mesh(self) -> Mesh | None:
        return devices.make_mesh(self.control.shard, self.useful_devices)

    @property
    def devices(self) -> int:
        return self.mesh.size if self.mesh else 1

    def on_devices(self, useful: int) -> "Stage":
        """Several do not pay with a small step, or an optimiser that needs a whole table."""
        choice, size = self.settings.optimizer, self.settings.batch_size
        useful = min(useful, size // 128) if size else useful
        if useful < 2 or not self.alone:
            return self
        rules = choice.values() if isinstance(choice, dict) else [choice]
        by_row = all(isinstance(rule, str) or treats_rows_alike(rule) for rule in rules)
        return replace(self, useful_devices=useful) if by_row else self

    def capacity(self, member: int, kind: str, rows: int) -> int:
        """The rows to allocate. Stages whose tables are of one size share their compiled code."""
        if self.capacities is not None:
            growth = len(self.corpus.store) / len(self.corpus)
            growth = {"entities": growth, "words": max(growth, 1.15)}.get(kind, 1)
            room = layout.capacity(round(rows * growth), self.mesh)
            rows = max(rows, self.capacities.setdefault((member, kind), room))
        return layout.capacity(rows, self.mesh)

    def share_of(self, batch_size: int | None) -> int | None:
        """Each device's part of a step."""
        return batch_size and max(batch_size // self.devices, 1)

    def importance(self) -> Float[np.ndarray, " items"]:
        """Each item's weight in the loss, with a mean of 1."""
        weights, named = self.items.weights.astype(np.float64), self.items.categories
        if self.settings.balance and len(named.values):
            totals = np.bincount(named.values, weights[named.rows], len(self.categories))
            shares = totals.sum() / np.count_nonzero(totals) / totals[named.values]
            mean = np.bincount(named.rows, shares, len(named)) / np.maximum(named.lengths, 1)
            weights = weights * np.where(named.lengths > 0, mean, 1)
        return (weights / weights.mean()).astype(np.float32)
