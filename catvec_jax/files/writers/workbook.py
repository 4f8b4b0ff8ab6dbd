"""Writing Excel workbooks."""

import datetime
import io
import re
import tempfile
from decimal import Decimal
from pathlib import Path
from traceback import clear_frames
from typing import Any

import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from catvec_jax.errors import CatvecError
from catvec_jax.files.limits import MAX_COLUMNS
from catvec_jax.files.temporary import discard, naming_full_folder
from catvec_jax.files.writers.spool import Spool
from catvec_jax.files.writers.values import as_grid, as_texts, simple

MAX_ROWS = 1_048_575
MAX_CELL = 32_767
_UNSAFE = re.compile(
    r"_(?=x[0-9a-fA-F]{4}[_\x00-\x1f\ufffe\uffff])|[\x00-\x08\x0b-\x1f\ufffe\uffff]|^<(?=r>)"
)
_EXACT = 10**15
_REMEDY = "Write .csv or .parquet instead."


class _Sheet(Worksheet):
    """Mends XlsxWriter's escapes: it misses ones that overlap, and may pass `<r>` on as XML."""

    @staticmethod
    def _escape_control_characters(value: object) -> str:
        return _UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))


def write_workbook(spool: Spool, path: Path) -> None:
    """One sheet. Strings are stored as text, so they keep their zeros and never run."""
    if spool.rows > MAX_ROWS or len(spool.names) > MAX_COLUMNS:
        raise CatvecError(
            f"An Excel sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns, and there are "
            f"{spool.rows:,} of {len(spool.names):,}. {_REMEDY}"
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
        texts = as_grid(table)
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
    cell = simple(cell)
    exact = isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < _EXACT)
    return cell if exact else None
