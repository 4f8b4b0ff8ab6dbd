"""Cell values as JSON and as text."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from catvec_jax.files.cells import mend_surrogates
from catvec_jax.files.formats import grid, lists
from catvec_jax.files.table import Table

_UNSEEN = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def simple(value: Any) -> Any:
    """`value` in JSON's types. NaN becomes `None`, and a date or the like its text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if hasattr(value, "tolist"):
        return simple(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): simple(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(simple, value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=simple).encode


def as_json(value: Any) -> str:
    """One line of strict JSON, with every control character escaped."""
    try:
        text = _encode(value)
    except (ValueError, TypeError):
        text = _encode(simple(value))
    return _UNSEEN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_texts(cells: list[Any]) -> list[str]:
    """A column as strings: "" for a missing value, and JSON for a list or an object."""
    return mend_surrogates([cell if type(cell) is str else _as_text(cell) for cell in cells])


def as_grid(table: Table) -> list[list[str]]:
    """The columns as strings, with an apostrophe before what would read as a list or the header."""
    columns = [
        as_texts(cells if name in table.unread else lists.guard(cells))
        for name, cells in table.columns.items()
    ]
    header = as_texts(list(table.columns))
    for i in [i for i, cell in enumerate(columns[1]) if cell == header[1]] if header[1:] else ():
        if grid.is_like_header([cells[i] for cells in columns], header):
            columns[0][i] = "'" + columns[0][i]
    return columns


def _as_text(cell: Any) -> str:
    cell = simple(cell)
    return "" if cell is None else as_json(cell) if isinstance(cell, list | dict) else str(cell)
