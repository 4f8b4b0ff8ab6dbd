"""Reading and writing rows that name their own columns: JSON Lines, JSON arrays and dicts."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits, lists
from catvec_jax.files.formats.grid import check_width
from catvec_jax.files.formats.streams import numbered_lines
from catvec_jax.files.formats.values import as_json
from catvec_jax.files.spool import Spool
from catvec_jax.files.table import Table

_DECODER = json.JSONDecoder(strict=False)  # a tab typed inside a string is a tab
_BETWEEN = re.compile(r"[\s,\ufeff]*")


def from_dicts(rows: list[Any], numbers: Sequence[int], source: str, unit: str) -> Iterator[Table]:
    """Tables of `rows`, with `None` where a row lacks a key."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        i = next(i for i, row in enumerate(rows) if not isinstance(row, Mapping))
        raise CatvecError(
            f"{source}, {unit} {numbers[i]} is a {type(rows[i]).__name__}, where an object such "
            'as {"text": "...", "category": "..."} is needed.'
        )
    keys = dict.fromkeys(chain.from_iterable(rows))
    check_width(len(keys), source)
    step = limits.block_rows(len(keys))
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        columns = {str(key): [row.get(key) for row in part] for key in keys}
        yield Table(columns, source, numbers[start : start + step], unit, keyed=True)


def read_json_lines(texts: Iterable[str], name: str) -> Iterator[Table]:
    """One object a line."""
    for lines, numbers in numbered_lines(texts, name):
        try:
            rows = json.loads(f"[{','.join(lines)}]")
        except ValueError, RecursionError:
            rows = []
        if len(rows) != len(lines):
            rows = [_line(line, name, n) for line, n in zip(lines, numbers, strict=True)]
        yield from _checked(rows, numbers, name)


def _line(line: str, name: str, number: int) -> Any:
    try:
        return _DECODER.decode(line.lstrip("\ufeff").rstrip().removesuffix(","))
    except (ValueError, RecursionError) as error:
        raise _broken(error, f"{name}, line {number}", line) from None


def read_json(texts: Iterable[str], name: str) -> Iterator[Table]:
    """An array of objects, or objects one after another, laid out in any way."""
    rows: list[Any] = []
    numbers: list[int] = []
    size = 0
    for row, line, length in _values(iter(texts), name):
        rows.append(row)
        numbers.append(line)
        size += length
        if len(rows) == limits.BLOCK_ROWS or size > limits.BLOCK_CHARACTERS:
            yield from _checked(rows, numbers, name)
            rows, numbers, size = [], [], 0
    yield from _checked(rows, numbers, name)


def _values(texts: Iterator[str], name: str) -> Iterator[tuple[Any, int, int]]:
    """Each item of the outermost array, the line it starts on, and its length."""
    text, at, line, counted = "", 0, 1, 0
    in_array = ended = False
    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line += text.count("\n", counted, at)
        counted = at
        if text.startswith("]" if in_array else "[", at):
            in_array, at = not in_array, at + 1
            continue
        if ended and at == len(text):
            if in_array:
                raise CatvecError(f"{name} is cut off at line {line}: its array is not closed.")
            return
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            cut = error.pos > len(text) - 20 or error.msg.startswith("Unterminated")
            if ended or not cut:
                where = line + text.count("\n", at, error.pos)
                near = text[max(at, error.pos - 40) : error.pos + 40]
                raise _broken(error, f"{name}, line {where}", near) from None
            if len(text) - at > limits.MAX_LINE:
                raise CatvecError(
                    f"{name}, line {line}: an item is longer than the limit of "
                    f"{limits.MAX_LINE:,} characters. Save the rows as JSON Lines."
                ) from None
            # Doubling what is held keeps a long item from being parsed once for every piece.
            pieces = [text[at:]]
            while not ended and sum(map(len, pieces)) <= 2 * len(pieces[0]):
                piece = next(texts, None)
                ended = piece is None
                pieces.append(piece or "")
            text, at, counted = "".join(pieces), 0, 0
        except (ValueError, RecursionError) as error:
            raise _broken(error, f"{name}, line {line}", text[at : at + 80]) from None
        else:
            yield value, line, end - at
            at = end


def unwrapped(tables: Iterable[Table], wanted: Sequence[str]) -> Iterator[Table]:
    """The rows inside `{"products": [...]}`, if the outer object lacks the first `wanted` key."""
    first = 1
    for table in tables:
        inner = [cells for cells in table.columns.values() if _holds_rows(cells[0])]
        if len(inner) != 1 or not wanted or table.find(wanted[0]):
            yield table
            continue
        rows = [row for cell in inner[0] for row in (cell if type(cell) is list else [cell])]
        yield from from_dicts(rows, range(first, first + len(rows)), table.source, "item")
        first += len(rows)


def _holds_rows(cell: Any) -> bool:
    return type(cell) is list and bool(cell) and type(cell[0]) is dict


def _broken(error: Exception, place: str, near: str) -> CatvecError:
    if isinstance(error, RecursionError):
        return nesting_error(place)
    cause = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
    return CatvecError(
        f"{place} is not valid JSON ({cause}): {near.strip()[:80]!r}. Mend or remove it."
    )


def nesting_error(place: str) -> CatvecError:
    """The error for JSON or XML that is nested too deeply."""
    return CatvecError(
        f"{place} is nested more than the limit of {limits.MAX_NESTING} deep. Flatten it."
    )


def _checked(rows: list[Any], numbers: Sequence[int], name: str) -> Iterator[Table]:
    for table in from_dicts(rows, numbers, name, "line"):
        for cells in table.columns.values():
            if _is_too_deep(cells):
                raise nesting_error(
                    table.place(next(i for i, c in enumerate(cells) if _is_too_deep([c])))
                )
        yield table


def _is_too_deep(level: list[Any]) -> bool:
    for _ in range(limits.MAX_NESTING):
        if {list, dict}.isdisjoint(map(type, level)):
            return False
        nested = (v.values() if type(v) is dict else v for v in level if type(v) in (list, dict))
        level = list(chain.from_iterable(nested))
    return True


def json_lines_pieces(spool: Spool) -> Iterator[str]:
    """One object a line."""
    return ("\n".join(objects) + "\n" for objects in _encoded(spool))


def json_pieces(spool: Spool) -> Iterator[str]:
    """An array, with one object a line."""
    yield "["
    for i, objects in enumerate(_encoded(spool)):
        yield (",\n" if i else "\n") + ",\n".join(objects)
    yield "\n]\n"


def _encoded(spool: Spool) -> Iterator[list[str]]:
    for table in spool:
        rows = zip(*map(lists.expand, table.columns.values()), strict=True)
        yield [as_json(dict(zip(spool.names, row, strict=True))) for row in rows]
