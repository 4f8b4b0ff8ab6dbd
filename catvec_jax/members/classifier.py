"""The `classifier` member: a text's features predict its category."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Float16, Int
from scipy import sparse

from catvec_jax.members.arrays import unit, weighted_rows
from catvec_jax.members.design import OWN, Design
from catvec_jax.members.profiles import Profiles
from catvec_jax.text.features import Features, count_features
from catvec_jax.text.reader import Texts
from catvec_jax.text.vocabulary import Vocabulary


@dataclass(frozen=True, repr=False)
class Classifier:
    """A category's logit is its code times the weighted sum of the text's feature rows."""

    name: str
    design: Design
    vocabulary: Vocabulary
    multilingual: bool
    features: Features
    table: Float16[np.ndarray, "features dim"]
    accumulators: Float[np.ndarray, " _features"]
    """AdaGrad's sums, so that an update moves well-known features little."""
    codes: Float[np.ndarray, "categories dim"]
    codes_used: int
    """A new category gets the next code, and never that of one which was removed."""
    profiles: Profiles
    epochs: int
    declared: dict[str, Float[np.ndarray, "..."]] = field(default_factory=dict)
    """The other parameters of a user's model and loss."""

    @property
    def tables(self) -> dict[str, Float[np.ndarray, "..."]]:
        """The core's parameters."""
        words = {"word": self.table} if "word" in self.design.rows else {}
        return words | {"output": self.codes} | self.declared

    @property
    def dim(self) -> int:
        return self.codes.shape[1]

    def read(
        self, texts: Texts
    ) -> tuple[Float[np.ndarray, "texts dim"], Float[np.ndarray, " texts"]]:
        """Each text's hidden vector, and the share of it that is familiar.

        The vector is zero for a text with no known word or part of one. Marks alone say too little.
        """
        kinds = count_features(texts.tokens, self.multilingual)
        places = self.features.places(kinds)
        bags = self.features.weigh(kinds, places)
        shares = self.features.known_shares(kinds, places, texts.tokens)
        if self.design.model == OWN:
            hidden = self.pool(bags.by_id(len(self.features)))
        else:
            hidden = weighted_rows(bags.matrix, self.table, bags.ids)
        return hidden * (shares > 0)[:, None], shares

    def pool(self, bags: sparse.csr_array) -> Float[np.ndarray, "texts dim"]:
        """The hidden vectors of bags with a column for every feature."""
        own = self.design.model == OWN
        return self._own_pooling(bags) if own else bags @ self.table.astype(np.float32)

    @cached_property
    def _own_pooling(self) -> Callable[[sparse.csr_array], Float[np.ndarray, "texts dim"]]:
        from catvec_jax.members.pooling import OwnPooling  # which imports JAX

        return OwnPooling(self.design.config(self.name), self.tables)

    def __getstate__(self) -> dict[str, Any]:
        """For pickle, without the tables' copy on the device."""
        return {name: value for name, value in vars(self).items() if name != "_own_pooling"}

    def hidden(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        return self.read(texts)[0]

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        return unit(self.hidden(texts))

    def bags(self, texts: Texts) -> sparse.csr_array:
        """The texts' weighted features."""
        kinds = count_features(texts.tokens, self.multilingual)
        return self.features.weigh(kinds).by_id(len(self.features))

    def knows_all(self, texts: Texts) -> Bool[np.ndarray, " texts"]:
        """Whether every feature of each text is known."""
        kinds = count_features(texts.tokens, self.multilingual)
        every = sum(np.diff(kind.matrix.indptr) for kind in kinds)
        return np.diff(self.features.known(kinds).matrix.indptr) == every

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> Classifier:
        return self

    def with_categories(self, ids: Int[np.ndarray, " kept"]) -> Classifier:
        by_category = self.design.tables_of("categories")
        declared = {n: t[ids] if n in by_category else t for n, t in self.declared.items()}
        profiles = self.profiles.take(ids)
        return replace(self, codes=self.codes[ids], profiles=profiles, declared=declared)
