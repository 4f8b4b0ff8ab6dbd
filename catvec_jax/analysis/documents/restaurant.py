"""The Chinese restaurant process: a text is the sum of its strongest cluster of words."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float

from catvec_jax.analysis.documents.lexicon import Lexicon, Words
from catvec_jax.core.ragged import Ragged, batches_of
from catvec_jax.errors import require_whole


@dataclass(frozen=True)
class ChineseRestaurant:
    """Each word joins the cluster whose sum is nearest by cosine, of the `n` so far.

    If that cosine is below `1 / (1 + n)`, it opens a new cluster instead, with that same
    probability. The strongest cluster is the one with the longest sum.
    """

    lexicon: Lexicon
    seed: int = 0

    @classmethod
    def of(cls, words: Words, *, tokenizer: str = "auto", seed: int = 0) -> ChineseRestaurant:
        require_whole(0, seed=seed)
        return cls(Lexicon.of(words, tokenizer), seed)

    def embed(self, data: Any, *, langs: Any = None) -> Float[np.ndarray, "texts dim"]:
        """Draws depend on the seed and a word's position, so a text's vector is always the same."""
        texts, table = self.lexicon.rows(data, langs), self.lexicon.table
        draws = np.random.default_rng(self.seed).random(texts.lengths.max(initial=0))
        order = np.argsort(-texts.lengths, kind="stable")
        vectors = np.zeros((len(texts), table.shape[1]), np.float32)
        for start, end in pairwise(batches_of(texts.lengths[order], 2**17, 1024)):
            vectors[order[start:end]] = _seat(texts.take(order[start:end]), table, draws)
        return vectors


def _seat(
    texts: Ragged, table: Float[np.ndarray, "words dim"], draws: Float[np.ndarray, " positions"]
) -> Float[np.ndarray, "texts dim"]:
    """Run texts of falling length side by side, a position at a time."""
    lengths = texts.lengths
    sums = np.zeros((len(texts), 1, table.shape[1]), np.float32)
    norms, opened = np.zeros(sums.shape[:2], np.float32), np.zeros(len(texts), int)
    for position in range(lengths[0]):
        live = np.count_nonzero(lengths > position)
        text, word = np.arange(live), table[texts.values[texts.offsets[:live] + position]]
        scale = norms[:live] * np.linalg.norm(word, axis=1, keepdims=True)
        cosines = (sums[:live] @ word[..., None])[..., 0] / np.maximum(scale, 1e-30)
        cosines[np.arange(sums.shape[1]) >= opened[:live, None]] = -np.inf
        chance = 1 / (1 + opened[:live])
        new = (cosines.max(1) < chance) & (draws[position] < chance)
        seat = np.where(new, opened[:live], cosines.argmax(1))
        if seat.max() == sums.shape[1]:
            sums, norms = np.pad(sums, ((0, 0), (0, 2), (0, 0))), np.pad(norms, ((0, 0), (0, 2)))
        opened[:live] += new
        sums[text, seat] += word
        norms[text, seat] = np.linalg.norm(sums[text, seat], axis=1)
    return sums[np.arange(len(texts)), norms.argmax(1)]
