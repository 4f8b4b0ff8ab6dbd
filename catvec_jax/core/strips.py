"""Cutting texts into strips of a fixed width, which is the shape that compiled code needs."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged, spans

WIDTHS = (4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)


class Strips(NamedTuple):
    """Rows of ids of one width, and the text that each is part of.

    A text's strips are consecutive. An empty text has none.
    """

    ids: Int[np.ndarray, "strips width"]
    weights: Float[np.ndarray, "strips width"]
    text: Int[np.ndarray, " strips"]


def strip_counts(lengths: Int[np.ndarray, " n"], width: int, halo: int) -> Int[np.ndarray, " n"]:
    """How many strips each text needs, if neighbours must share `halo` words on either side."""
    body = max(width - 2 * halo, 0)
    # With no room between the halos, a longer text cannot be cut. A huge count says so.
    more = -(-np.maximum(lengths - width, 0) // body) if body else (lengths > width) * 2**30
    return (lengths > 0) + more


def cut_bags(bags: sparse.csr_array, width: int, pad: int) -> Strips:
    """Deal each bag's entries round its strips, so that every strip is a fair sample of it."""
    lengths = np.diff(bags.indptr)
    counts = strip_counts(lengths, width, 0).astype(np.int32)
    text = np.repeat(np.arange(len(lengths), dtype=np.int32), counts)
    source = np.multiply.outer(counts[text], np.arange(width, dtype=np.int32))
    source += spans(bags.indptr[:-1], counts).astype(np.int32)[:, None]
    source[source >= bags.indptr[1:][text, None]] = bags.nnz
    ids = np.append(bags.indices.astype(np.int32, copy=False), np.int32(pad))
    return Strips(ids.take(source), np.append(bags.data, np.float32(0)).take(source), text)


def cut_windows(texts: Ragged, width: int, halo: int, pad: int) -> Strips:
    """Keep the words in order. Strips overlap so that each word has one with its whole window.

    A word has weight 1 in that strip, and 0 where it is only context.
    """
    counts = strip_counts(texts.lengths, width, halo)
    text = np.repeat(np.arange(len(texts), dtype=np.int32), counts)
    nth, column = spans(np.zeros_like(counts), counts)[:, None], np.arange(width)[None]
    source = texts.offsets[text, None] + nth * (width - 2 * halo) + column
    inside = source < texts.offsets[text + 1, None]
    last = nth == counts[text, None] - 1
    own = inside & ((column >= halo) | (nth == 0)) & ((column < width - halo) | last)
    ids = np.where(inside, texts.values.take(source, mode="clip"), pad).astype(np.int32)
    return Strips(ids, own.astype(np.float32), text)


def choose_widths(
    lengths: Int[np.ndarray, " n"], halo: int, price: float, widest: int = WIDTHS[-1]
) -> list[int]:
    """The widths that make these texts cheapest, if each further width adds `price` to the cost."""
    sizes, texts = np.unique(lengths, return_counts=True)
    options = [width for width in WIDTHS if width <= widest]
    options += [4 * halo] if 4 * halo > widest else []
    costs = {width: _cost(sizes, width, halo) * texts for width in options}
    chosen: list[int] = []
    total = np.inf
    while True:
        best = min(options, key=lambda w: np.min([costs[v] for v in (*chosen, w)], axis=0).sum())
        cheaper = np.min([costs[width] for width in (*chosen, best)], axis=0).sum()
        if total - cheaper <= price:
            return sorted(chosen)
        chosen, total = [*chosen, best], cheaper


def cheapest(lengths: Int[np.ndarray, " n"], widths: list[int], halo: int) -> Int[np.ndarray, " n"]:
    """For each text, the index of the width that suits it."""
    return np.argmin([_cost(lengths, width, halo) for width in widths], axis=0)


def _cost(lengths: Int[np.ndarray, " n"], width: int, halo: int) -> Float[np.ndarray, " n"]:
    """The work for each text at this width, where one id costs about 1.

    The constant is for the table rows of the text itself, which each strip reads again. With
    windows, an id also costs more in a wider strip.
    """
    each = 1.5 + width * (1 + width / 100) if halo else 5.0 + width
    return strip_counts(lengths, width, halo) * each
