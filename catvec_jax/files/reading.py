"""Reading any table that people bring, as blocks of rows.

A format that needs a library of its own is imported when a file of that format is met.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files import limits
from catvec_jax.files.formats import streams
from catvec_jax.files.formats.delimited import read_delimited
from catvec_jax.files.formats.frames import is_frame, read_frame
from catvec_jax.files.formats.json_rows import from_dicts, read_json, read_json_lines, unwrapped
from catvec_jax.files.formats.labelled import LABEL, read_category2vec, read_fasttext
from catvec_jax.files.table import Table
from catvec_jax.files.temporary import naming_full_folder, scratch_file

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "xml", "fasttext", "category2vec")
_XML = re.compile(r"<(?:\?xml|!--|!DOCTYPE|!doctype|rss\b|feed\b|[\w:.-]+(?:\s[^<>]*)?>\s*<)")


def read_tables(
    source: Any, wanted: Sequence[str] = (), format: str | None = None, encoding: str | None = None
) -> Iterator[Table]:
    """The rows of `source` in order, a block at a time. Blank lines are left out.

    A file with a header and no rows gives one empty table.

    Args:
        source: A path (`-` is standard input), several paths, a frame, dicts, or tables.
        wanted: Column names that help to find the header, the separator and the sheet.
        format: One of `FORMATS`. By default the content decides.
        encoding: Of a text file. By default the content decides.
    """
    if format is not None and format not in FORMATS:
        raise not_one_of("format", format, FORMATS)
    if is_frame(source):
        yield from read_frame(source)
        return
    items: Iterator[Any] = iter(
        [source] if isinstance(source, str | os.PathLike | Mapping) else source
    )
    head = list(islice(items, 1))
    if head and isinstance(head[0], Table):
        yield from chain(head, items)
    elif head and isinstance(head[0], str | os.PathLike):
        for path in chain(head, items):
            yield from _without_empty(_read_file(Path(path), wanted, format, encoding))
    else:
        yield from _read_dicts(chain(head, items))


def _without_empty(tables: Iterable[Table]) -> Iterator[Table]:
    """The tables that have rows or, if none has, one that still names the columns."""
    last = None
    for table in tables:
        if len(table):
            yield table
        if len(table) or last is None:
            last = table
    if last is not None and last.columns and not len(last):
        yield last


def _read_dicts(rows: Iterator[Any]) -> Iterator[Table]:
    first = 1
    for block in limits.in_blocks(rows, _values):
        yield from from_dicts(block, range(first, first + len(block)), "the input", "row")
        first += len(block)


def _values(rows: list[Any]) -> Iterable[Any]:
    return chain.from_iterable([row.values() for row in rows if isinstance(row, dict)])


def _read_file(
    path: Path, wanted: Sequence[str], format: str | None, encoding: str | None
) -> Iterator[Table]:
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            pieces = streams.read_pieces(stream, name)
            head = next(pieces, b"")
            pieces = chain([head], pieces)
            format = format or binary_format(head)
            if format in ("parquet", "xlsx"):
                if not _can_rewind(stream, head):
                    stream = stack.enter_context(scratch_file())
                    _copy(pieces, stream)
                stream.seek(0)
                if format == "parquet":
                    from catvec_jax.files.formats.parquet import read_parquet

                    yield from read_parquet(stream, name)
                else:
                    from catvec_jax.files.formats.workbook import read_workbook

                    yield from read_workbook(stream, name, wanted)
            else:
                yield from _read_text(streams.decode(pieces, name, encoding), name, wanted, format)
    except OSError as error:
        raise unreadable(path, name, error) from error


def unreadable(path: Path, name: str, error: OSError) -> CatvecError:
    remedy = "Name the files in it" if path.is_dir() else "Check the name"
    return CatvecError(f"Cannot read {name}: {error.strerror or error}. {remedy}.")


def _copy(pieces: Iterable[bytes], file: IO[bytes]) -> None:
    for piece in pieces:
        with naming_full_folder():
            file.write(piece)
            file.flush()


def binary_format(head: bytes) -> str | None:
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    return "xlsx" if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else None


def _can_rewind(stream: IO[bytes], head: bytes) -> bool:
    """Whether `stream` is a plain file that starts with `head`. Its position is kept."""
    if not stream.seekable():
        return False
    position = stream.tell()
    stream.seek(0)
    plain = stream.read(4) == head[:4]
    stream.seek(position)
    return plain


def _read_text(
    texts: Iterator[str], name: str, wanted: Sequence[str], format: str | None
) -> Iterable[Table]:
    head = next(texts)
    texts = chain([head], texts)
    match format or _text_format(head, name):
        case "jsonl":
            return unwrapped(read_json_lines(texts, name), wanted)
        case "json":
            return unwrapped(read_json(texts, name), wanted)
        case "xml":
            from catvec_jax.files.formats.feeds import read_feed

            return read_feed(texts, name, wanted)
        case "fasttext":
            return read_fasttext(texts, name)
        case "category2vec":
            return read_category2vec(texts, name)
        case _:
            return read_delimited(texts, name, wanted)


def _text_format(head: str, name: str) -> str:
    """Go by the content, since `.json` often holds lines and `.txt` anything."""
    start = head.lstrip()
    line = start.partition("\n")[0].partition("\r")[0].rstrip()
    ending = name.lower().removesuffix(".gz").rpartition(".")[2]
    if _XML.match(start):
        return "xml"
    if ending in ("jsonl", "ndjson") and not start.startswith("[") and line != "{":
        return "jsonl"
    if start.startswith("{") and start[1:].lstrip().startswith(('"', "}")):
        return "jsonl" if line.endswith("}") else "json"
    if ending == "json" or (start.startswith("[") and start[1:].lstrip().startswith(("{", "]"))):
        return "json"
    return "fasttext" if any(word.startswith(LABEL) for word in line.split()) else "csv"
