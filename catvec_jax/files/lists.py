"""Lists in the cells of formats that hold only text: CSV, TSV and workbooks.

A list is written as JSON or, in a workbook, as `‣ a ‣ b`. A string that would be taken for a list
gets an apostrophe in front.
"""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_PYTHON_STRING = r"""(?:'(?:[^'\\\n]|\\[\\'nrtxuU])*+'|"[^"\\\n]*+")"""
_PYTHON_LIST = re.compile(rf"\[{_PYTHON_STRING}(?:, ?{_PYTHON_STRING})*+\]")
_WHOLE = re.compile("0|[1-9][0-9]{0,30}")
BULLET = "‣ "


class ListText(str):
    """A cell that spells a list. It stays a string, so that it is written back as it was."""


def parse(text: str) -> list[Any] | None:
    """The flat list that `text` spells with bullets, in JSON or as pandas writes one. Or `None`."""
    text = text.strip(" ")
    if text.startswith(BULLET):
        parts = filter(None, map(str.strip, text.split(BULLET[0])))
        return [int(part) if _WHOLE.fullmatch(part) else part for part in parts]
    if not (text.startswith("[") and text.endswith("]")):
        return None
    try:
        items = json.loads(text)
    except ValueError, RecursionError:
        try:
            return ast.literal_eval(text) if _PYTHON_LIST.fullmatch(text) else None
        except SyntaxError, ValueError:
            return None
    return items if {list, dict}.isdisjoint(map(type, items)) else None


def bulleted(cell: Any) -> Any:
    """A list of words or numbers as people read one. Any other cell is as it was."""
    items = parse(cell) if type(cell) is ListText else cell
    if not isinstance(items, list | tuple) or not all(type(item) in (str, int) for item in items):
        return cell
    text = " ".join(f"{BULLET}{item}" for item in items)
    return ListText(text) if list(map(str, parse(text) or ())) == list(map(str, items)) else cell


def guard(cells: list[Any]) -> list[Any]:
    """For writing: `cells`, with an apostrophe before each plain string that looks like a list."""
    return _change_list_spellings(cells, lambda text: "'" + text)


def mark(cells: list[Any]) -> list[Any]:
    """For reading: `cells`, with `ListText` for each list, and without the guards."""
    return _change_list_spellings(
        cells, lambda text: text[1:] if text[0] == "'" else ListText(text)
    )


def expand(cells: list[Any]) -> list[Any]:
    """`cells`, with a list for each `ListText`."""
    if ListText not in set(map(type, cells)):
        return cells
    return [parse(cell) if type(cell) is ListText else cell for cell in cells]


def unmark(cells: list[Any]) -> list[Any]:
    """`cells`, with a plain string for each `ListText`."""
    if ListText not in set(map(type, cells)):
        return cells
    return [str(cell) if type(cell) is ListText else cell for cell in cells]


def _change_list_spellings(cells: list[Any], change: Callable[[str], str]) -> list[Any]:
    """Change each plain string that spells a list, after any apostrophes."""
    with suppress(TypeError):  # a column of strings alone can be tested at once
        if not _may_be_list("".join(cells)):
            return cells
    return [
        change(c) if type(c) is str and _may_be_list(c) and parse(c.lstrip("'")) is not None else c
        for c in cells
    ]


def _may_be_list(text: str) -> bool:
    return "]" in text or BULLET in text
