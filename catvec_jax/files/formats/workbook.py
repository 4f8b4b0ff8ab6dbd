"""Excel workbooks."""

import io
import re
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import IO, Any

import python_calamine as calamine
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats import grid
from catvec_jax.files.formats.streams import check_ratio
from catvec_jax.files.table import Table

_EXTENT = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3}\d{1,7})"')
_FILLED_CELL = re.compile(rb'(<(?:\w+:)?c\b[^<>]*? r=")([A-Z]{1,3}\d{1,7})(?="[^<>]*+(?<!/)>)')
_DURATION = re.compile(rb'numFmtId="46"|(formatCode=")[^"]*?\[[hms]+\][^"]*"', re.IGNORECASE)
_WIDEST_GAP = 200


def read_workbook(stream: IO[bytes], name: str, wanted: Sequence[str]) -> Iterator[Table]:
    """Every visible sheet that has the most of the `wanted` columns, in order."""
    try:
        if _is_sparse(stream, name):
            stream = _edited(stream, "worksheets/", _close_gaps)
        sheets = _load(stream, wanted)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        large = "Cell limit" in str(error)
        remedy = "Delete the cells far from the rest" if large else "Remove any password"
        raise CatvecError(
            f"{name} cannot be read as a workbook ({error}). {remedy}, or save it as CSV."
        ) from error
    for sheet, at in sheets:
        source = name if len(sheets) == 1 else f"{name}, sheet {sheet.name!r}"
        rows = _rows(sheet, at)
        header, first = next(rows), at + 2
        yield grid.no_rows(header, source)
        while block := list(islice(rows, limits.block_rows(len(header)))):
            yield from grid.from_rows(
                header, block, range(first, first + len(block)), source, "row"
            )
            first += len(block)


def _is_sparse(stream: IO[bytes], name: str) -> bool:
    """Whether a sheet may span far more cells than it fills. Refuses a file that is too large."""
    if not zipfile.is_zipfile(stream):
        return False
    with zipfile.ZipFile(stream) as archive:
        parts = archive.infolist()
        unpacked = sum(part.file_size for part in parts)
        check_ratio(name, sum(part.compress_size for part in parts), unpacked)
        if unpacked > limits.MAX_WORKBOOK_BYTES:
            raise CatvecError(
                f"{name} unpacks to {unpacked:,} bytes, and the limit for a workbook is "
                f"{limits.MAX_WORKBOOK_BYTES:,}. Save it as CSV."
            )
        for part in parts:
            if "worksheets/" in part.filename:
                with archive.open(part) as file:
                    extent = _EXTENT.search(file.read(4096))
                y, x = xl_cell_to_rowcol(extent[1].decode()) if extent else (0, 0)
                if (y + 1) * (x + 1) > max(part.file_size, limits.BLOCK_CELLS):
                    return True
    return False


def _load(stream: IO[bytes], wanted: Sequence[str]) -> list[tuple[Any, int]]:
    """The chosen sheets. What calamine cannot hold is edited out of a copy, once for each cause."""
    edits = {
        "Cell limit": ("worksheets/", _close_gaps),
        "magnitude": ("styles.xml", _durations_as_numbers),
        "TimeDelta": ("styles.xml", _durations_as_numbers),
    }
    while True:
        stream.seek(0)
        try:
            with calamine.CalamineWorkbook.from_filelike(stream) as book:
                return _choose_sheets(book, wanted)
        except BaseException as error:  # a panic in Rust is no `Exception`
            cause = next((cause for cause in edits if cause in str(error)), None)
            if cause is None:
                raise
            stream = _edited(stream, *edits.pop(cause))


def _edited(stream: IO[bytes], where: str, edit: Callable[[bytes], bytes]) -> IO[bytes]:
    """A copy of a workbook, with `edit` applied to the parts that have `where` in their name."""
    copy = io.BytesIO()
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile(copy, "w") as new:
        for part in dict.fromkeys(old.namelist()):
            new.writestr(part, edit(old.read(part)) if where in part else old.read(part))
    return copy


def _close_gaps(sheet: bytes) -> bytes:
    """Move far cells near to the rest, since calamine holds the whole rectangle round them."""
    places = {cell: xl_cell_to_rowcol(cell.decode()) for _, cell in _FILLED_CELL.findall(sheet)}
    moved: list[dict[int, int]] = [{}, {}]
    for axis, new in enumerate(moved):
        last = at = 0
        for index in sorted({place[axis] for place in places.values()}):
            new[index] = at = at + (index - last if index - last <= _WIDEST_GAP else 1)
            last = index

    def move(match: re.Match[bytes]) -> bytes:
        y, x = places[match[2]]
        return match[1] + xl_rowcol_to_cell(moved[0][y], moved[1][x]).encode()

    return _FILLED_CELL.sub(move, sheet)


def _durations_as_numbers(styles: bytes) -> bytes:
    """Drop formats such as `[h]:mm`, under which a huge number overflows a `timedelta`."""
    return _DURATION.sub(lambda m: m[1] + b'0"' if m[1] else b'numFmtId="0"', styles)


def _choose_sheets(book: Any, wanted: Sequence[str]) -> list[tuple[Any, int]]:
    """Each sheet and the index of its header. If none has a `wanted` column, the first."""
    chosen: list[tuple[Any, int]] = []
    most = -1
    for about in book.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        if about.visible != calamine.SheetVisibleEnum.Visible:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
        if sheet.start is None:
            continue
        top = sheet.start[0]
        head = list(islice(sheet.iter_rows(), top, top + grid.HEADER_ROWS))
        hits, at = grid.find_header(head, wanted)
        if hits > most:
            chosen, most = [(sheet, top + at)], hits
        elif hits == most > 0:
            chosen.append((sheet, top + at))
    for sheet, _ in chosen:
        deque(sheet.iter_rows(), 0)  # a cell that overflows must do so before any row is given
    return chosen


def _rows(sheet: Any, header: int) -> Iterator[list[Any]]:
    """The rows from the header on. A cell merged down several rows counts for each of them."""
    spans: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if header < top < bottom and sheet.start[1] <= left <= sheet.end[1]:
            spans.setdefault(top, []).append((left - sheet.start[1], bottom))
    merged: dict[int, tuple[Any, int]] = {}
    for y, cells in enumerate(islice(sheet.iter_rows(), header, None), header):
        row = [int(c) if type(c) is float and c.is_integer() else c for c in cells]
        if spans:
            merged |= {x: (row[x], bottom) for x, bottom in spans.get(y, ())}
            for x, (value, bottom) in merged.items():
                row[x] = value if y <= bottom else row[x]
        yield row
