"""Several text columns in one row of tokens, and the numbers in them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, cycle

import numpy as np

from catvec_jax.core.ragged import Ragged
from catvec_jax.files.cells import Text
from catvec_jax.text.tokenizer import Tokens

END = "\U000f0000"
"""The token after each column. It and the tokens of ranges are private characters, not words."""
WIDTHS = (0.5, 1.0, 2.0, 4.0)
"""Of the ranges that a number falls in, in doublings. Each has two sets, half a step apart."""
_NUMBER = re.compile(
    r"(?:[$€£¥₹₩]|[A-Z]{3} )?\s*(-?\d+?(?:([,.' \u00a0\u202f])\d{3}(?:\2\d{3})*)??)(?:[.,](\d+))?"
    r"\s*(?:[$€£¥₹₩%円元]|[A-Z]{3})?"
)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}")


def with_ranges(cells: Sequence[Text]) -> list[Text]:
    """A cell that is a number becomes that number and its ranges, so 19.99 is like 21."""
    found = {cell: _ranges(cell) for cell in set(cells) if isinstance(cell, str) and len(cell) < 30}
    return [found.get(cell) or cell if isinstance(cell, str) else cell for cell in cells]


def number(cell: str) -> float | None:
    """`1,299.50`, `1.299,50 €` and `$1299.5` are one number. `1,299` is over a thousand."""
    if not (match := _NUMBER.fullmatch(cell.strip())):
        return None
    whole, decimals = match[1], match[3] or "0"
    if len(decimals) == 3 and f"{whole},{decimals}" in cell and _GROUPED.fullmatch(whole):
        whole, decimals = whole + decimals, "0"
    return float(re.sub(r"[^\d-]", "", whole) + "." + decimals)


def _ranges(cell: str) -> tuple[str, ...] | None:
    if (value := number(cell)) is None:
        return None
    size = math.copysign(math.log2(1 + 100 * abs(value)), value)
    places = [size / width + shift for width in WIDTHS for shift in (0, 0.5)]
    ranges = (chr(ord(END) + 512 * (kind + 1) + math.floor(at)) for kind, at in enumerate(places))
    return f"{value:.15g}", *ranges


def side_by_side(tokens: Tokens, columns: int) -> Tokens:
    """From the tokens of one column after another, to rows with an `END` after each column."""
    count, words = len(tokens) // columns, [*tokens.words, END]
    ids = tokens.ids.take(np.arange(len(tokens)).reshape(columns, count).T.ravel())
    values = np.insert(ids.values, ids.offsets[1:], len(words) - 1)
    offsets = ids.offsets[::columns] + columns * np.arange(count + 1)
    return Tokens(words, Ragged(values, offsets), tokens.edition)


def apart(tokens: Tokens, columns: int) -> list[Tokens]:
    """Each column's tokens. A text that was given in one piece stands in every column."""
    return [among(tokens, own) for own in np.eye(columns)]


def among(tokens: Tokens, weights: Sequence[float] | np.ndarray) -> Tokens:
    """The tokens of the columns that have a weight."""
    ends = np.array([word == END for word in tokens.words], bool)[tokens.ids.values]
    before = np.concatenate([[0], np.cumsum(ends)])
    starts, rows = before[tokens.ids.offsets], tokens.ids.rows
    column, whole = (before[:-1] - starts[rows]) % len(weights), (np.diff(starts) == 0)[rows]
    kept = ~ends & (whole | np.greater(weights, 0)[column])
    return replace(tokens, ids=tokens.ids.keep(kept)).compact()


def written_among(text: str, weights: Sequence[float]) -> str:
    """`among` for a text as it was written, with an `END` after each column."""
    if not weights or END not in text:
        return text.replace(END, "\n").strip()
    return "\n".join(filter(None, compress(text.split(END), cycle(weights))))
