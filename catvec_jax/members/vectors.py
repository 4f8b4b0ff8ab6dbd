"""Members that give each text a vector: the thesis's models, and encoders from elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Float16, Int

from catvec_jax.core.ragged import Ragged, bag_of_words
from catvec_jax.members.arrays import unit, weighted_rows
from catvec_jax.members.design import Design
from catvec_jax.members.items import Directions
from catvec_jax.text.features import unit_tfidf
from catvec_jax.text.hashes import mix
from catvec_jax.text.reader import Texts
from catvec_jax.text.tokenizer import Tokens
from catvec_jax.text.vocabulary import Vocabulary


@dataclass(frozen=True, repr=False)
class VectorModel:
    """A trained entity, category or word model."""

    name: str
    design: Design
    epochs: int
    vocabulary: Vocabulary
    idf: Float[np.ndarray, " words"]
    tables: dict[str, Float[np.ndarray, "..."]]
    """The core's parameters, with rows only for the `entities`; and the closed form's `offsets`."""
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
    fit_centre: Float[np.ndarray, " dim"] | None = None
    """The mean of the iterated fit's vectors, which is taken off them in place of `centre`."""
    item_rows: dict[str, Float16[np.ndarray, "items _dim"]] = field(default_factory=dict)
    """The entity rows of items that are their own entities, in a small model."""
    unknown: float = 0.0
    """The length of the direction that a text's unknown words add to its unit vector."""

    @property
    def fitted(self) -> bool:
        """Whether a new text's vector comes from the iterated fit, and not from a sum of rows."""
        has_own_rows = "entity" in self.tables or not self.design.summed
        return has_own_rows and "offsets" not in self.tables

    @property
    def dim(self) -> int:
        return len(self.centre)

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        ids = texts.tokens.ids.renumber(self.vocabulary.ids(texts.tokens.words))
        return self.marked(self.whitened(self.from_centre(ids)), texts.tokens)

    def marked(
        self, vectors: Float[np.ndarray, "texts dim"], tokens: Tokens
    ) -> Float[np.ndarray, "texts dim"]:
        """Unit vectors, each turned a little by the hash of the words that it lacks.

        Otherwise two products that differ only in a rare word would get one vector.
        """
        vectors = unit(vectors)
        if not self.unknown:
            return vectors
        lacking = (self.vocabulary.find(tokens.word_hashes) < 0) & tokens.worded
        words = tokens.ids.keep(lacking[tokens.ids.values])
        if len(rows := np.flatnonzero((words.lengths > 0) & vectors.any(1))):
            sums = np.add.reduceat(
                tokens.word_hashes[words.take(rows).values], words.take(rows).offsets[:-1]
            )
            hashes = mix(sums[:, None] + np.arange(self.dim // 64 + 1, dtype=np.uint64))
            bits = np.unpackbits(hashes.astype("<u8").view(np.uint8), 1, self.dim, "little")
            vectors[rows] = unit(
                vectors[rows] + (bits - np.float32(0.5)) * (2 * self.unknown / self.dim**0.5)
            )
        return vectors

    def familiarity(self, texts: Texts) -> Float[np.ndarray, " texts"]:
        """The share of each text's words that are known."""
        return texts.tokens.share(self.vocabulary.ids(texts.tokens.words) >= 0)

    def from_centre(self, texts: Ragged) -> Float[np.ndarray, "texts dim"]:
        """The direction from `centre` to the vector of each text of word ids."""
        if self.fitted:
            centre = self.centre if self.fit_centre is None else self.fit_centre
            return (self._fit(texts) - centre) * (texts.lengths > 0)[:, None]
        ids, local = texts.distinct(len(self.vocabulary))
        weights = unit_tfidf(bag_of_words(local, len(ids)), self.idf[ids])
        if "offsets" in self.tables:
            return weighted_rows(weights, self.tables["offsets"], ids)
        return weights @ (self.tables["word"][ids] - self.centre)

    @cached_property
    def _fit(self) -> Callable[[Ragged], Float[np.ndarray, "texts dim"]]:
        from catvec_jax.members.iterated import IteratedFit  # which imports JAX

        return IteratedFit(
            self.name, self.design, self.tables, self.tree, self.draws, self.fit_rate
        )

    def __getstate__(self) -> dict[str, Any]:
        """For pickle, without the tables' copy on the device."""
        return {name: value for name, value in vars(self).items() if name != "_fit"}

    def whitened(self, vectors: Float[np.ndarray, "rows dim"]) -> Float[np.ndarray, "rows dim"]:
        return vectors if self.whitening is None else vectors @ self.whitening

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> VectorModel:
        own = {name: table[rows] for name, table in self.item_rows.items()}
        return replace(self, items=self.items.take(rows), item_rows=own)

    def with_categories(self, ids: Int[np.ndarray, " kept"]) -> VectorModel:
        rows = {name: self.tables[name][ids] for name in self.design.tables_of("categories")}
        return replace(self, tables=self.tables | rows)

    def word_rows(self) -> Float[np.ndarray, "words dim"]:
        """Vectors of words that were trained. DBOW has no input rows, so its come from `output`."""
        if "word" in self.tables:
            return self.tables["word"].astype(np.float32)
        rows = self.output_rows(np.arange(len(self.vocabulary)))
        rows -= rows.mean(0)
        if not self.tree or rows.shape[1] != self.dim:
            return rows
        # Neighbours in the Huffman tree share most of a path, whatever they mean. Scaling each
        # direction by the items' spread along it leaves what tells texts apart.
        items = self.unwhitened_items(np.arange(min(len(self.items.codes), 8192)))
        variances, axes = np.linalg.eigh(items.T @ items / max(np.square(items).sum(), 1e-30))
        return rows @ (axes * np.sqrt(self.dim * variances.clip(0))) @ axes.T

    def unwhitened_items(self, rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        """The directions from `centre` to some items."""
        vectors = self.items.vectors(rows)
        return vectors if self.whitening is None else vectors @ np.linalg.inv(self.whitening)

    def output_rows(self, words: Int[np.ndarray, " words"]) -> Float[np.ndarray, "words dim"]:
        """The way that a hidden vector must move to make each word more likely."""
        table = self.tables["output"]
        if not self.tree:
            return table[words].astype(np.float32)
        rows = np.zeros((len(words), table.shape[1]), np.float32)
        for nodes, signs in zip(
            self.tree["nodes"][words].T, self.tree["signs"][words].T, strict=True
        ):
            rows += table.take(nodes, 0, mode="clip") * signs[:, None].astype(np.float32)
        return rows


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
