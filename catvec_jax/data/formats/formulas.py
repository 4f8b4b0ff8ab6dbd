"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

_START = r"['\s]*[=+\-@＝＋－＠]"
_RISKY = re.compile(rf"(?![+-]\d*[.,]?\d+(?:[eE][+-]?\d+)?\Z){_START}", re.ASCII)
GUARDED = re.compile(f"'{_START}", re.ASCII)


def guard(cells: list[str]) -> list[str]:
    """`cells`, with an apostrophe before each that starts like a formula and is no number."""
    risky = _RISKY.match
    return ["'" + cell if risky(cell) else cell for cell in cells]


def unguard(cells: list[str]) -> list[str]:
    """The inverse of `guard`."""
    guarded = GUARDED.match
    return [cell[1:] if guarded(cell) else cell for cell in cells]
