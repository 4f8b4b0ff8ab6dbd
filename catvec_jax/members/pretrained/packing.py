"""Passages end to end in rows of a few widths, so that little is padding or compiled twice."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from catvec_jax.core.bert import Packed
from catvec_jax.core.ragged import Ragged, round_up

NARROWEST = 64
"""Tokens in a row. Attention costs more in a wider one, and each width is compiled."""
SHORTEST = 3
"""Tokens in a passage, with the special ones. It bounds the passages of a batch."""

Rows = list[list[int]]
"""The passages in each row."""


class Passages(NamedTuple):
    """Texts as tokens. One that is too long for a pass is cut into even passages."""

    ids: Ragged
    pooled: Bool[np.ndarray, " tokens"]
    text: Int[np.ndarray, " passages"]


def fill_rows(
    lengths: Int[np.ndarray, " passages"], order: Int[np.ndarray, " passages"] | None = None
) -> dict[int, Rows]:
    """The rows of each width. Each takes the longest passages that still fit, ties by `order`."""
    waiting = np.lexsort((lengths if order is None else order, lengths)).tolist()
    sizes, by_width = lengths[waiting].tolist(), dict[int, Rows]()
    while waiting:
        row, room = list[int](), round_up(sizes[-1], NARROWEST)
        by_width.setdefault(room, []).append(row)
        most = room // SHORTEST
        while (at := bisect_right(sizes, room) - 1) >= 0 and len(row) < most:
            room -= sizes.pop(at)
            row.append(waiting.pop(at))
    return by_width


def batches(by_width: dict[int, Rows], tokens: int, devices: int = 1) -> Iterator[tuple[Rows, int]]:
    """Batches of about so many tokens, and their width. The last of a width gets empty rows."""
    for width, rows in by_width.items():
        size = -(-max(tokens // width, 1) // devices) * devices
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            yield some + [[]] * (size - len(some)), width


def pack(passages: Passages, rows: Rows, width: int) -> tuple[Int[np.ndarray, " packed"], Packed]:
    """The passages in the order in which the batch numbers them, and the batch."""
    listed = Ragged.from_lists(rows)
    tokens = passages.ids.take(listed.values)
    pooled = Ragged(passages.pooled, passages.ids.offsets).take(listed.values).values

    def grid(values: np.ndarray, fill: int) -> np.ndarray:
        return Ragged(values, tokens.offsets[listed.offsets]).padded(width, fill)

    positions = tokens.positions.astype(np.int32)
    grids = grid(tokens.values, 0), grid(positions, 0), grid(tokens.rows, -1), grid(pooled, False)
    return listed.values, Packed(*grids)
