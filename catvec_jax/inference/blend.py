"""A second opinion on the texts that the other members are unsure of: from the categories' names
and, if there is one, a pretrained encoder. See "The blend" in docs/pretrained.md."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from catvec_jax.inference.ranking import ABSENT, Ranking
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.items import Items
from catvec_jax.members.names import Names, unit_rows
from catvec_jax.members.pretrained.member import Pretrained
from catvec_jax.members.search import CELLS, highest
from catvec_jax.text.categories import Categories
from catvec_jax.text.columns import among
from catvec_jax.text.reader import Texts

Views = dict[str, Float[np.ndarray, "texts categories"]]
Weights = Mapping[str, float]
"""A signal is a view, a trait of the category, or the product of one of each."""

BY_NAMES = {"first": 0.32, "name": 2.0, "name scarce": 10.3, "size": 0.0}
BY_NAMES |= {"empty": -1.5, "name empty": 17.6}
BY_ENCODER = {"first": 0.09, "name": 3.0, "size": -0.34, "softmax": 0.68, "centre": 2.8}
BY_ENCODER |= {"nearest": 3.5, "anchor": -4.2, "empty": 0.5, "anchor empty": 3.2}
"""The fixed weights, fitted on three data sets with from no rows a category to all."""
WITH_SEVERAL = {"first": 0.15, "name": 2.0, "name scarce": 2.0, "size": 0.2, "profile": 12.0}
DEPTH = 200
"""With several categories a row, the later ones matter: so many of the first scores are used."""
STRONG = 12.0
"""The evidence that a cosine of 1 stands for: about a classifier's logit for a known row."""


