"""The `classifier` member: a text's features predict its category."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Float16, Int
from scipy import sparse

from catvec_jax.data.features import Features, count_features
from catvec_jax.data.ragged import Ragged
from catvec_jax.data.reader import Texts
from catvec_jax.data.vocabulary import Vocabulary
from catvec_jax.members.base import unit, weighted_rows


@dataclass(frozen=True, repr=False)
class Replay:
    """A bounded sample of training rows as bags of features, which `update` trains on again."""

    items: Int[np.ndarray, " bags"]
    features: Ragged
    values: Float16[np.ndarray, " entries"]

    @classmethod
    def of(cls, items: Int[np.ndarray, " bags"], bags: sparse.csr_array) -> Replay:
        features = Ragged(bags.indices.astype(np.int32), bags.indptr.astype(np.int64))
        return cls(items, features, bags.data.astype(np.float16))

    def bags(self, features: int) -> sparse.csr_array:
        return self.features.matrix(features, self.values)


@dataclass(frozen=True, repr=False)
class Classifier:
    """A category's logit is its code times the weighted sum of the text's feature rows."""

    name: str
    vocabulary: Vocabulary
    multilingual: bool
    features: Features
    table: Float16[np.ndarray, "features dim"]
    accumulators: Float[np.ndarray, " _features"]
    """AdaGrad's sums, so that an update moves well-known features little."""
    codes: Float[np.ndarray, "categories dim"]
    replay: Replay
    epochs: int

    def hidden(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        """Zero for a text with no known word or part of one. Marks alone say too little."""
        kinds = count_features(texts.tokens, self.multilingual)
        bags = self.features.weigh(kinds)
        hidden = weighted_rows(bags.matrix, self.table, bags.ids)
        return hidden * self.features.recognises(kinds, texts.tokens)[:, None]

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        return unit(self.hidden(texts))

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> Classifier:
        """For a model that keeps only these items, in this order."""
        place = np.full(max(rows.max(initial=0), self.replay.items.max(initial=0)) + 1, -1)
        place[rows] = np.arange(len(rows))
        items = place[self.replay.items]
        bags = self.replay.bags(len(self.features))[items >= 0]
        return replace(self, replay=Replay.of(items[items >= 0], bags))
