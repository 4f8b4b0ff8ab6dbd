"""From texts to rows of a table of word vectors."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.core.ragged import Ragged, leaders
from catvec_jax.errors import CatvecError, require_whole
from catvec_jax.files.columns import Columns
from catvec_jax.files.records import Records, read_records
from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.model import Model
from catvec_jax.settings import Settings
from catvec_jax.text.reader import Reader
from catvec_jax.text.tokenizer import Numbering
from catvec_jax.text.word_lookup import find_rows

Words = WordVectors | Model | Path | str
"""Word vectors, a model that has them, or their word2vec file."""


@dataclass(frozen=True, repr=False)
class Lexicon:
    """Word vectors, and the way to split texts into their words."""

    words: WordVectors
    reader: Reader
    model: Model | None = None

    @classmethod
    def of(cls, words: Words, tokenizer: str) -> Lexicon:
        """A model brings its own tokeniser, languages and columns."""
        if isinstance(words, Model):
            reader = replace(words.reader, links=(), encoders={})
            return cls(words.vectors("words"), reader, words)
        reader = Reader(Settings(tokenizer=tokenizer).tokenizer)
        words = words if isinstance(words, WordVectors) else WordVectors.load(words)
        if not len(words) or not np.isfinite(words.vectors).all():
            raise CatvecError(f"{words} is empty or holds NaN or infinity. Give finite vectors.")
        return cls(words, reader)

    @property
    def table(self) -> Float[np.ndarray, "words dim"]:
        return self.words.vectors.astype(np.float32, copy=False)

    def rows(self, data: Any, langs: Any = None) -> Ragged:
        """Each text's known words, as rows of `table`."""
        return self.rows_of(self.read(data, langs))

    def read(
        self, data: Any, langs: Any, categories: Any = None, labelled: bool = False
    ) -> list[Records]:
        columns = self.model.columns.for_prediction(labelled) if self.model else Columns()
        given = {"categories": categories, "langs": langs if self.model else None}
        return list(read_records(data, columns, labelled=labelled, need_category=labelled, **given))

    def rows_of(self, blocks: list[Records]) -> Ragged:
        seen = Numbering()
        parts = [self.reader.texts(records).tokens.renumbered(seen) for records in blocks]
        texts = Ragged.concatenate([Ragged.from_lists([]), *parts])
        return texts.renumber(find_rows(self.words, list(seen), self.reader.langs is not None))

    def names(
        self,
        cluster: Int[np.ndarray, " words"],
        scores: Float[np.ndarray, " words"],
        count: int,
        top: int,
    ) -> list[list[str]]:
        """For each cluster, those of its words that score highest."""
        require_whole(top=top)
        best = leaders(cluster, scores, count, top)
        return [[self.words.keys[row] for row in rows] for rows in best]
