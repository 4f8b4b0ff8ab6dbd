"""What a classifier remembers of its rows: for each category, the features that its rows have."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Float16, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged, spans
from catvec_jax.text.features import with_values

ENTRIES = 3_000_000
"""Features in all the profiles together."""


@dataclass(frozen=True, repr=False)
class Profiles:
    """An update rehearses on rows made up from these. No record of any one row is kept."""

    features: Ragged = field(default_factory=lambda: Ragged.from_lists([]))
    """Of each category."""
    shares: Float16[np.ndarray, " entries"] = field(default_factory=lambda: np.zeros(0, np.float16))
    """The share of the category's rows that have the feature."""
    values: Float16[np.ndarray, " entries"] = field(default_factory=lambda: np.zeros(0, np.float16))
    """Its mean value in those rows."""

    def take(self, categories: Int[np.ndarray, " kept"]) -> Profiles:
        at = spans(self.features.offsets[categories], self.features.lengths[categories])
        return Profiles(self.features.take(categories), self.shares[at], self.values[at])

    def means(self, features: int) -> sparse.csr_array:
        """Each category's mean bag of features."""
        return self.features.matrix(features, self.shares.astype(np.float32) * self.values)

    def with_rows(
        self,
        bags: sparse.csr_array,
        named: Ragged,
        before: Int[np.ndarray, " categories"],
        after: Int[np.ndarray, " categories"],
    ) -> Profiles:
        """With more rows, given a sample of them and the sizes of the categories.

        A feature that one of these rows has, and no profile, is left out: it would be that row's.
        """
        size, width = len(after), bags.shape[1]
        common = np.bincount(bags.indices, minlength=width) > 1
        common[self.features.values] = True
        bags = with_values(bags, bags.data * common[bags.indices])
        sampled = np.maximum(np.bincount(named.values, minlength=size), 1)
        members = named.matrix(size, ((after - before) / sampled)[named.values]).T.tocsr()
        old = Ragged.from_lengths(self.features.values, _padded(self.features.lengths, size))
        old_counts = self.shares * before[old.rows].astype(np.float32)
        counts = members @ bags.sign() + old.matrix(width, old_counts)
        totals = members @ bags + old.matrix(width, old_counts * self.values)
        counts.sort_indices()
        totals.sort_indices()
        features = Ragged(counts.indices.astype(np.int32), counts.indptr.astype(np.int64))
        shares = counts.data / after[features.rows]
        least = np.partition(shares, -ENTRIES)[-ENTRIES] if len(shares) > ENTRIES else 0
        return _kept(features, shares, totals.data / counts.data, shares >= least)

    def without_rows(
        self, bags: sparse.csr_array, named: Ragged, sizes: Int[np.ndarray, " categories"]
    ) -> Profiles:
        """Without these rows, given their categories and the sizes that those had with them."""
        category, members = self.features.rows, named.matrix(len(sizes)).T.tocsr()
        gone = members @ bags.sign()
        gone.sort_indices()
        if not len(category):
            return self
        counts = self.shares * sizes[category] - gone[category, self.features.values]
        left = np.maximum(sizes - np.diff(members.indptr), 1)
        return _kept(self.features, counts / left[category], self.values, counts > 0.5)

    def merged(self, parts: Ragged, sizes: Int[np.ndarray, " categories"], width: int) -> Profiles:
        """Given the new category of each old one, and their sizes."""
        members = parts.matrix(int(parts.values.max()) + 1, sizes[parts.rows]).T.tocsr()
        counts, totals = (
            members @ self.features.matrix(width, self.shares),
            members @ self.means(width),
        )
        counts.sort_indices()
        totals.sort_indices()
        features = Ragged(counts.indices.astype(np.int32), counts.indptr.astype(np.int64))
        shares = counts.data / members.sum(axis=1)[features.rows]
        return _kept(
            features, shares, totals[features.rows, features.values] / counts.data, shares > 0
        )

    def deal(self, named: Ragged, features: int, rng: np.random.Generator) -> sparse.csr_array:
        """Made-up rows with these categories: each profile's features, dealt out at random."""
        slots = np.bincount(named.values, minlength=len(self.features))
        row_of_slot = named.rows[np.argsort(named.values, kind="stable")]
        category = self.features.rows
        wanted = np.minimum(self.shares, 1) * slots[category]
        copies = (wanted + rng.random(len(wanted))).astype(np.int64)
        entry = np.repeat(np.arange(len(copies)), copies)
        turn = spans(rng.integers(np.maximum(slots[category], 1)), copies) % slots[category[entry]]
        rows = row_of_slot[(np.cumsum(slots) - slots)[category[entry]] + turn]
        # A row with several categories takes a like part of each one's features.
        kept = rng.random(len(rows)) * named.lengths[rows] < 1
        places = rows[kept], self.features.values[entry[kept]]
        values = self.values[entry[kept]].astype(np.float32)
        return sparse.csr_array((values, places), (len(named), features))


def _kept(
    features: Ragged,
    shares: Float[np.ndarray, " entries"],
    values: Float[np.ndarray, " entries"],
    mask: np.ndarray,
) -> Profiles:
    halves = (array[mask].astype(np.float16) for array in (np.minimum(shares, 1), values))
    return Profiles(features.keep(mask), *halves)


def _padded(lengths: Int[np.ndarray, " some"], size: int) -> Int[np.ndarray, " size"]:
    return np.pad(lengths, (0, size - len(lengths)))
