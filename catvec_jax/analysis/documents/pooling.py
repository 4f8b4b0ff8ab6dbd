"""Average pooling: a text is the mean of its words' vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from catvec_jax.analysis.documents.lexicon import Lexicon, Words
from catvec_jax.core.ragged import Ragged, bag_of_words


@dataclass(frozen=True)
class AveragePooling:
    lexicon: Lexicon

    @classmethod
    def of(cls, words: Words, *, tokenizer: str = "auto") -> AveragePooling:
        return cls(Lexicon.of(words, tokenizer))

    def embed(self, data: Any, *, langs: Any = None) -> Float[np.ndarray, "texts dim"]:
        """Zero for a text with no known word."""
        return mean_rows(self.lexicon.rows(data, langs), self.lexicon.table)


def mean_rows(texts: Ragged, table: Float[np.ndarray, "words n"]) -> Float[np.ndarray, "texts n"]:
    """The mean of each text's rows, or zero if it has none."""
    lengths = np.maximum(texts.lengths, 1).astype(table.dtype)
    return bag_of_words(texts, len(table)) @ table / lengths[:, None]
