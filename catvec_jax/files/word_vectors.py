"""Named vectors, and the word2vec formats that hold them."""

from __future__ import annotations

import gzip
import logging
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

import numpy as np
from jaxtyping import Float

from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import atomic

log = logging.getLogger(__name__)

_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")


@dataclass(frozen=True, repr=False)
class WordVectors:
    """A vector for each key: a word, an entity or a category."""

    keys: list[str]
    vectors: Float[np.ndarray, "keys dim"]

    def __len__(self) -> int:
        return len(self.keys)

    def __repr__(self) -> str:
        return f"WordVectors({len(self):,} keys, {self.vectors.shape[1]} dimensions)"

    def __getitem__(self, key: str) -> Float[np.ndarray, " dim"]:
        return self.vectors[self.index[key]]

    @cached_property
    def index(self) -> dict[str, int]:
        """Each key's row. The first counts, where a key is repeated."""
        return dict(zip(reversed(self.keys), reversed(range(len(self))), strict=True))

    @classmethod
    def load(cls, path: Path | str) -> WordVectors:
        """Read word2vec's text format or, if the name has `.bin` in it, its binary one.

        Either may be gzipped. Text may lack the header line, as GloVe's files do. Keys that
        are empty or not UTF-8, as where word2vec cut a long word short, are skipped and counted.
        """
        path = Path(path)
        keys, rows, skipped = [], [], 0
        try:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                first = file.readline(2**20).removeprefix(b"\xef\xbb\xbf")
                if first.startswith(_FASTTEXT_MODEL):
                    raise CatvecError(
                        f"{path} is a fastText model, not a word2vec file. "
                        "Give the .vec file that fastText wrote beside it."
                    )
                header = re.fullmatch(rb"(\d+) +(\d+)\s*", first)
                count, dim = map(int, header.groups()) if header else (None, len(first.split()) - 1)
                entries = (
                    _binary(file, dim)
                    if ".bin" in path.suffixes
                    else _text(file if header else chain([first], file), dim)
                )
                for key, vector in entries:
                    if len(vector) != dim or not np.isfinite(vector).all():
                        raise ValueError(f"{dim} finite numbers were expected")
                    if word := _word(key):
                        keys.append(word)
                        rows.append(vector)
                    else:
                        skipped += 1
        except CatvecError:
            raise
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise CatvecError(
                f"Cannot read vector {len(rows) + skipped + 1} of {path}: {error}. Give a "
                "word2vec file, with .bin in its name if it is binary."
            ) from error
        found = len(rows) + skipped
        if not found or dim < 1 or count not in (None, found):
            raise CatvecError(
                f"{path} has {found:,} vectors, where {count or 'some'} were expected. "
                "It may be cut off: copy it again."
            )
        if skipped > len(rows):
            raise CatvecError(
                f"{skipped:,} of the {found:,} keys in {path} are not UTF-8. Convert it to UTF-8."
            )
        if skipped:
            log.warning("%s: skipped %d of %d keys, empty or not UTF-8.", path, skipped, found)
        return cls(keys, np.stack(rows))

    def save(self, path: Path | str, binary: bool = False) -> None:
        """Write a word2vec file. It cannot hold white space in a key, so that becomes `_`."""
        with atomic(Path(path)) as temporary, temporary.open("wb") as file:
            file.write(b"%d %d\n" % self.vectors.shape)
            line = b" ".join([b"%.6g"] * self.vectors.shape[1])
            for key, vector in zip(self._plain_keys(), self.vectors.astype("<f4"), strict=True):
                values = vector.tobytes() if binary else line % tuple(vector.tolist())
                file.write(key.encode(errors="replace") + b" " + values + b"\n")

    def _plain_keys(self) -> list[str]:
        """Distinct keys with no white space or control character. Plain ones keep their name."""
        plain = [re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", "_", key) or "_" for key in self.keys]
        taken = {key for key, given in zip(plain, self.keys, strict=True) if key == given}
        copies: dict[str, int] = {}
        for row, key in enumerate(plain):
            if key != self.keys[row] or self.index[key] != row:
                while plain[row] in taken:
                    copies[key] = copies.get(key, 1) + 1
                    plain[row] = f"{key}_{copies[key]}"
                taken.add(plain[row])
        return plain


def _word(key: bytes) -> str:
    try:
        return key.decode()
    except UnicodeDecodeError:
        return ""


def _text(lines: Iterator[bytes], dim: int) -> Iterator[tuple[bytes, np.ndarray]]:
    for line in filter(bytes.strip, lines):
        fields = line.rsplit(None, dim)
        key, *values = [b"", *fields] if len(fields) == dim and line[:1].isspace() else fields
        yield key, np.array(values, np.float32)


def _binary(file: BufferedIOBase, dim: int) -> Iterator[tuple[bytes, np.ndarray]]:
    while True:
        key = b"".join(iter(lambda: file.read(1).strip(b" "), b"")).lstrip(b"\n")
        values = file.read(4 * min(dim, 2**20))
        if not key and not values:
            return
        yield key, np.frombuffer(values, "<f4")
