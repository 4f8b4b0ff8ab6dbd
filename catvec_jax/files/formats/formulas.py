"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

_OPERATOR = r"[=+\-@＝＋－＠]"
_NUMBER = r"[+-](?:\d++(?:[.,]\d++)?|[.,]\d++)(?:[eE][+-]?\d++)?"
_RISKY = re.compile(rf"(?!{_NUMBER}\Z)['\s]*+{_OPERATOR}", re.ASCII)
_ANY_RISKY = re.compile(rf"\0['\s]*+{_OPERATOR}", re.ASCII)
_GUARDED = re.compile(rf"'['\s]*+{_OPERATOR}", re.ASCII)
_ANY_GUARDED = re.compile(rf"'(?<!\w')\s*+{_OPERATOR}", re.ASCII)


def guard(cells: list[str]) -> list[str]:
    """`cells`, with an apostrophe before each that starts like a formula and is no number."""
    if not _ANY_RISKY.search("\0".join(["", *cells])):
        return cells
    risky = _RISKY.match
    return ["'" + cell if risky(cell) else cell for cell in cells]


def unguard(cells: list[str]) -> list[str]:
    """The inverse of `guard`."""
    guarded = _GUARDED.match
    return [cell[1:] if guarded(cell) else cell for cell in cells]


def may_be_guarded(text: str) -> bool:
    """Whether any cell in the lines `text` may have a guard. It is quicker than `unguard`."""
    return _ANY_GUARDED.search(text) is not None
