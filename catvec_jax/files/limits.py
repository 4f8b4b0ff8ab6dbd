"""How much is read at once, and the most that is read at all."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

BLOCK_ROWS = 20_000
BLOCK_CELLS = 2_000_000
BLOCK_CHARACTERS = 4_000_000

MAX_CHARACTERS = 10_000_000
"""In one cell or text."""
MAX_LINE = 6 * MAX_CHARACTERS + 1_000_000
"""In one line or JSON object, where an escaped character takes six."""
MAX_COLUMNS = 16_384
MAX_NESTING = 100

MIN_WEIGHT, MAX_WEIGHT = 1e-37, 1e30
"""Weights are float32, and these leave room for the sum of a hundred million."""

MAX_RATIO = 500
FREE_BYTES = 100_000_000
"""Compressed data that unpacks to more than this may be at most `MAX_RATIO` times its size."""
MAX_WORKBOOK_BYTES = 2_000_000_000


def block_rows(width: int) -> int:
    """How many rows of `width` columns make a block."""
    return max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1)))


def in_blocks(
    rows: Iterator[Any], cells_of: Callable[[list[Any]], Iterable[Any]] = iter
) -> Iterator[list[Any]]:
    """Lists of `rows`, shorter where the strings and lists among their cells are long."""
    block: list[Any] = []
    size = 0
    while part := list(islice(rows, 100)):
        block += part
        size += sum([len(cell) for cell in cells_of(part) if isinstance(cell, (str, list))])
        if len(block) >= BLOCK_ROWS or size >= BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block
