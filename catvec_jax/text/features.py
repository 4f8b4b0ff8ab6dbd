"""The classifier's view of a text: words, word pairs and character n-grams, weighted by TF-IDF.

A feature is known by a 38-bit hash of its spelling, so none is ever built as a string. The
hashes are part of the model format.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64
from scipy import sparse

from catvec_jax.core.ragged import Ragged, spans, sum_repeats
from catvec_jax.text.columns import apart
from catvec_jax.text.hashes import code_points, find_sorted, hash_words, mix
from catvec_jax.text.spelling import without_accents
from catvec_jax.text.tokenizer import LANG_MARK, Tokens

GRAM = 4
"""Characters in an n-gram."""
LENGTHS = (1.0, 1.3, 0.15, 1.0)
"""The Euclidean length that each kind of feature is scaled to: words, pairs, bias, n-grams.
The bias is one feature that every text has."""
LEAD_BOOST, LEAD_LENGTH = 2.0, 8.0
"""A word at position `i` counts `1 + 2 / (1 + (i / 8)²)` times: titles and names come first."""
KEEP_ALL_BELOW = 2**19
"""Up to this many features, even those seen in one text are kept."""
MOST_NEW = 2**21
"""The most features that one training or update adds. The commonest are kept."""
_POSITION_BITS = np.uint64(26)
"""The bits of 64 that a key leaves free. `_distinct` stores a position in them."""
_SYLLABIC = 0x2E80
"""From this code point on, one character says about as much as a 4-gram of letters."""
_has_digit = re.compile("[0-9]").search


class Counts(NamedTuple):
    """One kind of feature in some texts: its distinct keys, in order, and a count for each text."""

    keys: UInt64[np.ndarray, " features"]
    matrix: sparse.csr_array


Places = list[Int[np.ndarray, " _keys"]]
"""For each kind, where each of its keys is among a classifier's, or -1."""


class Bags(NamedTuple):
    """Weighted features. Column `j` of the matrix is the feature with id `ids[j]`."""

    ids: Int[np.ndarray, " columns"]
    matrix: sparse.csr_array

    def by_id(self, features: int) -> sparse.csr_array:
        data = (self.matrix.data, self.ids[self.matrix.indices], self.matrix.indptr)
        return sparse.csr_array(data, (self.matrix.shape[0], features))


