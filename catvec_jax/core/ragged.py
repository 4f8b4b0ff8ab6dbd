"""Rows of unequal length in one flat array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Real, Shaped
from scipy import sparse


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Shaped[np.ndarray, " values"]
    offsets: Int[np.ndarray, " rows_and_one"]

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Any) -> Ragged:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Ragged:
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        return cls.from_lengths(values, np.fromiter(map(len, rows), np.int64, len(rows)))

    @classmethod
    def singles(cls, values: Shaped[np.ndarray, " rows"]) -> Ragged:
        """A row for each value."""
        return cls(values, np.arange(len(values) + 1))

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[Any]]:
        values = self.values.tolist()
        return (values[start:end] for start, end in pairwise(self.offsets.tolist()))

    @property
    def lengths(self) -> Int[np.ndarray, " rows"]:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def rows(self) -> Int[np.ndarray, " values"]:
        """The row of each value."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def positions(self) -> Int[np.ndarray, " values"]:
        """The place of each value within its row."""
        return spans(np.zeros(len(self), np.int64), self.lengths)

    def take(self, rows: Int[np.ndarray, " taken"]) -> Ragged:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return Ragged.from_lengths(np.asarray(self.values[spans(starts, lengths)]), lengths)

    def keep(self, mask: Bool[np.ndarray, " values"]) -> Ragged:
        """The same rows with only the masked values."""
        kept = np.flatnonzero(mask)
        return Ragged(self.values[kept], np.searchsorted(kept, self.offsets))

    def renumber(self, ids: Int[np.ndarray, " old_ids"]) -> Ragged:
        """Map each value through `ids`, and leave out those that map to -1."""
        mapped = Ragged(ids[self.values], self.offsets)
        return mapped.keep(mapped.values >= 0)

    def without_repeats(self) -> Ragged:
        """Each row with only the first of equal values."""
        pairs = self.rows * (np.int64(self.values.max(initial=0)) + 1) + self.values
        first = np.zeros(len(pairs), bool)
        first[np.unique(pairs, return_index=True)[1]] = True
        return self.keep(first)

    def distinct(self, bound: int) -> tuple[Int[np.ndarray, " distinct"], Ragged]:
        """The values, all below `bound`, that occur; and the rows as indices into those."""
        used = np.zeros(bound, bool)
        used[self.values] = True
        values, index = np.flatnonzero(used), np.empty(bound, np.int32)
        index[values] = np.arange(len(values))
        return values, Ragged(index[self.values], self.offsets)

    def matrix(
        self, columns: int, entries: Real[np.ndarray, " values"] | None = None
    ) -> sparse.csr_array:
        """A sparse matrix with each row's values as its columns, holding `entries` or else 1."""
        data = (
            np.ones(len(self.values), np.float32)
            if entries is None
            else entries.astype(np.float32, copy=False)
        )
        index = self.values.astype(np.int32, copy=False), self.offsets.astype(np.int32)
        return sparse.csr_array((data, *index), (len(self), columns))

    def padded(self, width: int, fill: int) -> Shaped[np.ndarray, "rows width"]:
        grid = np.full((len(self), width), fill, self.values.dtype)
        grid[self.rows, self.positions] = self.values
        return grid


def leaders(
    groups: Int[np.ndarray, " n"], scores: Float[np.ndarray, " n"], count: int, top: int
) -> Ragged:
    """For each of `count` groups, the places of its `top` highest scores, the highest first."""
    places = Ragged.from_lengths(
        np.lexsort((-scores, groups)), np.bincount(groups, minlength=count)
    )
    return places.keep(places.positions < top)


def spans(starts: Int[np.ndarray, " n"], lengths: Int[np.ndarray, " n"]) -> Int[np.ndarray, " all"]:
    """The ranges from each start, of each length, end to end."""
    index = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    index += np.arange(len(index))
    return index


def batches_of(sizes: Int[np.ndarray, " n"], most: int, most_rows: int) -> Int[np.ndarray, " cuts"]:
    """Cut rows into runs whose sizes sum to at most `most`. A larger row is a run by itself."""
    totals = np.concatenate([[0], np.cumsum(sizes)])
    cuts = [0]
    while (start := cuts[-1]) < len(sizes):
        fits = int(totals.searchsorted(totals[start] + most, side="right")) - 1
        cuts.append(max(start + 1, min(fits, start + most_rows)))
    return np.array(cuts)


def round_up(size: int, least: int = 1) -> int:
    """`size` rounded up to one of few values, so that compiled code is used again.

    These are the powers of two up to 65,536. Past that, there are eight between one power and the
    next, to waste less memory.
    """
    size = max(size, least)
    unit = 1 << max((size - 1).bit_length() - (0 if size <= 2**16 else 4), 0)
    return -(-size // unit) * unit


def bag_of_words(ids: Ragged, words: int) -> sparse.csr_array:
    """How often each text has each word."""
    return sum_repeats(ids.matrix(words))


def sum_repeats(matrix: sparse.csr_array) -> sparse.csr_array:
    """Add up a row's entries in one column. Multiplying by the identity does so with no sort."""
    if matrix.nnz < matrix.shape[1]:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        return matrix
    return matrix @ sparse.eye_array(matrix.shape[1], dtype=np.float32, format="csr")
