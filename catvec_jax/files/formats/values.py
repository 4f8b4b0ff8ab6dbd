"""Cell values as JSON and as text."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from catvec_jax.files.cells import mend_surrogates

_CONTROL = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def to_json_types(value: Any) -> Any:
    """`value` in JSON's types. NaN becomes `None`, and a date or the like its text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if hasattr(value, "tolist"):
        return to_json_types(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(to_json_types, value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=to_json_types).encode


def as_json(value: Any) -> str:
    """One line of strict JSON, with every control character escaped."""
    try:
        text = _encode(value)
    except ValueError, TypeError:
        text = _encode(to_json_types(value))
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_texts(cells: list[Any]) -> list[str]:
    """A column as strings: "" for a missing value, and JSON for a list or an object."""
    return mend_surrogates([cell if type(cell) is str else _as_text(cell) for cell in cells])


def _as_text(cell: Any) -> str:
    cell = to_json_types(cell)
    return "" if cell is None else as_json(cell) if isinstance(cell, list | dict) else str(cell)
