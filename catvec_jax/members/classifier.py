"""The `classifier` member: a text's features predict its category."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Float16, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.arrays import unit, weighted_rows
from catvec_jax.members.design import OWN, Design
from catvec_jax.members.mixtures import Mixtures
from catvec_jax.members.profiles import Profiles
from catvec_jax.text.features import Features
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
    merged_codes: Float[np.ndarray, "merged _dim"] = field(
        default_factory=lambda: np.zeros((0, 0), np.float32)
    )
    merged_into: Int[np.ndarray, " merged"] = field(default_factory=lambda: np.zeros(0, np.int32))
    """The codes of categories that were merged into others. No one code could stand for several."""
    mixtures: Mixtures | None = None
    """A shrunk model has these in place of `table`."""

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
        kinds = self.features.count(texts.tokens, self.multilingual)
        places = self.features.places(kinds)
        bags = self.features.weigh(kinds, places)
        shares = self.features.known_shares(kinds, places, texts.tokens)
        if self.design.model == OWN:
            hidden = self.pool(bags.by_id(len(self.features)))
        elif self.mixtures:
            hidden = self.mixtures.pool(bags.matrix, bags.ids, self.every_code)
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

    @cached_property
    def every_code(self) -> Float[np.ndarray, "codes dim"]:
        """The categories' own, then the merged ones."""
        more = np.pad(self.merged_codes, ((0, 0), (0, self.dim - self.merged_codes.shape[1])))
        return np.vstack([self.codes, more]) if len(more) else self.codes

    @cached_property
    def owners(self) -> Int[np.ndarray, " codes"]:
        """The category of each of `every_code`."""
        return np.append(np.arange(len(self.codes)), self.merged_into)

    def logits(
        self, hidden: Float[np.ndarray, "texts dim"]
    ) -> Float[np.ndarray, "texts categories"]:
        """That of a merged category is a soft maximum over its codes."""
        logits = hidden @ self.every_code.T
        if not len(self.merged_into):
            return logits
        top = logits.max(1, keepdims=True)
        odds = np.exp(logits - top) @ Ragged.singles(self.owners).matrix(len(self.codes))
        return top + np.log(odds + np.float32(1e-30))

    def best_codes(
        self, hidden: Float[np.ndarray, "texts dim"], categories: Int[np.ndarray, " texts"]
    ) -> Int[np.ndarray, " texts"]:
        """For each text, the place in `every_code` of its category's code that suits it best."""
        best = categories.copy()
        for category in np.intersect1d(self.merged_into, categories):
            rows, own = categories == category, np.flatnonzero(self.owners == category)
            best[rows] = own[(hidden[rows] @ self.every_code[own].T).argmax(1)]
        return best

    def hidden(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        return self.read(texts)[0]

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        return unit(self.hidden(texts))

    def bags(self, texts: Texts) -> sparse.csr_array:
        """The texts' weighted features."""
        kinds = self.features.count(texts.tokens, self.multilingual)
        return self.features.weigh(kinds).by_id(len(self.features))

    def knows_all(self, texts: Texts) -> Bool[np.ndarray, " texts"]:
        """Whether every feature of each text is known."""
        kinds = self.features.count(texts.tokens, self.multilingual)
        every = sum(np.diff(kind.matrix.indptr) for kind in kinds)
        return np.diff(self.features.known(kinds).matrix.indptr) == every

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> Classifier:
        return self

    def with_features(self, kept: Bool[np.ndarray, " features"]) -> Classifier:
        by_feature = self.design.tables_of("words")
        number = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        return replace(
            self,
            features=self.features.take(kept),
            table=self.table[kept] if "word" in by_feature else self.table,
            accumulators=self.accumulators[kept[: len(self.accumulators)]],
            profiles=replace(self.profiles, features=self.profiles.features.renumber(number)),
            declared={n: t[kept] if n in by_feature else t for n, t in self.declared.items()},
        )

    def merged(
        self, number: Int[np.ndarray, " old"], counts: Int[np.ndarray, " old"]
    ) -> Classifier:
        """With each category's new number, or -1. Those that get one number are merged."""
        parts = Ragged.singles(np.arange(len(number))).renumber(number)
        first = np.unique(parts.values, return_index=True)[1]
        member = self.with_categories(parts.rows[first])
        if len(first) == len(parts.values):
            return member
        into = number[self.owners]
        more = np.setdiff1d(np.flatnonzero(into >= 0), parts.rows[first])
        profiles = self.profiles.merged(parts, counts, len(self.features))
        return replace(
            member, profiles=profiles, merged_codes=self.every_code[more], merged_into=into[more]
        )

    def with_categories(self, ids: Int[np.ndarray, " kept"]) -> Classifier:
        by_category = self.design.tables_of("categories")
        declared = {n: t[ids] if n in by_category else t for n, t in self.declared.items()}
        profiles = self.profiles.take(ids)
        number = np.full(len(self.codes), -1, np.int32)
        number[ids] = np.arange(len(ids))
        into = number[self.merged_into]
        merged: Any = {"merged_codes": self.merged_codes[into >= 0], "merged_into": into[into >= 0]}
        return replace(self, codes=self.codes[ids], profiles=profiles, declared=declared, **merged)
