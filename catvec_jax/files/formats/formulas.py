"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

_SIGN = r"[=+\-@＝＋－＠]"
_NUMBER = r"[+-](?:\d++(?:[.,]\d++)?|[.,]\d++)(?:[eE][+-]?\d++)?"
_RISKY = re.compile(rf"(?!{_NUMBER}\Z)['\s]*+{_SIGN}", re.ASCII)
_GUARDED = re.compile(rf"'['\s]*+{_SIGN}", re.ASCII)
_TRACE = re.compile(rf"'(?<!\w')\s*+{_SIGN}", re.ASCII)


def guard(cells: list[str]) -> list[str]:
    """`cells`, with an apostrophe before each that starts like a formula and is no number."""
    risky = _RISKY.match
    return ["'" + cell if risky(cell) else cell for cell in cells]


def unguard(cells: list[str]) -> list[str]:
    """The inverse of `guard`."""
    guarded = _GUARDED.match
    return [cell[1:] if guarded(cell) else cell for cell in cells]


def may_be_guarded(text: str) -> bool:
    """A quick test of many cells at once."""
    return _TRACE.search(text) is not None
