"""How much is read at once, and the most that is read at all."""

BLOCK_ROWS = 20_000
BLOCK_CELLS = 2_000_000
BLOCK_CHARACTERS = 4_000_000

MAX_CHARACTERS = 10_000_000
"""In one cell or text."""
MAX_LINE = 6 * MAX_CHARACTERS + 1_000_000
"""In one line or JSON object, where an escaped character takes six."""
MAX_COLUMNS = 16_384
MAX_NESTING = 100

MAX_RATIO = 500
FREE_BYTES = 100_000_000
"""Compressed data that unpacks to more than this may be at most `MAX_RATIO` times its size."""
MAX_WORKBOOK_BYTES = 2_000_000_000


def block_rows(width: int) -> int:
    """How many rows of `width` columns make a block."""
    return max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1)))
