"""Tokenised rows, as arrays of ids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from catvec_jax.core.ragged import Ragged
from catvec_jax.files.cells import Label
from catvec_jax.text.categories import Categories
from catvec_jax.text.reader import Originals, Reader, Texts
from catvec_jax.text.spill import TokenStore
from catvec_jax.text.split import group_rows, split_product_lines
from catvec_jax.text.tokenizer import Tokens
from catvec_jax.text.vocabulary import WordCounts

SHARD_TOKENS = 1_000_000


@dataclass(frozen=True, repr=False)
class Corpus:
    """Rows that have a text. Every array has one entry a row; the tokens are on disk."""

    reader: Reader
    words: list[str]
    vocabulary: WordCounts
    """Of all the rows that were read, whichever are taken later."""
    store: TokenStore
    stored: Int[np.ndarray, " rows"]
    """Each row's place in `store`, which is also its place in the input."""
    lengths: Int[np.ndarray, " rows"]
    labels: list[Label]
    categories: Ragged
    """Indices into `labels`."""
    weights: Float[np.ndarray, " rows"]
    ids: np.ndarray
    generated: Bool[np.ndarray, " rows"]
    """Whether the id is one of ours, such as `#12`, and not the user's."""
    hashes: UInt32[np.ndarray, " rows"]
    """A hash of each text's words."""
    audited: UInt32[np.ndarray, " rows"]
    """The hash of the text that `audit` made the row's id for, or 0."""
    entities: Int[np.ndarray, " rows"] | None
    entity_names: list[str]
    bands: UInt32[np.ndarray, "rows bands"]
    """MinHash signatures, which find near-duplicates."""
    outside: Mapping[str, Float[np.ndarray, "rows _dim"]]
    skipped: Mapping[str, int]
    """Rows that were left out, by reason."""
    fingerprint: int
    """A checksum of the input, by which a checkpoint knows its data."""
    as_released: bool
    """Whether rows are split and words numbered as 0.1.0 did it, so that its checkpoints fit."""
    originals: Originals | None = None

    def __len__(self) -> int:
        return len(self.stored)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Corpus:
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        per_row = (
            "stored",
            "lengths",
            "weights",
            "ids",
            "generated",
            "hashes",
            "audited",
            "entities",
            "bands",
        )
        taken = {k: v[rows] for k in per_row if (v := getattr(self, k)) is not None}
        outside = {name: vectors[rows] for name, vectors in self.outside.items()}
        taken["originals"] = self._originals(rows)
        return replace(self, categories=self.categories.take(rows), outside=outside, **taken)

    def _originals(self, rows: Int[np.ndarray, " rows"]) -> Originals | None:
        return None if self.originals is None else self.originals.take(rows)

    def word_ids(self, rows: Int[np.ndarray, " rows"]) -> Ragged:
        return self.store.take(self.stored[rows])

    def texts(self, rows: Int[np.ndarray, " rows"]) -> Texts:
        tokens = Tokens(self.words, self.word_ids(rows), self.reader.edition).compact()
        outside = {name: vectors[rows] for name, vectors in self.outside.items()}
        return Texts(tokens, outside, self._originals(rows))

    @cached_property
    def shards(self) -> list[Int[np.ndarray, " _rows"]]:
        """The rows, dealt at random into parts that fit in memory, whatever the file's order."""
        count = min(len(self), -(-int(self.lengths.sum()) // SHARD_TOKENS))
        order = np.random.default_rng(0).permutation(len(self))
        return [np.sort(order[index::count]) for index in range(count)]

    def runs(self) -> Iterator[Int[np.ndarray, " _rows"]]:
        """The rows in order, in parts of about a shard's size."""
        return iter(np.array_split(np.arange(len(self)), max(len(self.shards), 1)))

    def groups(self) -> Int[np.ndarray, " rows"]:
        """A number for each row, shared by rows that must stay on one side of a split."""
        if self.as_released:
            return group_rows(self.bands, self.entities)
        first = np.pad(self.categories.values + 1, (0, 1))[self.categories.offsets[:-1]]
        category = first * (self.categories.lengths > 0)
        return split_product_lines(self.bands, self.hashes, category, self.entities)

    def word_counts(self) -> WordCounts:
        """Of the rows that this corpus has."""
        size = len(self.words)
        parts = (np.bincount(self.word_ids(rows).values, minlength=size) for rows in self.runs())
        return self.vocabulary._replace(counts=sum(parts, np.zeros(size, np.int64)))

    def entity_of_rows(self) -> np.ndarray:
        """Each row's entity by name, or nothing if there is no entity column."""
        if self.entities is None:
            return np.zeros(len(self), "T")
        return np.array(self.entity_names, "T")[self.entities]

    def category_ids(self, categories: Categories) -> Ragged:
        """Each row's categories, as ids in `categories`, or -1."""
        ids = categories.ids(self.labels)[self.categories.values]
        return Ragged(ids, self.categories.offsets)
