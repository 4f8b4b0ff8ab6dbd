"""Writing tables, in the format that a file's name asks for."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files.atomic import atomic
from catvec_jax.files.formats.delimited import delimited_pieces
from catvec_jax.files.formats.json_rows import json_lines_pieces, json_pieces
from catvec_jax.files.spool import Spool
from catvec_jax.files.table import Table
from catvec_jax.files.temporary import scratch_file

TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")
FORMATS = (*TEXT_FORMATS, "parquet", "xlsx")
_IN_MEMORY = 32 * 2**20
"""Bytes of rows that wait in memory to be written. More go to a temporary file."""


def write_tables(tables: Iterable[Table], path: Path | None, format: str | None = None) -> int:
    """Write every row, whole or not at all, and return how many there were.

    Args:
        tables: Consumed once. They need not all have the same columns.
        path: `None` or `-` is standard output.
        format: One of `FORMATS`. By default the name's ending, or CSV on standard output.
    """
    path = None if path is None or str(path) == "-" else Path(path)
    format = _format_of(path, format)
    with ExitStack() as stack:
        temporary = stack.enter_context(atomic(path)) if path else None
        folder = str(temporary.parent) if temporary else None
        scratch = stack.enter_context(scratch_file(folder, _IN_MEMORY))
        spool = Spool(tables, scratch, folder)
        if temporary is None:
            _print(_pieces(spool, format, "\n", sys.stdout.isatty()))
        elif format == "parquet":
            from catvec_jax.files.formats.parquet import write_parquet

            write_parquet(spool, temporary)
        elif format == "xlsx":
            from catvec_jax.files.formats.workbook import write_workbook

            write_workbook(spool, temporary)
        else:
            _save(spool, format, temporary)
    return spool.rows


def check_output(path: Path | None, inputs: Sequence[Path], format: str | None = None) -> None:
    """Refuse, before any work is done, a table that could not be written or would harm an input."""
    if path is not None and str(path) != "-":
        check_destination(Path(path), inputs)
        _format_of(Path(path), format)


def check_destination(path: Path, inputs: Sequence[Path]) -> None:
    """The checks of `check_output` that hold for any kind of file."""
    if any(_is_same(path, Path(source)) for source in inputs):
        raise CatvecError(f"{path} is also an input. Choose another name for the output.")
    folder = Path(os.path.realpath(path)).parent
    if os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises for a name that is too long
        raise CatvecError(f"{path} is a folder. Name a file in it.")
    if not os.path.isdir(folder):  # noqa: PTH112
        raise CatvecError(f"Cannot write {path}: there is no folder {folder}. Make it first.")
    if not os.access(folder, os.W_OK):
        raise CatvecError(f"Cannot write {path}: {folder} is read-only. Choose another place.")


def _is_same(path: Path, source: Path) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(status, path.stat())
    except (OSError, ValueError):
        return False


def _format_of(path: Path | None, format: str | None) -> str:
    if format is None and path is not None:
        endings = [f".{name}" for name in FORMATS] + [f".{name}.gz" for name in TEXT_FORMATS]
        name = path.name.lower().replace(".ndjson", ".jsonl")
        ending = next((ending for ending in endings if name.endswith(ending)), None)
        if ending is None:
            raise CatvecError(
                f"The name {path} does not say what to write. End it in {', '.join(endings)}."
            )
        return ending.split(".")[1]
    known = FORMATS if path else TEXT_FORMATS
    if format is not None and format not in known:
        raise not_one_of("output format" if path else "format for standard output", format, known)
    return format or "csv"


def _pieces(spool: Spool, format: str, line_end: str, terminal: bool) -> Iterator[str]:
    if format in ("csv", "tsv"):
        return delimited_pieces(spool, "," if format == "csv" else "\t", line_end, terminal)
    return json_lines_pieces(spool) if format == "jsonl" else json_pieces(spool)


def _save(spool: Spool, format: str, path: Path) -> None:
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))
        if format in ("csv", "tsv"):
            file.write("\ufeff".encode())  # or Excel takes UTF-8 for the local code page
        for piece in _pieces(spool, format, "\r\n", terminal=False):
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
