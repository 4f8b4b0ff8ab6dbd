"""Excel workbooks."""

import logging
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

import python_calamine as calamine

from catvec_jax.data import limits
from catvec_jax.data.formats import grid
from catvec_jax.data.formats.streams import check_ratio
from catvec_jax.data.table import Table
from catvec_jax.errors import CatvecError

log = logging.getLogger(__name__)


def read_workbook(stream: IO[bytes], name: str, wanted: Sequence[str]) -> Iterator[Table]:
    """The first visible sheet that has the most of the `wanted` columns."""
    try:
        _check_size(stream, name)
        with calamine.CalamineWorkbook.from_filelike(stream) as book:
            chosen = _choose_sheet(book, name, wanted)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise CatvecError(
            f"{name} cannot be read as a workbook ({error}). "
            "Save it again without a password, or as CSV."
        ) from error
    if chosen is None:
        return
    sheet, at = chosen
    rows = _rows(sheet, at)
    header, first = next(rows), at + 2
    yield grid.no_rows(header, name)
    while block := list(islice(rows, limits.block_rows(len(header)))):
        yield from grid.from_rows(header, block, range(first, first + len(block)), name, "row")
        first += len(block)


def _check_size(stream: IO[bytes], name: str) -> None:
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            parts = archive.infolist()
        unpacked = sum(part.file_size for part in parts)
        check_ratio(name, sum(part.compress_size for part in parts), unpacked)
        if unpacked > limits.MAX_WORKBOOK_BYTES:
            raise CatvecError(
                f"{name} unpacks to {unpacked:,} bytes, and the limit for a workbook is "
                f"{limits.MAX_WORKBOOK_BYTES:,}. Save it as CSV."
            )
    stream.seek(0)


def _choose_sheet(book: Any, name: str, wanted: Sequence[str]) -> tuple[Any, int] | None:
    """The sheet and the index of its header, or `None` if every sheet is empty."""
    chosen, most = None, -1
    rivals: list[str] = []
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
            chosen, most, rivals = (sheet, top + at), hits, []
        elif hits == most:
            rivals.append(about.name)
    if chosen and rivals:
        log.warning(
            "%s: only the sheet %r is read, not %s. Save each as a file of its own to read all.",
            *(name, chosen[0].name, ", ".join(map(repr, rivals))),
        )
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
