"""Writing Excel workbooks."""

import datetime
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import xlsxwriter

from catvec_jax.data.limits import MAX_COLUMNS
from catvec_jax.data.writers.spool import Spool
from catvec_jax.data.writers.values import as_texts, simple
from catvec_jax.errors import CatvecError

MAX_ROWS = 1_048_575
MAX_CELL = 32_767
_EXACT = 10**15
_REMEDY = "Write .csv or .parquet instead."


def write_workbook(spool: Spool, path: Path) -> None:
    """One sheet. Strings are stored as text, so they keep their zeros and never run."""
    if spool.rows > MAX_ROWS or len(spool.names) > MAX_COLUMNS:
        raise CatvecError(
            f"An Excel sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns, and there are "
            f"{spool.rows:,} of {len(spool.names):,}. {_REMEDY}"
        )
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(path, options) as book:
                _fill(book, spool)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _fill(book: Any, spool: Spool) -> None:
    sheet = book.add_worksheet()
    day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, max(len(spool.names) - 1, 0), 20)
    for x, name in enumerate(as_texts(spool.names)):
        _write_text(sheet, 0, x, name)
    y = 0
    for table in spool:
        texts = [as_texts(cells) for cells in table.columns.values()]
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
                    _write_text(sheet, y, x, text)


def _is_date(cell: Any) -> bool:
    """Whether `cell` is a date that Excel has: after 1900, and with no time zone."""
    return isinstance(cell, datetime.date) and cell.year > 1900 and not getattr(cell, "tzinfo", 0)


def _number(cell: Any) -> float | None:
    """`cell` as a number or a truth value, if Excel holds it without losing digits."""
    if isinstance(cell, Decimal) and len(cell.as_tuple().digits) <= 15:
        cell = float(cell)
    cell = simple(cell)
    exact = isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < _EXACT)
    return cell if exact else None


def _write_text(sheet: Any, y: int, x: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass it on as XML
        sheet.write_rich_string(y, x, text[0], text[1], text[2:])
    else:
        sheet.write_string(y, x, text)