@dataclass(frozen=True, repr=False)
class Advisers:
    """What gives the second opinion in one model."""

    categories: Categories
    items: Items
    names: Names
    pretrained: Pretrained | None
    by_vote: bool
    """Whether the first scores are the logarithms of votes, and not a classifier's logits."""
    profiled: Classifier | None
    """With several categories a row, a classifier whose categories' mean features are compared.
    Among thousands of codes, a faint category is lost in the others' crosstalk."""
    columns: tuple[float, ...]

    @property
    def fixed(self) -> Weights:
        if self.pretrained:
            return BY_ENCODER | ({"profile": 6.0} if self.profiled else {})
        return BY_NAMES | (WITH_SEVERAL if self.profiled else {})

    @property
    def depth(self) -> int:
        """How many of the first scores are told apart."""
        return DEPTH if self.profiled else self.items.candidates

    @cached_property
    def _profiles(self) -> sparse.csr_array:
        assert self.profiled
        means = unit_rows(self.profiled.profiles.means(len(self.profiled.features)))
        means.resize(len(self.categories), means.shape[1])
        return means.T.tocsr()

    @cached_property
    def empty(self) -> Bool[np.ndarray, " categories"]:
        """Which categories are in the tree and have no rows."""
        return self.categories.listed & (self.categories.counts == 0)

    @cached_property
    def traits(self) -> dict[str, Float[np.ndarray, " categories"]]:
        counts = self.categories.counts.astype(np.float32)
        rows = np.maximum(counts, 1)
        return {"size": np.log(rows), "scarce": (counts > 0) / np.sqrt(rows), "empty": self.empty}

    @cached_property
    def _viewer(self) -> Any:
        return self.pretrained and self.pretrained.viewer(self.items.categories)

    def views(self, texts: Texts, first: Ranking) -> Iterator[tuple[slice, Views]]:
        """A part of the texts at a time."""
        vectors = self.pretrained.embed(texts) if self.pretrained else None
        tokens = texts.tokens if all(self.columns) else among(texts.tokens, self.columns)
        step = max(CELLS // len(self.categories), 16)
        for start in range(0, len(texts), step):
            part = slice(start, start + step)
            rows = np.arange(len(texts))[part]
            views = {
                "first": self.spread(first.take(rows), self.depth),
                "name": self.names.cosines(tokens.take(rows)).toarray(),
            }
            if self.profiled:
                views["profile"] = (
                    unit_rows(self.profiled.bags(texts.take(rows))) @ self._profiles
                ).toarray()
            yield part, views if vectors is None else views | self._viewer(vectors[part])

    def spread(self, first: Ranking, width: int | None) -> Float[np.ndarray, "texts categories"]:
        """The first `width` scores, and the least of them for the other categories with rows."""
        ids, scores = first.ids[:, :width], first.scores[:, :width]
        ranked = (scores > ABSENT / 2) & first.known[:, None]
        if self.by_vote:
            scores = 2.4 * np.logaddexp(scores + 4, 0)
        least = 0 if self.by_vote else np.where(ranked, scores, np.inf).min(1, keepdims=True)
        dense = np.zeros((len(ids), len(self.categories)), np.float32)
        dense += np.where(ranked[:, :1], least, 0).astype(np.float32) * (self.categories.counts > 0)
        dense[np.nonzero(ranked)[0], ids[ranked]] = scores[ranked]
        return dense

    def signal(self, name: str, views: Views) -> Float[np.ndarray, "_texts categories"]:
        factors = [(views | self.traits)[part] for part in name.split()]
        return np.atleast_2d(factors[0] * factors[1] if factors[1:] else factors[0])

    def scores(self, views: Views, weights: Weights) -> Float[np.ndarray, "texts categories"]:
        total = np.zeros_like(views["first"])
        for name, weight in weights.items():
            if ("empty" not in name or self.empty.any()) and (name != "profile" or self.profiled):
                total += np.float32(weight) * self.signal(name, views)
        return total


@dataclass(frozen=True)
class Blend:
    """How the signals are weighed, and which texts are asked about."""

    weights: dict[str, float] | None = None
    """From held-out rows. `None` stands for the fixed ones."""
    temperature: float = 2.4
    """That of the first scores. The blend's are multiplied by it, so both have one scale."""
    gate: float | None = None
    """A text is asked about if its first category leads by less than this. `None` is always."""
    caution: float = 0.0
    """What is taken off the score of a category with no rows."""

    def apply(self, advisers: Advisers, texts: Texts, first: Ranking, width: int) -> Ranking:
        """`first`, ranked again where it is unsure."""
        rows = np.arange(len(texts))
        if self.gate is not None and not advisers.empty.any():
            rows = np.flatnonzero(leads(first) < self.gate)
        ranking = first.with_width(width)
        asked = first.take(rows)
        for part, views in advisers.views(texts.take(rows), asked):
            some, at = asked.take(np.arange(len(rows))[part]), rows[part]
            ranking.ids[at], ranking.scores[at] = self._ranked(advisers, views, some, width)
            # A text need not have the training rows' words to be like them, or like a name.
            alike = views.get("nearest", views["name"] * advisers.empty).max(1).clip(0, 1)
            ranking.evidence[at] = np.maximum(
                some.evidence, alike * (1 if advisers.by_vote else STRONG)
            )
            ranking.familiarity[at] = np.maximum(some.familiarity, alike)
            ranking.known[at] |= views.get("softmax", views["name"]).any(1)
        return ranking

    def scores(self, advisers: Advisers, views: Views) -> Float[np.ndarray, "texts categories"]:
        """Held-out rows cannot speak for a category with no rows, so the fixed weights say how
        far it is from the best of the others."""
        scores = advisers.scores(views, self.weights or advisers.fixed)
        filled, empty = advisers.categories.counts > 0, advisers.empty
        if self.weights and empty.any():
            fixed = advisers.scores(views, advisers.fixed)
            shift = scores[:, filled].max(1) - fixed[:, filled].max(1) - np.float32(self.caution)
            scores[:, empty] = fixed[:, empty] + shift[:, None]
        scores *= np.float32(self.temperature)
        scores[:, ~(filled | empty)] = ABSENT
        return scores

    def _ranked(
        self, advisers: Advisers, views: Views, first: Ranking, width: int
    ) -> tuple[Int[np.ndarray, "texts width"], Float[np.ndarray, "texts width"]]:
        """The leading categories do not depend on `width`. The rest regain their first order."""
        scores, usual = self.scores(advisers, views), advisers.depth
        if width > usual:
            lower = advisers.spread(first, None) - views["first"]
            np.put_along_axis(lower, highest(scores, usual)[0], 0, axis=1)
            scores += lower * np.float32(
                self.temperature * abs((self.weights or advisers.fixed)["first"])
            )
        return highest(scores, width)


def leads(ranking: Ranking) -> Float[np.ndarray, " texts"]:
    """How far each text's first category is ahead. Below 0 where no word is known."""
    second = ranking.scores[:, 1] if ranking.scores.shape[1] > 1 else ABSENT
    return np.where(ranking.known, ranking.scores[:, 0] - second, -1)
