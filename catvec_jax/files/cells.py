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
from itertools import product
from numbers import Integral
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits, lists
from catvec_jax.files.markup import strip_markup

Label = str | int
"""A category, as the user gave it."""
Place = Callable[[int], str]
Text = str | tuple[str, ...]
"""A tuple is ready-made tokens."""

_FLOAT_CODE = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")
_SURROGATE = re.compile("[\ud800-\udfff]")
_INDICATOR = re.compile(r"-?[01]|[01]\.\d+|\d(?:\.\d+)?e-\d+|true|false", re.IGNORECASE)
_NOT_ZERO = re.compile(r"^[^eE]*[1-9]")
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


def mend_surrogates(strings: list[str]) -> list[str]:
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
    return mend_surrogates(cells)


def as_code(name: str) -> str:
    """`12` for `12.0`, which is how pandas writes the whole numbers of a column with a blank."""
    return name[:-2] if name.endswith(".0") and _FLOAT_CODE.fullmatch(name) else name


def names(cells: list[Any], what: str, place: Place) -> list[str]:
    """Ids, entities or languages, with "" for a blank."""
    stripped = list(map(str.strip, _strings(cells, what, place)))
    return list(map(as_code, stripped)) if ".0" in "".join(stripped) else stripped


def joined(parts: Sequence[list[Text]]) -> list[Text]:
    """One text for each row of the text columns."""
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


def texts(cells: list[Any], place: Place) -> list[Text]:
    tokens = {}
    if set(map(type, cells)) != {str}:
        cells = [c if type(c) in (str, list) else _plain(c) for c in lists.expand(cells)]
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
    except TypeError, UnicodeEncodeError:
        words = mend_surrogates([_string(word, "token", place, i) for word in words])
    return tuple(filter(None, words))


def categories(cells: list[Any], separator: str | None, place: Place) -> list[tuple[Label, ...]]:
    """The categories of each row, without repeats."""
    rows = _labels_of_rows(_with_lists(cells), separator, place)
    _refuse_one_hot(rows, place)
    distinct = {row: tuple(dict.fromkeys(row)) for row in set(rows)}
    return list(map(distinct.__getitem__, rows))


def _with_lists(cells: list[Any]) -> list[Any]:
    """`cells` with lists as lists, even if all are plain strings, as after `pandas.read_csv`."""
    if lists.ListText in set(map(type, cells)):  # from a file, which says which cells are lists
        return lists.expand(cells)
    found = []
    for cell in map(_plain, cells):
        items = lists.parse(cell) if isinstance(cell, str) else None
        if items is None and cell not in (None, ""):
            return lists.expand(cells)
        found.append(items)
    return found if any(items and items[1:] for items in found) else lists.expand(cells)


def _labels_of_rows(
    cells: list[Any], separator: str | None, place: Place
) -> list[tuple[Label, ...]]:
    kinds = set(map(type, cells))
    if bool not in kinds:  # a dict would take True for 1
        keys = [tuple(c) if type(c) is list else c for c in cells] if list in kinds else cells
        # Each distinct cell is read once. If one fails, the loop below finds its row.
        with suppress(TypeError, CatvecError):
            meaning = {key: _labels(key, separator, place, 0) for key in set(keys)}
            return list(map(meaning.__getitem__, keys))
    return [_labels(cell, separator, place, i) for i, cell in enumerate(cells)]


def _labels(cell: Any, separator: str | None, place: Place, i: int) -> tuple[Label, ...]:
    cell = _plain(cell)
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    elif not isinstance(cell, list | tuple):
        cell = _split(cell, separator) if separator and isinstance(cell, str) else [cell]
    found = (
        v if type(v) is int else mend_surrogates([_string(v, "category", place, i).strip()])[0]
        for v in map(_plain, cell)
    )
    return tuple(value for value in found if value != "")


def _split(cell: str, separator: str) -> list[str]:
    """Split at each separator that has no backslash before it, as WooCommerce writes them."""
    parts = re.split(rf"(?<!\\){re.escape(separator)}", cell)
    return [part.replace("\\" + separator, separator) for part in parts]


def _refuse_one_hot(rows: list[tuple[Label, ...]], place: Place) -> None:
    """Refuse rows of one length that hold only zeros and ones, truth values or probabilities."""
    distinct = set(rows) - {()}
    lengths = set(map(len, distinct))
    if len(lengths) != 1 or lengths == {1}:
        return
    if distinct in ({(0, 1)}, {(1, 0)}, {("0", "1")}, {("1", "0")}):  # the categories 0 and 1
        return
    if all(_is_indicator_row(row) for row in distinct):
        i = next(i for i, row in enumerate(rows) if row)
        raise one_hot_error(f"{place(i)}: the categories are {str(list(rows[i]))[:80]}")


def _is_indicator_row(row: tuple[Label, ...]) -> bool:
    values = list(map(str, row))
    if not all(map(_INDICATOR.fullmatch, values)):
        return False
    # Codes such as 1.1 and 1.2 are no probabilities.
    return all(float(value) <= 1 for value in values if "." in value)


def one_hot_error(what: str) -> CatvecError:
    """The error for categories that are given as zeros and ones, not by name."""
    return CatvecError(
        f"{what}, which is one-hot (indicator) form. Give each row its categories themselves, "
        'such as ["kitchen", "sale"] or [1, 3]. MultiLabelBinarizer.inverse_transform does that.'
    )


def paths(
    levels: Sequence[list[tuple[Label, ...]]], separator: str, place: Place
) -> list[tuple[Label, ...]]:
    """Each row's path, from the `categories` of a column for each level."""
    rows = list(zip(*levels, strict=True))
    _refuse_one_hot([sum(row, ()) for row in rows], place)
    joint = " > " if separator in (">", "") else separator
    found: dict[tuple[tuple[Label, ...], ...], tuple[Label, ...]] = {}
    for i, row in enumerate(rows):
        if row in found:
            continue
        filled = list(filter(None, row))
        if not all(row[: len(filled)]):
            raise CatvecError(
                f"{place(i)}: level {row.index(()) + 1} of the category is blank, but "
                f"{filled[-1][0]!r} stands below it. Fill it in, or move the lower levels up."
            )
        if sum(len(level) > 1 for level in filled) > 1:
            raise CatvecError(
                f"{place(i)}: more than one level has several categories, so their paths are "
                "unclear. Write the whole paths in one column."
            )
        whole = (joint.join(map(str, path)) for path in product(*filled))
        found[row] = tuple(whole) if filled[1:] else row[0]
    return list(map(found.__getitem__, rows))


def weights(cells: list[Any], place: Place) -> list[float]:
    """Numbers that are 0, or within the limits."""
    try:
        numbers = list(map(float, cells))
    except TypeError, ValueError, OverflowError:
        numbers = [_weight(cell, place, i) for i, cell in enumerate(cells)]
    least, most = limits.MIN_WEIGHT, limits.MAX_WEIGHT
    for i, number in enumerate(numbers):
        # As a float, 1e-400 is 0, so a zero is checked against the cell's own digits.
        if not (least <= number <= most or (number == 0 and not _NOT_ZERO.search(str(cells[i])))):
            raise CatvecError(
                f"{place(i)}: the weight {str(cells[i])[:80]!r} is not 0 or a number from "
                f"{least:g} to {most:g}. Give every row a weight such as 1 or 0.5."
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
