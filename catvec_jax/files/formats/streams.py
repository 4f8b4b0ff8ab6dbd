"""From a file to bytes, from bytes to text, and from text to lines, a piece at a time."""

import codecs
import gzip
import io
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import IO, Any, NoReturn

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits

log = logging.getLogger(__name__)

PIECE = 1 << 20


class _Resumed:
    """A stream with the bytes already taken from it put back. Counts what is read."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self.head, self.rest, self.count = io.BytesIO(head), rest, 0

    def read(self, size: int) -> bytes:
        data = self.head.read(size)
        data += self.rest.read(size - len(data))
        self.count += len(data)
        return data


def check_ratio(name: str, packed: int, unpacked: int) -> None:
    """Refuse compressed data that swells beyond anything a real table does."""
    if unpacked > max(limits.FREE_BYTES, limits.MAX_RATIO * packed):
        raise CatvecError(
            f"{name} unpacks to more than {limits.MAX_RATIO} times its size, which real tables "
            "do not. If it is what you meant to read, save it uncompressed."
        )


def read_pieces(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """The bytes of `stream`, unpacked if they are gzipped."""
    head = stream.read(2)
    raw: Any = _Resumed(head, stream)
    source = gzip.GzipFile(fileobj=raw, mode="rb") if head == b"\x1f\x8b" else raw
    total, held = 0, []
    try:
        while piece := source.read(PIECE):
            total += len(piece)
            check_ratio(name, raw.count, total)
            held.append(piece)
            # Data that swells suspiciously is held back, so that no time goes into parsing it.
            if total <= limits.MAX_RATIO * raw.count:
                yield from held
                held = []
        yield from held
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CatvecError(f"{name} is cut off or damaged ({error}). Copy it again.") from error


def decode(pieces: Iterable[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """The text of `pieces`. Without an `encoding`, chardet names one where plain ASCII ends."""
    decoder = _decoder(encoding) if encoding else None
    line, top = 1, b""
    pieces = chain(pieces, [b""])
    for piece in pieces:
        final = not piece
        if decoder is None and not (
            piece.isascii() and b"\0" not in piece and b"\x1b$" not in piece
        ):
            following = next(pieces)  # the first other byte may be this piece's last
            piece, final = piece + following, not following
            encoding = _encoding_of(top + piece, name)
            decoder = _decoder(encoding)
        top = top or piece[:200]  # where XML declares its encoding
        try:
            text = decoder.decode(piece, final) if decoder else piece.decode("ascii")
        except UnicodeError as error:
            _refuse_bytes(error, name, line, encoding)
        yield text.lstrip("\ufeff") if line == 1 else text
        line += text.count("\n")


def _encoding_of(sample: bytes, name: str) -> str:
    import chardet

    found = chardet.detect(sample, max_bytes=len(sample), prefer_superset=True)
    encoding = found["encoding"] or ""
    if encoding.lower().startswith(("utf-8", "utf-16", "utf-32", "iso-2022", "iso2022")):
        return encoding
    # chardet takes UTF-8 with one bad byte for a code page, which would garble all the rest.
    as_utf8 = sample.decode(errors="replace")
    bad = as_utf8.count("\ufffd")
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) >= 3 * bad:
        return "utf-8"
    if not encoding:
        raise CatvecError(
            f"{name} does not look like text. Save it as CSV, JSON Lines, Parquet or xlsx, "
            "or name its encoding with --encoding."
        )
    log.warning("%s is read as %s. If that is wrong, give --encoding.", name, encoding)
    return encoding


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # also refuses codecs that are not for text
        return codecs.getincrementaldecoder(encoding)()
    except LookupError, UnicodeError:
        raise CatvecError(
            f"There is no encoding {encoding!r}. Use a name such as utf-8, cp1252 or cp932."
        ) from None


def _refuse_bytes(error: UnicodeError, name: str, line: int, encoding: str | None) -> NoReturn:
    what = "the text"
    if isinstance(error, UnicodeDecodeError):
        line += error.object.count(b"\n", 0, error.start)
        what = f"the byte 0x{error.object[error.start]:02x}"
    raise CatvecError(
        f"{name}, line {line}: {what} is not valid {encoding}. "
        "Save the file as UTF-8, or name its encoding with --encoding."
    ) from error


def split_lines(texts: Iterable[str], name: str) -> Iterator[list[str]]:
    """Lists of whole lines with their ends, which may be LF, CRLF or CR."""
    started: list[str] = []
    count = 0
    for text in texts:
        end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
        if end:
            lines = _lines("".join([*started, text[:end]]))
            started = []
            count += len(lines)
            yield lines
        started.append(text[end:])
        if sum(map(len, started)) > limits.MAX_LINE:
            raise CatvecError(
                f"{name}, line {count + 1} is longer than the limit of {limits.MAX_LINE:,} "
                "characters. Put each item on a line of its own."
            )
    if lines := _lines("".join(started)):
        yield lines


def numbered_lines(texts: Iterable[str], name: str) -> Iterator[tuple[list[str], Sequence[int]]]:
    """Blocks of the lines that are not blank, and the number of each line."""
    first = 1
    for batch in split_lines(texts, name):
        for start in range(0, len(batch), limits.BLOCK_ROWS):
            lines = batch[start : start + limits.BLOCK_ROWS]
            numbers: Sequence[int] = range(first, first + len(lines))
            first += len(lines)
            if any(map(str.isspace, lines)):
                keep = [not line.isspace() for line in lines]
                lines, numbers = list(compress(lines, keep)), list(compress(numbers, keep))
            if lines:
                yield lines, numbers


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()
