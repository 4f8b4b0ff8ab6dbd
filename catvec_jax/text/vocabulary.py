"""The words that a model has vectors for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt64

from catvec_jax.text.hashes import find_sorted, hash_words


class WordCounts(NamedTuple):
    """The words of some rows."""

    words: Sequence[str]
    hashes: UInt64[np.ndarray, " words"]
    counts: Int[np.ndarray, " words"]
    public: Bool[np.ndarray, " words"]
    """Whether a model may spell the word out."""
    order: Int[np.ndarray, " worded"]
    """The indices of the words, marks left out. Equally frequent words get ids in this order."""


@dataclass(frozen=True, repr=False)
class Vocabulary:
    """Words and how often they were seen. A word keeps its id as the vocabulary grows.

    A word that only one row has may be a name or a password, so it is known by its hash alone.
    """

    words: list[str | None] = field(default_factory=list)
    counts: Int[np.ndarray, " words"] = field(default_factory=lambda: np.zeros(0, np.int64))
    hashes: UInt64[np.ndarray, " words"] = field(default_factory=lambda: np.zeros(0, np.uint64))

    def __len__(self) -> int:
        return len(self.hashes)

    def spelt(self) -> tuple[Int[np.ndarray, " spelt"], list[str]]:
        """The ids and the spellings of the words that may be shown."""
        ids = np.flatnonzero([word is not None for word in self.words])
        return ids, [word for word in self.words if word is not None]

    def ids(self, words: Sequence[str]) -> Int[np.ndarray, " words"]:
        """Each word's id, or -1."""
        return self.find(hash_words(words))

    def find(self, hashes: UInt64[np.ndarray, " words"]) -> Int[np.ndarray, " words"]:
        """The id of the word with each hash, or -1."""
        if not len(self):
            return np.full(len(hashes), -1, np.int32)
        ordered, ids = self._by_hash
        at = find_sorted(ordered, hashes)
        return np.where(at >= 0, ids[at], -1)

    def grown(self, seen: WordCounts, min_count: int) -> Vocabulary:
        """With these counts added, and the new words seen `min_count` times, commonest first."""
        ids = self.find(seen.hashes)
        new = seen.order[((ids < 0) & (seen.counts >= max(min_count, 1)))[seen.order]]
        new = new[np.argsort(-seen.counts[new], kind="stable")]
        ids[new] = len(self) + np.arange(len(new))
        counts, words = np.pad(self.counts, (0, len(new))), self.words + [None] * len(new)
        counts[ids[ids >= 0]] += seen.counts[ids >= 0]
        shown = np.flatnonzero(seen.public & (ids >= 0))
        for place, number in zip(shown.tolist(), ids[shown].tolist(), strict=True):
            words[number] = seen.words[place]
        return Vocabulary(words, counts, np.concatenate([self.hashes, seen.hashes[new]]))

    @cached_property
    def _by_hash(self) -> tuple[UInt64[np.ndarray, " words"], Int[np.ndarray, " words"]]:
        ids = np.argsort(self.hashes).astype(np.int32)
        return self.hashes[ids], ids
