"""Writing a workbook that is ready for review, with XlsxWriter."""

import datetime
import io
import re
import tempfile
import unicodedata
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from traceback import clear_frames
from typing import Any

import xlsxwriter

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits, lists
from catvec_jax.files.formats import grid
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
_SHARE = re.compile(r"(new_)*(confidence(_\d+)?|suspicion)")
"""The names of our columns that are shown in per cent."""
WIDEST, MEASURED = 60, 1_000
"""A column is as wide as the longest of its first 1,000 cells, up to 60 characters."""
_LISTS = frozenset({list, tuple, lists.ListText})
_REMEDY = "Write .csv or .parquet instead."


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
    bold = book.add_format({"bold": True, "bottom": 1, "bg_color": "#E8ECF2"})
    percent = book.add_format({"num_format": "0.0%"})
    header, y = as_texts(spool.names), 0
    widths = [_width(name) + 3 for name in header]  # with room for the filter's button
    shares = [bool(_SHARE.fullmatch(name)) for name in header]
    for x, name in enumerate(header):
        sheet.write_string(0, x, name, bold)
    for table in spool:
        texts = grid.as_grid(_with_bullets(table))
        for x, column in enumerate(texts):
            widths[x] = max([widths[x], *map(_width, column[: max(MEASURED - y, 0)])])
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
                    sheet.write(y, x, number, percent if shares[x] and 0 <= number <= 1 else None)
                elif text:
                    sheet.write_string(y, x, text)
    for x, width in enumerate(widths):
        sheet.set_column(x, x, min(width + 2, WIDEST))
    sheet.freeze_panes(1, 0)
    if header:
        sheet.autofilter(0, 0, y, len(header) - 1)


def _with_bullets(table: Table) -> Table:
    columns = {
        name: cells if _LISTS.isdisjoint(map(type, cells)) else list(map(lists.bulleted, cells))
        for name, cells in table.columns.items()
    }
    return replace(table, columns=columns)


def _width(text: str) -> int:
    """In letters, of which a Chinese or Japanese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text[:WIDEST])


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
