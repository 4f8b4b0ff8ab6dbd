"""Writing tables, in the format that a file's name asks for."""

import gzip
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import atomic, check_destination
from catvec_jax.files.formats.delimited import delimited_pieces
from catvec_jax.files.formats.json_rows import json_lines_pieces, json_pieces
from catvec_jax.files.spool import Spool
from catvec_jax.files.table import Table
from catvec_jax.files.temporary import scratch_file

TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")
FORMATS = (*TEXT_FORMATS, "parquet", "xlsx")
_IN_MEMORY = 32 * 2**20
"""Bytes of rows that wait in memory to be written. More go to a temporary file."""


def write_tables(tables: Iterable[Table], path: Path | None) -> int:
    """Write every row, whole or not at all, and return how many there were.

    Args:
        tables: Consumed once. They need not all have the same columns.
        path: Its ending names one of `FORMATS`. `None` or `-` is CSV on standard output.
    """
    path = None if path is None or str(path) == "-" else Path(path)
    format = _format_of(path) if path else "csv"
    with ExitStack() as stack:
        temporary = stack.enter_context(atomic(path)) if path else None
        folder = str(temporary.parent) if temporary else None
        scratch = stack.enter_context(scratch_file(folder, _IN_MEMORY))
        spool = Spool(tables, scratch, folder)
        if temporary is None:
            _print(delimited_pieces(spool, ",", "\n", sys.stdout.isatty()))
        elif format == "parquet":
            from catvec_jax.files.formats.parquet import write_parquet

            write_parquet(spool, temporary)
        elif format == "xlsx":
            from catvec_jax.files.formats.sheet_writing import write_workbook

            write_workbook(spool, temporary)
        else:
            _save(spool, format, temporary)
    return spool.rows


def check_output(path: Path | None, inputs: Sequence[Path]) -> None:
    """`check_destination` for a table, whose name must also say which format to write."""
    if path is not None and str(path) != "-":
        check_destination(Path(path), inputs)
        _format_of(Path(path))


def _format_of(path: Path) -> str:
    endings = [f".{name}" for name in FORMATS] + [f".{name}.gz" for name in TEXT_FORMATS]
    for ending in endings:
        if path.name.lower().replace(".ndjson", ".jsonl").endswith(ending):
            return ending.split(".")[1]
    raise CatvecError(
        f"The name {path} does not say what to write. End it in {', '.join(endings)}."
    )


def _save(spool: Spool, format: str, path: Path) -> None:
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))
        if format in ("csv", "tsv"):
            file.write("\ufeff".encode())  # or Excel takes UTF-8 for the local code page
            pieces = delimited_pieces(spool, "," if format == "csv" else "\t", "\r\n", False)
        else:
            pieces = json_lines_pieces(spool) if format == "jsonl" else json_pieces(spool)
        for piece in pieces:
            file.write(piece.encode())


def _print(pieces: Iterable[str]) -> None:
    """Write UTF-8, whatever the locale."""
    sys.stdout.flush()
    raw = getattr(sys.stdout, "buffer", None)
    for piece in pieces:
        if raw is None:
            sys.stdout.write(piece)
        else:
            raw.write(piece.encode())
    sys.stdout.flush()
