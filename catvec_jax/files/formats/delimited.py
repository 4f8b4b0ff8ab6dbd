"""Reading and writing CSV, TSV and other files with a separator between cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats import formulas, grid
from catvec_jax.files.formats.misreads import Misreads
from catvec_jax.files.formats.streams import split_lines
from catvec_jax.files.formats.values import as_texts
from catvec_jax.files.printable import printable
from catvec_jax.files.spool import Spool
from catvec_jax.files.table import Table

SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\udfff"
"""A character that no text has. It reads a file of one column, whose commas are text."""


@dataclass(frozen=True)
class _Dialect:
    separator: str
    padded: bool
    """Whether a space follows each separator."""
    header: list[str]
    header_end: int
    """The number of the header's last line."""


class _Lines:
    """Feeds lines to a reader, and keeps those of the rows not yet handed on."""

    def __init__(self, batches: Iterable[list[str]], skipped: int) -> None:
        self.batches = batches
        self.kept: list[str] = []
        self.first = skipped + 1

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._keep, self.batches))

    def _keep(self, batch: list[str]) -> list[str]:
        self.kept += batch
        return batch

    def release(self, count: int) -> list[str]:
        released, self.kept = self.kept[:count], self.kept[count:]
        self.first += count
        return released


def read_delimited(texts: Iterable[str], name: str, wanted: Sequence[str]) -> Iterator[Table]:
    """The rows under the header, whatever the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CHARACTERS))
    batches = split_lines(texts, name)
    head: list[str] = []
    for batch in batches:
        head += batch
        if len(head) >= grid.HEADER_ROWS or sum(map(len, head)) > limits.BLOCK_CHARACTERS:
            break
    dialect = _find_dialect(head, wanted)
    yield grid.no_rows(dialect.header, name)
    lines = _Lines(chain([head[dialect.header_end :]], batches), dialect.header_end)
    misreads = Misreads(name, dialect.header, dialect.separator, dialect.padded, wanted)
    for rows, starts, raw in _parse(lines, dialect, name):
        misreads.check(rows, starts, raw)
        if formulas.may_be_guarded("".join(raw)):
            rows = list(map(formulas.unguard, rows))
        yield from grid.from_rows(dialect.header, rows, starts, name, "line")


def _find_dialect(head: list[str], wanted: Sequence[str]) -> _Dialect:
    """Try each separator, and keep the one that finds the wanted names and even rows."""
    best = None
    for separator in SEPARATORS:
        rows, ends = [], []
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # reported with its line when the rows are read
            for row in islice(reader, grid.HEADER_ROWS):
                rows.append(row[: limits.MAX_COLUMNS + 1])
                ends.append(reader.line_num)
        rows, ends = rows or [[]], ends or [0]
        hits, at = grid.find_header(rows, wanted)
        width = len(rows[at])
        even = sum(len(row) == width for row in rows[at:]) if width > 1 else 0
        score = (hits, -at if hits else 0, even, width)
        if best is None or score > best[0]:
            best = score, separator, rows[at], ends[at]
    assert best is not None
    _, separator, header, end = best
    if len(header) <= 1:
        return _Dialect(_NO_SEPARATOR, False, formulas.unguard(header), end)
    padded = re.sub('"[^"]*"', "", head[end - 1]).count(separator + " ") >= len(header) - 1
    return _Dialect(separator, padded, formulas.unguard(header), end)


def _parse(
    lines: _Lines, dialect: _Dialect, name: str
) -> Iterator[tuple[list[list[str]], list[int], list[str]]]:
    """Blocks of rows, the line each starts on, and the block's lines."""
    reader = csv.reader(
        lines, delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=True
    )
    offset = start = lines.first
    rows, starts, stop = [], [], 0
    while True:
        try:
            rows.append(next(reader))
        except StopIteration:
            break
        except csv.Error as error:
            broken = lines.kept[start - lines.first : offset + reader.line_num - lines.first]
            rows.append(_mend(broken, dialect, error, f"{name}, line {start}"))
        starts.append(start)
        start = offset + reader.line_num
        stop = stop or starts[0] + min(len(lines.kept), limits.BLOCK_ROWS)
        if start >= stop:
            yield rows, starts, lines.release(start - starts[0])
            rows, starts, stop = [], [], 0
    if rows:
        yield rows, starts, lines.kept


def _mend(broken: list[str], dialect: _Dialect, error: csv.Error, place: str) -> list[str]:
    """Read a line whose quotes are part of the text, as in `"Best" pan`, or say what is wrong."""
    if "limit" in str(error):
        raise CatvecError(
            f"{place}: a cell is longer than the limit of {limits.MAX_CHARACTERS:,} characters. "
            "Close the quote if one is open, or shorten the cell."
        ) from error
    if len(broken) == 1 and "expected after" in str(error):
        cells = broken[0].rstrip("\r\n").split(dialect.separator)
        if len(cells) == len(dialect.header):
            return list(map(_unquote, cells))
    raise CatvecError(
        f"{place}: a quote opens in {broken[0].strip()[:80]!r} and is not closed at the end of "
        'a cell. Close it, and write a quote inside a quoted cell twice ("24"" screen").'
    ) from error


def _unquote(cell: str) -> str:
    bare = cell.strip()
    return bare[1:-1].replace('""', '"') if len(bare) > 1 and bare[0] == bare[-1] == '"' else cell


def delimited_pieces(spool: Spool, separator: str, line_end: str, terminal: bool) -> Iterator[str]:
    """The header and the rows. On a `terminal`, control characters are shown, not sent."""
    header = [as_texts([name]) for name in spool.names]
    for block in chain([header], map(grid.as_grid, spool)):
        columns = list(map(formulas.guard, block))
        if terminal:
            columns = [[printable(cell, keep="\n") for cell in cells] for cells in columns]
        text = io.StringIO()
        plain, quoted = (
            csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        )
        rows = zip(*columns, strict=True)
        if any(map(_has_line_break, columns)):
            # With every cell quoted, a row of several lines is never taken for stray quotes.
            for row in rows:
                (quoted if _has_line_break(row) else plain).writerow(row)
        else:
            plain.writerows(rows)
        yield text.getvalue()


def _has_line_break(cells: Sequence[str]) -> bool:
    joined = "".join(cells)
    return "\n" in joined or "\r" in joined
