"""Hashes of words and texts, made for many at once. They are part of the model format."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int, UInt32, UInt64

from catvec_jax.core.ragged import Ragged


def hash_words(words: Sequence[str]) -> UInt64[np.ndarray, " words"]:
    """The sum of `mix(code point + position * 2^21 + 1)` over a 0 and the word's characters."""
    spelt = code_points(words)
    terms = character_terms(spelt.values[: spelt.offsets[-1]], spelt.positions)
    return np.add.reduceat(terms, spelt.offsets[:-1])


def character_terms(
    points: UInt64[np.ndarray, " n"], positions: Int[np.ndarray, " n"] | int
) -> UInt64[np.ndarray, " n"]:
    """What each character adds to its word's hash."""
    return mix(points + (np.asarray(positions, np.uint64) << 21) + np.uint64(1))


def hash_texts(words: UInt64[np.ndarray, " words"], texts: Ragged) -> UInt32[np.ndarray, " texts"]:
    """A hash of each text's sequence of words, from theirs. It is never 0, which means unknown."""
    placed = mix(words[texts.values] + texts.positions.astype(np.uint64))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(placed)])
    return np.maximum(np.diff(sums[texts.offsets]) >> 32, 1).astype(np.uint32)


def code_points(words: Sequence[str]) -> Ragged:
    """Each word with a 0 before it. Four more follow the last, so that n-grams can read past it."""
    text = "\0" + "\0".join(words) + "\0" * 4
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64)
    return Ragged.from_lengths(points, np.fromiter(map(len, words), np.int64, len(words)) + 1)


def mix(values: UInt64[np.ndarray, " n"]) -> UInt64[np.ndarray, " n"]:
    """Spread each bit of a value over all 64, with the multipliers of SplitMix64."""
    values = (values ^ values >> 32) * np.uint64(0xBF58476D1CE4E5B9)
    return (values ^ values >> 29) * np.uint64(0x94D049BB133111EB)


def find_sorted(
    ordered: UInt64[np.ndarray, " known"], hashes: UInt64[np.ndarray, " n"]
) -> Int[np.ndarray, " n"]:
    """The place of each hash among some in rising order, or -1."""
    if not len(ordered):
        return np.full(len(hashes), -1)
    at = np.minimum(ordered.searchsorted(hashes), len(ordered) - 1)
    return np.where(ordered[at] == hashes, at, -1)
