"""Validation splits that do not flatter: near-duplicates and an entity's rows stay together."""

import zlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int, UInt32

from catvec_jax.data.tokenizer import LANG_MARK, Tokens

BANDS, HASHES = 2, 4


def signatures(tokens: Tokens) -> UInt32[np.ndarray, "texts bands"]:
    """MinHash bands of each text's words. Texts that agree in any band are near-duplicates.

    Words with digits, and marks, count only in a text that has nothing else, so sizes and
    model numbers do not tell two texts apart. Texts that share 90 % of their other words agree
    in some band 88 % of the time, and texts that share 40 % agree 5 % of the time.
    """
    state = _hash_words(tokens.words)
    bare = (word.partition(LANG_MARK)[2] or word for word in tokens.words)
    minor = ~np.fromiter(map(str.isalpha, bare), bool, len(tokens.words))
    filled = np.flatnonzero(tokens.ids.lengths)
    index = tokens.ids.values.astype(np.intp)
    bands = np.zeros((len(tokens), BANDS), np.uint32)
    for draw in range(BANDS * HASHES):
        state = scramble(state + np.uint32(draw))
        rank = (state >> 1) | (minor.astype(np.uint32) << 31)
        least = np.minimum.reduceat(rank[index], tokens.ids.offsets[filled])
        bands[filled, draw // HASHES] = scramble(bands[filled, draw // HASHES]) + least
    return bands


def scramble(values: UInt32[np.ndarray, " n"]) -> UInt32[np.ndarray, " n"]:
    values = (values ^ values >> 16) * np.uint32(0x7FEB352D)
    values = (values ^ values >> 15) * np.uint32(0x846CA68B)
    return values ^ values >> 16


def group_rows(
    bands: UInt32[np.ndarray, "rows bands"], entities: Int[np.ndarray, " rows"] | None
) -> Int[np.ndarray, " rows"]:
    """A number for each row, shared by rows that must stay on one side of a split.

    Texts made from one template can chain into a group of most of the rows, which would leave
    nothing to validate on. Then only texts that agree in every band are joined.
    """
    own = [] if entities is None else [entities]
    groups = _components([*bands.T, *own])
    if 2 * np.bincount(groups).max() > len(groups):
        groups = _components([bands[:, 0].astype(np.uint64) << 32 | bands[:, -1], *own])
    return groups


def folds(
    groups: Int[np.ndarray, " rows"], fraction: float, count: int, seed: int
) -> list[Int[np.ndarray, " held"]]:
    """Up to `count` disjoint sets of whole groups, each about `fraction` of the rows.

    A group that would fill half a set is left out of them, unless they are to cover every row.
    """
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    size = fraction * len(groups)
    if count * fraction < 0.999 and sizes[order][sizes[order] <= size / 2].sum() >= size * count:
        order = order[sizes[order] <= size / 2]
    fold = np.full(len(sizes), count)
    fold[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) // size
    held = (np.flatnonzero(fold[groups] == index) for index in range(count))
    return [rows for rows in held if 0 < len(rows) < len(groups)]


def _hash_words(words: Sequence[str]) -> UInt32[np.ndarray, " words"]:
    encoded = (word.encode(errors="surrogatepass") for word in words)
    return np.fromiter(map(zlib.crc32, encoded), np.uint32, len(words))


def _components(keys: list[np.ndarray]) -> Int[np.ndarray, " rows"]:
    """Join rows that have any key in common, by spreading the lowest row number."""
    sets = [np.unique(key, return_inverse=True)[1] for key in keys]
    group = np.arange(len(keys[0]))
    while True:
        before = group
        for member in sets:
            lowest = np.full(len(group), len(group))
            np.minimum.at(lowest, member, group)
            group = group[lowest[member]]
        if np.array_equal(group, before):
            return group
