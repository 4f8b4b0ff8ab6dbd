"""Looking our words up among vectors that were trained elsewhere."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.text.spelling import normalise
from catvec_jax.text.tokenizer import LANG_MARK


def find_rows(
    vectors: WordVectors, words: Sequence[str], multilingual: bool
) -> Int[np.ndarray, " words"]:
    """The row of each of a tokeniser's words, or -1. Without a key `paris`, `Paris` is taken."""
    index = {normalise(key): row for key, row in vectors.index.items()} | vectors.index
    bare = (word.partition(LANG_MARK)[2] for word in words) if multilingual else words
    found = (index.get(word, index.get(own, -1)) for word, own in zip(words, bare, strict=True))
    return np.fromiter(found, np.int64, len(words))
