"""Rows of cells under a header, as in CSV files and spreadsheets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, zip_longest
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits, lists
from catvec_jax.files.formats.values import as_texts
from catvec_jax.files.table import Table, fold, free_names

HEADER_ROWS = 100
"""How far down a header is looked for."""


def _is_filled(cell: Any) -> bool:
    """Whether a cell holds more than space."""
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[int, int]:
    """How many of the `wanted` names the header has, and its index among `rows`.

    The header is the first row with the most of them or, when no row has any, the first that is
    more than half as full as most rows. What stands above it is a title.
    """
    keys = set(map(fold, wanted))
    hits = [len(keys & {fold(c) for c in row if len(str(c)) < 500}) for row in rows if keys]
    if any(hits):
        return max(hits), hits.index(max(hits))
    filled = [sum(map(_is_filled, row)) for row in rows]
    counts = Counter(filter(None, filled))
    usual = max(counts, key=lambda n: (counts[n], n), default=0)
    return 0, next((i for i, n in enumerate(filled) if 2 * n > usual), 0)


def check_width(width: int, place: str) -> None:
    """Refuse more columns than a spreadsheet holds."""
    if width > limits.MAX_COLUMNS:
        raise CatvecError(
            f"{place} has {width:,} columns, and the limit is {limits.MAX_COLUMNS:,}. "
            "Keep only the columns that you need."
        )


def column_names(header: Sequence[Any]) -> list[str]:
    """The header's spellings, with a name for each column that has none or repeats one."""
    names = [str(c) if _is_filled(c) else f"column_{i + 1}" for i, c in enumerate(header)]
    first = {name: i for i, name in reversed(list(enumerate(names)))}
    repeats = [i for i, name in enumerate(names) if first[name] != i]
    for i, name in zip(repeats, free_names((names[i] for i in repeats), first), strict=True):
        names[i] = name
    return names


def no_rows(header: Sequence[Any], source: str) -> Table:
    """A table of the header alone, which says what the columns are even if no row follows."""
    check_width(len(header), source)
    named = zip(column_names(header), header, strict=True)
    return Table({name: [] for name, title in named if _is_filled(title)}, source)


def _is_like_header(row: Sequence[Any], header: Sequence[Any]) -> bool:
    """Whether `row` equals the header, apart from apostrophes and byte-order marks in front."""
    first, title = (str(cells[0]).lstrip("'\ufeff") for cells in (row, header))
    return len(header) > 1 and first in (title, f'"{title}"') and list(row[1:]) == list(header[1:])


def _without_headers(
    header: Sequence[Any], rows: list[list[Any]], numbers: Sequence[int]
) -> tuple[list[list[Any]], Sequence[int]]:
    """Drop the header where it comes again, as where files were joined.

    The writers put an apostrophe before a real row that is like the header.
    """
    keep = [True] * len(rows)
    for i, row in enumerate(rows):
        if row[1:2] == header[1:2] and _is_like_header(row, header):
            keep[i] = row[0] != header[0] and str(row[0]).startswith("'")
            rows[i] = [str(row[0])[1:], *row[1:]]
    return list(compress(rows, keep)), list(compress(numbers, keep))


def from_rows(
    header: Sequence[Any],
    rows: list[list[Any]],
    numbers: Sequence[int],
    source: str,
    unit: str,
) -> Iterator[Table]:
    """Tables of the rows that hold data. Short rows are padded, and long ones kept whole."""
    # The first cells show cheaply whether a block can have a blank row or a repeated header.
    firsts = {row[0] if row else "" for row in rows}
    if not all(map(_is_filled, firsts)):
        keep = [any(map(_is_filled, row)) for row in rows]
        rows, numbers = list(compress(rows, keep)), list(compress(numbers, keep))
    if len(header) > 1 and str(header[0]).lstrip("'\ufeff") in "\n".join(map(str, firsts)):
        rows, numbers = _without_headers(header, rows, numbers)
    if not rows:
        return
    widths = list(map(len, rows))
    width = max(*widths, len(header))
    if width > len(header):
        check_width(width, f"{source}, {unit} {numbers[widths.index(width)]}")
    header = [*header, *[""] * (width - len(header))]
    names, step = column_names(header), limits.block_rows(width)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        cells = list(map(list, zip_longest(*part, fillvalue="")))
        cells += [[""] * len(part) for _ in range(width - len(cells))]
        columns = {
            name: lists.mark(column)
            for name, title, column in zip(names, header, cells, strict=True)
            if _is_filled(title) or any(map(_is_filled, column))
        }
        yield Table(columns, source, numbers[start : start + step], unit)


def as_grid(table: Table) -> list[list[str]]:
    """The columns as strings, with an apostrophe before what would read as a list or the header."""
    columns = [
        as_texts(cells if name in table.unread else lists.guard(cells))
        for name, cells in table.columns.items()
    ]
    header = as_texts(list(table.columns))
    if len(header) > 1 and header[1] in columns[1]:
        for i, row in enumerate(zip(*columns, strict=True)):
            if _is_like_header(row, header):
                columns[0][i] = "'" + row[0]
    return columns
