"""Validation splits. Near-duplicates stay on one side, or the score would be too high."""

import zlib

import numpy as np
from jaxtyping import Float, Int, UInt32
from scipy import sparse

from catvec_jax.text.tokenizer import LANG_MARK, Tokens

BANDS, HASHES = 2, 4
"""A MinHash signature has this many bands, of this many hashes each."""
LINE, LINE_SHARE = 5, 0.2
"""Near-duplicates are a product line if they are this many, or this share of their category."""


def signatures(tokens: Tokens) -> UInt32[np.ndarray, "texts bands"]:
    """MinHash bands of each text's words. Texts that agree in any band are near-duplicates.

    Words with digits, and marks, count only in a text that has nothing else, so sizes and
    model numbers do not tell two texts apart. Texts that share 90 % of their other words agree
    in some band 88 % of the time, and texts that share 40 % agree 5 % of the time.
    """
    encoded = (word.encode(errors="surrogatepass") for word in tokens.words)
    state = np.fromiter(map(zlib.crc32, encoded), np.uint32, len(tokens.words))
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
    """Spread each bit of a value over all 32."""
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


def split_product_lines(
    groups: Int[np.ndarray, " rows"],
    hashes: UInt32[np.ndarray, " rows"],
    category: Int[np.ndarray, " rows"],
    entities: Int[np.ndarray, " rows"] | None,
) -> Int[np.ndarray, " rows"]:
    """Let the rows of a product line fall on both sides of a split.

    New rows are mostly more sizes of the lines that a shop has, so a model must not be judged
    without them. Equal texts stay together, unless they are most of their category.
    """
    rows = np.arange(len(groups))
    texts = _first_rows(hashes)
    variants = np.bincount(groups[texts == rows], minlength=len(rows))[groups]
    line = (variants >= LINE) | (_share_of_category(groups, category) >= LINE_SHARE)
    texts = np.where(_share_of_category(texts, category) > 0.5, rows, texts)
    keys = np.where(line, len(rows) + texts, groups)
    return _components([keys] if entities is None else [keys, entities])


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


def _components(keys: list[np.ndarray]) -> Int[np.ndarray, " rows"]:
    """Join rows that have any key in common. A group's number is that of its first row."""
    from scipy.sparse.csgraph import connected_components

    rows = np.arange(len(keys[0]))
    firsts = np.concatenate([_first_rows(key) for key in keys])
    links = (np.ones(len(firsts), bool), (np.tile(rows, len(keys)), firsts))
    return _first_rows(connected_components(sparse.coo_array(links, (len(rows),) * 2), False)[1])


def _first_rows(keys: np.ndarray) -> Int[np.ndarray, " rows"]:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _share_of_category(
    groups: Int[np.ndarray, " rows"], category: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " rows"]:
    """How much of its category each row's group holds."""
    pair = _first_rows(groups.astype(np.int64) * (category.max() + 1) + category)
    return np.bincount(pair)[pair] / np.bincount(category)[category]
