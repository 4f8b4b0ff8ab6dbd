"""Validation splits. Near-duplicates stay on one side, or the score would be too high."""

import zlib

import numpy as np
from jaxtyping import Float, Int, UInt32, UInt64
from scipy import sparse

from catvec_jax.text.tokenizer import LANG_MARK, Tokens

BANDS, HASHES = 2, 4
"""A MinHash signature has this many bands, of this many hashes each."""
LINE, LINE_PURITY, LINE_SHARE = 5, 0.9, 0.2
"""Near-duplicates are a product line if they are five or more and nine in ten have one category,
or if they are a fifth of their category. Quoted posts and boilerplate span categories."""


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
        groups = _components([_all_bands(bands), *own])
    return groups


def split_product_lines(
    bands: UInt32[np.ndarray, "rows bands"],
    hashes: UInt32[np.ndarray, " rows"],
    category: Int[np.ndarray, " rows"],
    entities: Int[np.ndarray, " rows"] | None,
) -> Int[np.ndarray, " rows"]:
    """Let the rows of a product line fall on both sides of a split.

    New rows are mostly more sizes of the lines that a shop has, so a model must not be judged
    without them. Equal texts stay together, unless they are most of their category.
    """
    rows, groups, texts = np.arange(len(bands)), group_rows(bands, None), _first_rows(hashes)
    line = _share_of(groups, category) >= LINE_SHARE
    for alike in (groups, _first_rows(_all_bands(bands))):  # groups may chain several lines
        variants = np.bincount(alike[texts == rows], minlength=len(rows))[alike]
        line |= (variants >= LINE) & (_share_of(category, alike) >= LINE_PURITY)
    texts = np.where(_share_of(texts, category) > 0.5, rows, texts)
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


def _all_bands(bands: UInt32[np.ndarray, "rows bands"]) -> UInt64[np.ndarray, " rows"]:
    return bands[:, 0].astype(np.uint64) << 32 | bands[:, -1]


def _first_rows(keys: np.ndarray) -> Int[np.ndarray, " rows"]:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _share_of(
    groups: Int[np.ndarray, " rows"], wholes: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " rows"]:
    """How much of each row's whole, such as its category, is in the row's group."""
    pair = _first_rows(groups.astype(np.int64) * (wholes.max() + 1) + wholes)
    return np.bincount(pair)[pair] / np.bincount(wholes)[wholes]
