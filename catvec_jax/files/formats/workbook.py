"""Reading Excel workbooks with calamine."""

import zipfile
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

import python_calamine as calamine

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats import grid
from catvec_jax.files.formats.sheet_repairs import load_repaired
from catvec_jax.files.table import Table


def read_workbook(stream: IO[bytes], name: str, wanted: Sequence[str]) -> Iterator[Table]:
    """Every visible sheet that has the most of the `wanted` columns, in order."""

    def load(file: IO[bytes]) -> list[tuple[Any, int]]:
        with calamine.CalamineWorkbook.from_filelike(file) as book:
            return _choose_sheets(book, wanted)

    try:
        sheets = load_repaired(stream, name, load)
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
        deque(sheet.iter_rows(), 0)  # read every cell now, while a failure can still be repaired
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