@dataclass(frozen=True, repr=False)
class Features:
    """The features that a classifier has rows for. Each keeps its id and weight for good."""

    keys: UInt64[np.ndarray, " features"] = field(default_factory=lambda: np.zeros(0, np.uint64))
    """In rising order."""
    ids: Int[np.ndarray, " features"] = field(default_factory=lambda: np.zeros(0, np.int32))
    """The id of each key."""
    weights: Float[np.ndarray, " features"] = field(default_factory=lambda: np.zeros(0, np.float32))
    """By key, like `ids`: the IDF, which training scales by how telling the feature is."""
    texts: int = 0
    columns: tuple[float, ...] = ()
    """The weight of each text column, if there are several. Each has features of its own."""

    UNSEEN: ClassVar[float] = 0.6
    """Scales the IDF of an unknown feature, about as training scales one that was seen once."""

    def __len__(self) -> int:
        return len(self.keys)

    def grown(self, shards: Iterable[Sequence[Counts]], texts: int) -> Features:
        """With the features that these `texts` bring, the commonest first."""
        keys, frequency = _frequencies(shards)
        new = (self._find(keys) < 0) & (frequency > 0)
        keep_all = new.sum() <= max(KEEP_ALL_BELOW - len(self), KEEP_ALL_BELOW // 32)
        new &= frequency >= max(1 if keep_all else 2, _least_frequency(frequency[new], MOST_NEW))
        keys, frequency, total = keys[new], frequency[new], self.texts + texts
        ids = np.empty(len(keys), np.int32)
        rarity = -np.minimum(frequency, 2**15 - 1).astype(np.int16)
        ids[np.argsort(rarity, kind="stable")] = len(self) + np.arange(len(keys))
        at = self.keys.searchsorted(keys)
        return Features(
            np.insert(self.keys, at, keys),
            np.insert(self.ids, at, ids),
            np.insert(self.weights, at, idf(frequency, total)),
            total,
            self.columns,
        )

    def take(self, kept: Bool[np.ndarray, " features"]) -> Features:
        """With only the features whose ids are marked, numbered anew in their order."""
        own, number = kept[self.ids], (np.cumsum(kept) - 1).astype(np.int32)
        return replace(
            self, keys=self.keys[own], ids=number[self.ids[own]], weights=self.weights[own]
        )

    def count(self, tokens: Tokens, multilingual: bool) -> list[Counts]:
        """`count_features` of each column in turn. One with no weight is not read."""
        if not self.columns:
            return count_features(tokens, multilingual)
        kinds = []
        for number, part in enumerate(apart(tokens, len(self.columns))):
            if self.columns[number]:
                own = count_features(part, multilingual)
                kinds += [Counts(_salted(keys, number), matrix) for keys, matrix in own]
        return kinds

    @property
    def _used(self) -> list[float]:
        return list(filter(None, self.columns)) or [1.0]

    def places(self, kinds: Sequence[Counts]) -> Places:
        return [self._find(kind.keys) for kind in kinds]

    def weigh(self, kinds: Sequence[Counts], places: Places | None = None) -> Bags:
        """Sublinear TF-IDF, each kind scaled to its entry in `LENGTHS`.

        Unknown features count in the length and are then dropped, so an unfamiliar text gets a
        short vector, and a low confidence.
        """
        weighted, places = [], places or self.places(kinds)
        lengths = [weight * length for weight in self._used for length in LENGTHS]
        for (keys, counts), at, length in zip(kinds, places, lengths, strict=True):
            weights = np.where(at >= 0, self.weights[at], self.UNSEEN * idf(1, self.texts))
            weighted.append(Counts(keys, unit_tfidf(counts, weights, length)))
        return self.known(weighted, places)

    def known(self, kinds: Sequence[Counts], places: Places | None = None) -> Bags:
        """The kinds side by side, without the unknown features."""
        ids, blocks = [], []
        for (keys, block), at in zip(kinds, places or self.places(kinds), strict=True):
            known = np.flatnonzero(at >= 0)
            blocks.append(block if len(known) == len(keys) else block[:, known])
            ids.append(self.ids[at[known]])
        return Bags(np.concatenate(ids), sparse.hstack(blocks, format="csr"))

    def known_shares(
        self, kinds: Sequence[Counts], places: Places, tokens: Tokens
    ) -> Float[np.ndarray, " texts"]:
        """The mean known share of each text's words, pairs and n-grams. Marks alone give 0.

        Of several columns, it is the mean of those that the text has, by their weights.
        """

        def share(kind: int) -> Float[np.ndarray, " texts"]:
            matrix, known = kinds[kind].matrix, (places[kind] >= 0).astype(np.float32)
            return (matrix @ known) / np.maximum(matrix @ np.ones_like(known), 1e-9)

        if not self.columns:
            spelling = tokens.share(self._find(_key(tokens.word_hashes)) >= 0) + share(-1)
            return (spelling + share(1)) / 3 * (spelling > 0)
        known, whole = np.zeros((2, len(tokens)), np.float32)
        for first, weight in zip(range(0, len(kinds), len(LENGTHS)), self._used, strict=True):
            known += weight**2 * (share(first) + share(first + 1) + share(first + 3)) / 3
            whole += weight**2 * (np.diff(kinds[first].matrix.indptr) > 0)
        return known / np.maximum(whole, 1e-9) * tokens.having(tokens.worded)

    def word_ids(self, words: Sequence[str]) -> Int[np.ndarray, " words"]:
        """The id of the feature that each word is in the column that counts most, or -1."""
        keys = _key(hash_words(words))
        at = self._find(_salted(keys, int(np.argmax(self.columns))) if self.columns else keys)
        return np.where(at >= 0, self.ids[at], -1)

    def _find(self, keys: UInt64[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return find_sorted(self.keys, keys)


def count_features(tokens: Tokens, multilingual: bool) -> list[Counts]:
    """Words, pairs and n-grams. Languages keep their words apart, and share their n-grams."""
    ids, weights, hashes = tokens.ids, _by_position(tokens.ids), tokens.word_hashes
    words = _tally(weights, ids, Ragged.singles(hashes))

    # A text's first and last words each make a pair with the edge of the text.
    filled = np.flatnonzero(ids.lengths)
    ends = ids.offsets[filled + 1]
    right = np.insert(hashes[ids.values], ends, 0)
    keys, place = _distinct(_key(mix(np.roll(right, 1) + np.uint64(1)) + right))
    offsets = Ragged.from_lengths(place, ids.lengths + (ids.lengths > 0)).offsets
    pairs = Ragged(place, offsets).matrix(len(keys), np.insert(weights, ends, weights[ends - 1]))

    grams = _tally(weights, ids, _hash_grams(_bare(tokens, multilingual), tokens.worded))
    every = Ragged.from_lengths(np.zeros(len(filled), np.int32), ids.lengths > 0)
    bias = Counts(np.zeros(1, np.uint64), every.matrix(1))
    return [words, Counts(keys, sum_repeats(pairs)), bias, grams]


def count_spellings(tokens: Tokens, multilingual: bool) -> list[Counts]:
    """Words in any language, and the n-grams of those that have no digit. Marks are left out."""
    ids, bare = tokens.ids.keep(tokens.worded[tokens.ids.values]), _bare(tokens, multilingual)
    lettered = tokens.worded & ~np.fromiter(map(bool, map(_has_digit, bare)), bool, len(bare))
    kinds = Ragged.singles(hash_words(bare)), _hash_grams(bare, lettered)
    return [_tally(_by_position(ids), ids, kind) for kind in kinds]


def _by_position(ids: Ragged) -> Float[np.ndarray, " tokens"]:
    return 1 + LEAD_BOOST / (1 + (ids.positions.astype(np.float32) / LEAD_LENGTH) ** 2)


def _bare(tokens: Tokens, multilingual: bool) -> Sequence[str]:
    bare = [word.partition(LANG_MARK)[2] for word in tokens.words] if multilingual else tokens.words
    return list(map(without_accents, bare)) if tokens.edition > 1 else bare


def idf(frequency: Int[np.ndarray, " n"] | int, texts: int) -> Float[np.ndarray, " n"]:
    return (1 + np.log((1 + texts) / (1 + np.asarray(frequency)))).astype(np.float32)


def unit_tfidf(
    counts: sparse.csr_array, weights: Float[np.ndarray, " n"], length: float = 1.0
) -> sparse.csr_array:
    """`(1 + log count) * weight`, each row scaled to one length."""
    values = np.log(counts.data)
    values += 1
    values *= weights.take(counts.indices)
    lengths = np.diff(counts.indptr)
    filled = np.flatnonzero(lengths)
    squares = np.add.reduceat(values * values, counts.indptr[filled])
    values *= np.repeat(length / np.sqrt(squares), lengths[filled])
    return with_values(counts, values)


def with_values(matrix: sparse.csr_array, values: Float[np.ndarray, " n"]) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _frequencies(
    shards: Iterable[Sequence[Counts]],
) -> tuple[UInt64[np.ndarray, " features"], Int[np.ndarray, " features"]]:
    """The keys in order, and how many texts have each. The rarest go if memory would fill."""
    keys, frequency = np.zeros(0, np.uint64), np.zeros(0, np.int32)
    for shard in shards:
        found = [np.bincount(kind.matrix.indices, minlength=len(kind.keys)) for kind in shard]
        keys, place = _distinct(np.concatenate([keys, *(kind.keys for kind in shard)]))
        frequency = np.bincount(place, np.concatenate([frequency, *found])).astype(np.int32)
        if len(keys) > 3 * MOST_NEW:
            kept = frequency >= _least_frequency(frequency, 2 * MOST_NEW)
            keys, frequency = keys[kept], frequency[kept]
    return keys, frequency


def _tally(weights: Float[np.ndarray, " tokens"], ids: Ragged, of_word: Ragged) -> Counts:
    """Count the features that the texts' words have, given each word's hashes."""
    keys, place = _distinct(_key(of_word.values))
    has = Ragged(place, of_word.offsets).matrix(len(keys))
    return Counts(keys, ids.matrix(len(of_word), weights) @ has)


def _hash_grams(words: Sequence[str], worded: Bool[np.ndarray, " words"]) -> Ragged:
    """Each word's 4-grams, which include its two edges. Every digit counts as `0`.

    A word in a syllabic script, such as Japanese, gives its characters and their pairs instead.
    """
    spelt = code_points(words)
    points, starts, letters = spelt.values, spelt.offsets[:-1], spelt.lengths - 1
    points[points - np.uint64(ord("0")) < 10] = ord("0")
    syllabic = points[starts + 1] >= _SYLLABIC
    counts = np.where(syllabic, 2 * letters - 1, np.maximum(letters + 3 - GRAM, 1)) * worded
    nth, by_character = spans(np.zeros_like(counts), counts), np.repeat(syllabic, counts)
    first = np.repeat(starts, counts) + np.where(by_character, 1 + nth // 2, nth)
    size = np.where(by_character, 1 + nth % 2, np.repeat(np.minimum(letters + 2, GRAM), counts))
    hashes = np.full(len(first), 2, np.uint64)
    for offset in range(GRAM):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + points[first + offset] * (offset < size)
    return Ragged.from_lengths(hashes, counts)


def _key(hashes: UInt64[np.ndarray, " n"]) -> UInt64[np.ndarray, " n"]:
    return mix(hashes) >> _POSITION_BITS


def _salted(keys: UInt64[np.ndarray, " n"], column: int) -> UInt64[np.ndarray, " n"]:
    return _key(keys + np.uint64(column + 1 << 40))


def _distinct(
    keys: UInt64[np.ndarray, " n"],
) -> tuple[UInt64[np.ndarray, " distinct"], Int[np.ndarray, " n"]]:
    """`np.unique` with its inverse. Each key carries its position, so one sort gives both."""
    packed = np.sort(keys << _POSITION_BITS | np.arange(len(keys), dtype=np.uint64))
    ordered = packed >> _POSITION_BITS
    first = np.ones(len(keys), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    place = np.empty(len(keys), np.int32)
    place[packed.view(np.int64) & (1 << int(_POSITION_BITS)) - 1] = first.cumsum(dtype=np.int32) - 1
    return ordered[first], place


def _least_frequency(frequency: Int[np.ndarray, " n"], most: int) -> int:
    """The lowest frequency that at most `most` features reach."""
    return 1 if len(frequency) <= most else int(np.partition(frequency, -most - 1)[-most - 1]) + 1
