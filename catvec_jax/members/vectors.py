"""Members that give each text a vector: the thesis's models, and encoders from elsewhere."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float, Float16, Int

from catvec_jax.data.corpus import Texts
from catvec_jax.data.features import bag_of_words, unit_tfidf
from catvec_jax.data.ragged import Ragged
from catvec_jax.data.vocabulary import Vocabulary
from catvec_jax.errors import CatvecError
from catvec_jax.members.base import Directions, unit, weighted_rows
from catvec_jax.settings import Custom


@dataclass(frozen=True, repr=False)
class VectorModel:
    """A trained entity, category or word model."""

    name: str
    model: str
    output: str
    """Names from the core, or `custom` for a user's function."""
    pooling: str
    window: int
    negatives: int
    epochs: int
    vocabulary: Vocabulary
    idf: Float[np.ndarray, " words"]
    tables: dict[str, Float16[np.ndarray, "_rows _dim"]]
    """The core's tables, where `entity` has rows only for `entities`; and for DBOW, `offsets`."""
    entities: list[str]
    tree: dict[str, Int[np.ndarray, "words depth"]]
    """`nodes` and `signs` under hierarchical softmax."""
    draws: Int[np.ndarray, "iterations draws"]
    """The negatives of the iterated fit."""
    centre: Float[np.ndarray, " dim"]
    """The mean training vector, which is taken off before any cosine."""
    items: Directions
    encoded: bool
    """Whether `items` were encoded as new texts are, rather than taken from the trained rows."""
    custom: Custom | None = field(default=None, metadata={"saved": False})

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        """Unit vectors. Zero for a text with no known word."""
        return self.encode_ids(texts.tokens.ids.renumber(self.vocabulary.ids(texts.tokens.words)))

    def encode_ids(self, texts: Ragged) -> Float[np.ndarray, "texts dim"]:
        """`embed` for texts given as word ids."""
        if "offsets" not in self.tables and "entity" in self.tables:
            from catvec_jax.members.iterated import iterated_fit

            return unit((iterated_fit(self, texts) - self.centre) * (texts.lengths > 0)[:, None])
        ids, local = texts.distinct(len(self.vocabulary))
        weights = unit_tfidf(bag_of_words(local, len(ids)), self.idf[ids])
        if "offsets" in self.tables:
            return unit(weighted_rows(weights, self.tables["offsets"], ids))
        return unit(weights @ (self.tables["word"][ids] - self.centre))

    @property
    def recipe(self) -> Custom:
        if self.custom is None and "custom" in (self.model, self.output):
            raise CatvecError(
                f"The member {self.name!r} was trained with your own function, which a model does "
                f"not store. Load it in Python: load(path, members=[Custom({self.name!r}, ...)])."
            )
        return self.custom or Custom(self.name, self.model, self.output)

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> VectorModel:
        return replace(self, items=self.items.take(rows))

    @property
    def word_table(self) -> Float16[np.ndarray, "words dim"] | None:
        """A table of words that was trained. DBOW has no input rows for words."""
        return self.tables.get("word", self.tables.get("offsets"))


@dataclass(frozen=True, repr=False)
class OutsideVectors:
    """The training rows' vectors from a user's encoder."""

    name: str
    items: Directions

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        return unit(texts.outside[self.name]) * texts.tokens.having(texts.tokens.worded)[:, None]

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> OutsideVectors:
        return replace(self, items=self.items.take(rows))
