"""The words that a model has vectors for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat

import numpy as np
from jaxtyping import Int

from catvec_jax.data.tokenizer import is_word


@dataclass(frozen=True)
class Vocabulary:
    """Words and how often they were seen. A word keeps its id as the vocabulary grows."""

    words: list[str] = field(default_factory=list, repr=False)
    counts: Int[np.ndarray, " words"] = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.index

    @cached_property
    def index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def ids(self, words: Sequence[str]) -> Int[np.ndarray, " words"]:
        """Each word's id, or -1."""
        return np.fromiter(map(self.index.get, words, repeat(-1)), np.int32, len(words))

    def grown(
        self, words: Sequence[str], counts: Int[np.ndarray, " words"], min_count: int
    ) -> Vocabulary:
        """With these counts added, and the new words seen `min_count` times, commonest first."""
        ids = self.ids(words)
        total = self.counts.copy()
        total[ids[ids >= 0]] += counts[ids >= 0]
        new = np.flatnonzero((ids < 0) & (counts >= max(min_count, 1)))
        order = [
            i for i in new[np.argsort(-counts[new], kind="stable")].tolist() if is_word(words[i])
        ]
        return Vocabulary(
            self.words + [words[i] for i in order], np.concatenate([total, counts[order]])
        )
