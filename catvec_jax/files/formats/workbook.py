"""Reading Excel workbooks with calamine, and writing them with XlsxWriter."""

import datetime
import io
import re
import tempfile
import zipfile
from collections import deque
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from traceback import clear_frames
from typing import IO, Any

import python_calamine as calamine
import xlsxwriter

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats import grid
from catvec_jax.files.formats.sheet_repairs import load_repaired
from catvec_jax.files.formats.values import as_texts, to_json_types
from catvec_jax.files.spool import Spool
from catvec_jax.files.table import Table
from catvec_jax.files.temporary import discard, naming_full_folder

MAX_ROWS = 1_048_575
MAX_CELL = 32_767
_UNSAFE = re.compile(
    r"_(?=x[0-9a-fA-F]{4}[_\x00-\x1f\ufffe\uffff])|[\x00-\x08\x0b-\x1f\ufffe\uffff]|^<(?=r>)"
)
_EXACT = 10**15
"""Excel keeps 15 digits of a number."""
_REMEDY = "Write .csv or .parquet instead."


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


class _Sheet(xlsxwriter.worksheet.Worksheet):
    """XlsxWriter's own escaping misses escapes that overlap, and may pass `<r>` on as XML."""

    @staticmethod
    def _escape_control_characters(value: object) -> str:
        return _UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))


def write_workbook(spool: Spool, path: Path) -> None:
    """One sheet. Strings are stored as text, so they keep their zeros and never run."""
    if spool.rows > MAX_ROWS or len(spool.names) > limits.MAX_COLUMNS:
        raise CatvecError(
            f"An Excel sheet holds {MAX_ROWS:,} rows of {limits.MAX_COLUMNS:,} columns, and "
            f"there are {spool.rows:,} of {len(spool.names):,}. {_REMEDY}"
        )
    # The archive is made in memory, since on a full disk XlsxWriter leaves a file it cannot close.
    archive = io.BytesIO()
    with naming_full_folder(), tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(archive, options)
        sheet = book.add_worksheet(worksheet_class=_Sheet)
        try:
            _fill(book, sheet, spool)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            clear_frames(error.args[0].__traceback__)  # closes its ZipFile while that still works
            raise error.args[0] from None
        finally:
            discard(sheet.row_data_fh)
            discard(sheet.fh)
    path.write_bytes(archive.getbuffer())


def _fill(book: Any, sheet: Any, spool: Spool) -> None:
    day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, max(len(spool.names) - 1, 0), 20)
    for x, name in enumerate(as_texts(spool.names)):
        sheet.write_string(0, x, name)
    y = 0
    for table in spool:
        texts = grid.as_grid(table)
        for i, row in enumerate(zip(*table.columns.values(), strict=True)):
            y += 1
            for x, cell in enumerate(row):
                text = texts[x][i]
                if len(text) > MAX_CELL // 2 and len(text.encode("utf-16-le")) // 2 > MAX_CELL:
                    raise CatvecError(
                        f"{table.place(i)}: {spool.names[x]!r} is longer than the {MAX_CELL:,} "
                        f"characters that an Excel cell holds. {_REMEDY}"
                    )
                if _is_date(cell):
                    timed = isinstance(cell, datetime.datetime)
                    sheet.write_datetime(y, x, cell, moment if timed else day)
                elif type(cell) is not str and (number := _number(cell)) is not None:
                    sheet.write(y, x, number)
                elif text:
                    sheet.write_string(y, x, text)


def _is_date(cell: Any) -> bool:
    """Whether `cell` is a date that Excel has: after 1900, and with no time zone."""
    return isinstance(cell, datetime.date) and cell.year > 1900 and not getattr(cell, "tzinfo", 0)


def _number(cell: Any) -> float | None:
    """`cell` as a number or a truth value, if Excel holds it without losing digits."""
    if isinstance(cell, Decimal) and len(cell.as_tuple().digits) <= 15:
        cell = float(cell)
    cell = to_json_types(cell)
    exact = isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < _EXACT)
    return cell if exact else None
