"""What the cells of a column mean: texts, categories, names or weights.

Each function takes a whole column and `place`, which says where a row came from. A column of
plain strings, the usual case, is handled without a Python call for each cell.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Integral
from typing import Any

from catvec_jax.data import limits
from catvec_jax.data.categories import Label
from catvec_jax.data.markup import strip_markup
from catvec_jax.errors import CatvecError

Place = Callable[[int], str]
Text = str | tuple[str, ...]
"""A tuple is ready-made tokens."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def _plain(value: Any) -> Any:
    """A Python value for a NumPy one, `None` for anything missing, and 7 for 7.0."""
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float | Decimal):
        if math.isnan(value):
            return None
        return int(value) if math.isfinite(value) and value == int(value) else value
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def _string(value: Any, what: str, place: Place, i: int) -> str:
    """A single value as text."""
    value = _plain(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise CatvecError(f"{place(i)}: the {what} is not UTF-8. Decode it first.") from None
    if isinstance(value, dict | list | tuple | set | frozenset):
        raise CatvecError(
            f"{place(i)}: the {what} is {str(value)[:80]}, where a string or a number is needed. "
            "Flatten it, or choose another column."
        )
    return "" if value is None else str(value)


def whole(strings: list[str]) -> list[str]:
    """Replace halves of characters, which JSON can hold and UTF-8 cannot."""
    try:
        "".join(strings).encode()
    except UnicodeEncodeError:
        return [_SURROGATE.sub("\ufffd", string) for string in strings]
    return strings


def _strings(cells: list[Any], what: str, place: Place) -> list[str]:
    kinds = set(map(type, cells))
    if kinds == {int}:
        return list(map(str, cells))
    if kinds != {str}:
        cells = [c if type(c) is str else _string(c, what, place, i) for i, c in enumerate(cells)]
    return whole(cells)


def names(cells: list[Any], what: str, place: Place) -> list[str]:
    """Ids, entities or languages, with "" for a blank."""
    return list(map(str.strip, _strings(cells, what, place)))


def texts(columns: Sequence[list[Any]], place: Place) -> list[Text]:
    """One text for each row of the text columns."""
    parts = [_texts(cells, place) for cells in columns]
    if len(parts) == 1:
        return parts[0]
    return [_join(row) for row in zip(*parts, strict=True)]


def _join(row: tuple[Any, ...]) -> Text:
    filled = list(filter(None, row))
    try:
        return "\n".join(filled)
    except TypeError:
        if all(type(part) is tuple for part in filled):
            return sum(filled, ())
        return "\n".join(part if type(part) is str else " ".join(part) for part in filled)


def _texts(cells: list[Any], place: Place) -> list[Text]:
    tokens = {}
    if set(map(type, cells)) != {str}:
        cells = [cell if type(cell) in (str, list) else _plain(cell) for cell in cells]
        for i, cell in enumerate(cells):
            if isinstance(cell, list | tuple):
                tokens[i], cells[i] = _tokens(cell, place, i), ""
    strings = _strings(cells, "text", place)
    if max(map(len, strings), default=0) > limits.MAX_CHARACTERS:
        i = max(range(len(strings)), key=lambda i: len(strings[i]))
        raise CatvecError(
            f"{place(i)}: the text has {len(strings[i]):,} characters, and the limit is "
            f"{limits.MAX_CHARACTERS:,}. Split it into several rows."
        )
    result: list[Text] = [
        strip_markup(s) if "<" in s or "&" in s or "\x1b" in s or "\\" in s else s for s in strings
    ]
    for i, ready in tokens.items():
        result[i] = ready or ""
    return result


def _tokens(words: Sequence[Any], place: Place, i: int) -> tuple[str, ...]:
    try:
        "".join(words).encode()
    except (TypeError, UnicodeEncodeError):
        words = whole([_string(word, "token", place, i) for word in words])
    return tuple(filter(None, words))


def categories(cells: list[Any], separator: str | None, place: Place) -> list[tuple[Label, ...]]:
    """The categories of each row, without repeats."""
    kinds = set(map(type, cells))
    if bool not in kinds:  # as a key, True is 1
        keys = [tuple(c) if type(c) is list else c for c in cells] if list in kinds else cells
        with suppress(TypeError, CatvecError):  # row by row, the error gets its place
            meaning = {key: _categories(key, separator, place, 0) for key in set(keys)}
            return list(map(meaning.__getitem__, keys))
    return [_categories(cell, separator, place, i) for i, cell in enumerate(cells)]


def _categories(cell: Any, separator: str | None, place: Place, i: int) -> tuple[Label, ...]:
    cell = _plain(cell)
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    elif not isinstance(cell, list | tuple):
        cell = cell.split(separator) if separator and isinstance(cell, str) else [cell]
    found = (
        value if type(value) is int else whole([_string(value, "category", place, i).strip()])[0]
        for value in map(_plain, cell)
    )
    return tuple(dict.fromkeys(value for value in found if value != ""))


def weights(cells: list[Any], place: Place) -> list[float]:
    """Finite numbers that are not negative."""
    try:
        numbers = list(map(float, cells))
    except (TypeError, ValueError, OverflowError):
        numbers = [_weight(cell, place, i) for i, cell in enumerate(cells)]
    if not all(map(math.isfinite, numbers)) or min(numbers, default=0) < 0:
        i = next(i for i, number in enumerate(numbers) if not 0 <= number < math.inf)
        raise CatvecError(
            f"{place(i)}: the weight {str(cells[i])[:80]!r} is not a number of 0 or more. "
            "Give every row a weight such as 1 or 0.5."
        )
    return numbers


def _weight(cell: Any, place: Place, i: int) -> float:
    text = unicodedata.normalize("NFKC", _string(cell, "weight", place, i)).strip()
    if _THOUSANDS.fullmatch(text):
        raise CatvecError(
            f"{place(i)}: the weight {text!r} could be {text.replace(',', '')} or "
            f"{text.replace(',', '.')}. Write the one that you mean."
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
