"""What a model remembers of its training rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int, Int8, UInt32

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.arrays import inverse_lengths

_BLOCK = 16_384


@dataclass(frozen=True, repr=False)
class Items:
    """The training rows that a model remembers: no text, only these and each member's vector."""

    ids: np.ndarray = field(default_factory=lambda: np.array([], "T"))
    entities: np.ndarray = field(default_factory=lambda: np.array([], "T"))
    """Empty for a row that is its own entity."""
    categories: Ragged = field(default_factory=lambda: Ragged.from_lists([]))
    weights: Float[np.ndarray, " items"] = field(default_factory=lambda: np.zeros(0, np.float32))
    generated: Bool[np.ndarray, " items"] = field(default_factory=lambda: np.zeros(0, bool))
    """Whether the id is one of ours, such as `#12`."""
    hashes: UInt32[np.ndarray, " items"] = field(default_factory=lambda: np.zeros(0, np.uint32))
    """Of each text, which tells when one comes again. 0 for the items of format 1."""

    def __len__(self) -> int:
        return len(self.categories)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Items:
        return Items(
            self.ids[rows],
            self.entities[rows],
            self.categories.take(rows),
            self.weights[rows],
            self.generated[rows],
            self.hashes[rows],
        )

    def then(self, more: Items) -> Items:
        if not len(self):
            return more
        return Items(
            np.concatenate([self.ids, more.ids]),
            np.concatenate([self.entities, more.entities]),
            Ragged.concatenate([self.categories, more.categories]),
            np.concatenate([self.weights, more.weights]),
            np.concatenate([self.generated, more.generated]),
            np.concatenate([self.hashes, more.hashes]),
        )

    @cached_property
    def labelled(self) -> Int[np.ndarray, " labelled"]:
        return np.flatnonzero(self.categories.lengths)

    @cached_property
    def candidates(self) -> int:
        """How many categories are ranked for a text: 20, or 10 more than any item has."""
        return max(20, int(self.categories.lengths.max(initial=0)) + 10)

    @cached_property
    def by_category(self) -> Ragged:
        """The items of each category, up to the last that has any."""
        order = np.argsort(self.categories.values, kind="stable")
        return Ragged.from_lengths(self.categories.rows[order], np.bincount(self.categories.values))

    @cached_property
    def twins(self) -> tuple[UInt32[np.ndarray, " texts"], Ragged]:
        """The hashes of the texts that were filed in several ways, in order, and their items."""
        rows = self.labelled[self.hashes[self.labelled] > 0]
        rows = rows[np.argsort(self.hashes[rows], kind="stable")]
        hashes, named = self.hashes[rows], self.categories.take(rows)
        filing = np.bincount(named.rows, np.sqrt(named.values + np.pi))  # differs between sets
        torn = np.unique(hashes[1:][(np.diff(hashes) == 0) & (abs(np.diff(filing)) > 1e-9)])
        kept = np.isin(hashes, torn)
        return torn, Ragged.from_lengths(rows[kept], np.unique(hashes[kept], return_counts=True)[1])


@dataclass(frozen=True, repr=False)
class Directions:
    """Unit vectors at a byte a dimension. A cosine with one is off by about 0.001."""

    codes: Int8[np.ndarray, "rows dim"]
    scales: Float[np.ndarray, " rows"]

    @classmethod
    def none(cls, dim: int) -> Directions:
        return cls(np.zeros((0, dim), np.int8), np.zeros(0, np.float32))

    def then(self, parts: Iterable[Float[np.ndarray, "_rows dim"]], rows: int) -> Directions:
        """These, and the directions of `rows` more vectors, which come a part at a time."""
        start, dim = self.codes.shape
        codes, scales = np.empty((start + rows, dim), np.int8), np.empty(start + rows, np.float32)
        codes[:start], scales[:start] = self.codes, self.scales
        for vectors in parts:
            for block in np.array_split(vectors, len(vectors) // _BLOCK + 1):
                part, place = block.astype(np.float32), slice(start, start + len(block))
                part *= 127 / np.maximum(np.abs(part).max(1, keepdims=True), 1e-30)
                np.rint(part, out=part)
                codes[place], scales[place], start = part, inverse_lengths(part), place.stop
        return Directions(codes, scales)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Directions:
        return Directions(self.codes.take(rows, axis=0), self.scales[rows])

    def vectors(self, rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        vectors = self.codes.take(rows, axis=0).astype(np.float32)
        vectors *= self.scales[rows, None]
        return vectors
