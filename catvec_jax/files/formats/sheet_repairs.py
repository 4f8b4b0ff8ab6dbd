"""Editing out of a workbook what calamine, which reads it, cannot hold."""

import io
import re
import zipfile
from collections.abc import Callable
from typing import IO

from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats.streams import check_ratio

_EXTENT = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3}\d{1,7})"')
_FILLED_CELL = re.compile(rb'(<(?:\w+:)?c\b[^<>]*? r=")([A-Z]{1,3}\d{1,7})(?="[^<>]*+(?<!/)>)')
_DURATION = re.compile(rb'numFmtId="46"|(formatCode=")[^"]*?\[[hms]+\][^"]*"', re.IGNORECASE)
_WIDEST_GAP = 200
"""Runs of more empty rows or columns than this are closed."""


def load_repaired[Loaded](
    stream: IO[bytes], name: str, load: Callable[[IO[bytes]], Loaded]
) -> Loaded:
    """`load(stream)`. If it fails for a known cause, it is tried again on a copy without that."""
    edits = {
        "Cell limit": ("worksheets/", _close_gaps),
        "magnitude": ("styles.xml", _durations_as_numbers),
        "TimeDelta": ("styles.xml", _durations_as_numbers),
    }
    if _is_sparse(stream, name):
        stream = _edited(stream, "worksheets/", _close_gaps)
    while True:
        stream.seek(0)
        try:
            return load(stream)
        except BaseException as error:  # a panic in Rust is no `Exception`
            cause = next((cause for cause in edits if cause in str(error)), None)
            if cause is None:
                raise
            stream = _edited(stream, *edits.pop(cause))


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
