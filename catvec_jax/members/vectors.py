"""Members that give each text a vector: the thesis's models, and encoders from elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Float16, Int

from catvec_jax import core
from catvec_jax.core.ragged import Ragged, bag_of_words
from catvec_jax.errors import CatvecError
from catvec_jax.members.arrays import unit, weighted_rows
from catvec_jax.members.items import Directions
from catvec_jax.settings import Custom
from catvec_jax.text.features import unit_tfidf
from catvec_jax.text.reader import Texts
from catvec_jax.text.vocabulary import Vocabulary


@dataclass(frozen=True, repr=False)
class VectorModel:
    """A trained entity, category or word model."""

    name: str
    model: str
    output: str
    """Names from the core, or `custom` for a user's function."""
    pooling: str
    window: int
    empty_windows: bool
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
    fit_rate: float
    """The negatives and the rate of the iterated fit."""
    centre: Float[np.ndarray, " dim"]
    """The mean training vector, which is taken off before any cosine."""
    whitening: Float[np.ndarray, "dim dim"] | None
    items: Directions
    encoded: bool
    """Whether `items` were encoded as new texts are, rather than taken from the trained rows."""
    custom: Custom | None = field(default=None, metadata={"saved": False})

    @property
    def dim(self) -> int:
        return len(self.centre)

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        ids = texts.tokens.ids.renumber(self.vocabulary.ids(texts.tokens.words))
        return unit(self.whitened(self.from_centre(ids)))

    def familiarity(self, texts: Texts) -> Float[np.ndarray, " texts"]:
        """The share of each text's words that are known."""
        return texts.tokens.share(self.vocabulary.ids(texts.tokens.words) >= 0)

    def from_centre(self, texts: Ragged) -> Float[np.ndarray, "texts dim"]:
        """The direction from `centre` to the vector of each text of word ids."""
        if "offsets" not in self.tables and "entity" in self.tables:
            return (self._fit(texts) - self.centre) * (texts.lengths > 0)[:, None]
        ids, local = texts.distinct(len(self.vocabulary))
        weights = unit_tfidf(bag_of_words(local, len(ids)), self.idf[ids])
        if "offsets" in self.tables:
            return weighted_rows(weights, self.tables["offsets"], ids)
        return weights @ (self.tables["word"][ids] - self.centre)

    @cached_property
    def _fit(self) -> Callable[[Ragged], Float[np.ndarray, "texts dim"]]:
        from catvec_jax.members.iterated import IteratedFit  # which imports JAX

        return IteratedFit(
            self.name, self._config(), self.tables, self.tree, self.draws, self.fit_rate
        )

    def _config(self) -> core.Config:
        recipe, dim = self.recipe, self.tables["entity"].shape[1]
        saved: Any = {
            name: getattr(self, name)
            for name in ("pooling", "window", "empty_windows", "negatives")
        }
        return core.Config(recipe.model, recipe.output, dim, **saved)

    def __getstate__(self) -> dict[str, Any]:
        """For pickle, without the tables' copy on the device."""
        return {name: value for name, value in vars(self).items() if name != "_fit"}

    def whitened(self, vectors: Float[np.ndarray, "rows dim"]) -> Float[np.ndarray, "rows dim"]:
        return vectors if self.whitening is None else vectors @ self.whitening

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

    def with_categories(self, ids: Int[np.ndarray, " kept"]) -> VectorModel:
        rows = {"category": self.tables["category"][ids]} if "category" in self.tables else {}
        return replace(self, tables=self.tables | rows)

    def word_rows(self) -> Float[np.ndarray, "words dim"] | None:
        """Vectors of words that were trained. DBOW has no input rows, so its come from `output`."""
        if "word" in self.tables:
            return self.tables["word"].astype(np.float32)
        if "offsets" not in self.tables:
            return None
        rows = self.tables["output"].astype(np.float32)
        if self.tree:
            levels = zip(self.tree["nodes"].T, self.tree["signs"].T, strict=True)
            turns = (rows.take(nodes, 0, mode="clip") * signs[:, None] for nodes, signs in levels)
            rows = sum(turns, np.zeros_like(rows))
        return rows - rows.mean(0)


@dataclass(frozen=True, repr=False)
class OutsideVectors:
    """The training rows' vectors from a user's encoder."""

    name: str
    items: Directions
    vocabulary: Vocabulary = field(default_factory=Vocabulary, metadata={"saved": False})

    @property
    def dim(self) -> int:
        return self.items.codes.shape[1]

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        return unit(texts.outside[self.name]) * texts.tokens.having(texts.tokens.worded)[:, None]

    def familiarity(self, texts: Texts) -> Float[np.ndarray, " texts"]:
        """An encoder may know any word."""
        return np.ones(len(texts), np.float32)

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> OutsideVectors:
        return replace(self, items=self.items.take(rows))

    def with_categories(self, ids: Int[np.ndarray, " kept"]) -> OutsideVectors:
        return self
