"""Named vectors, and the files that other tools keep them in."""

import gzip
import logging
import re
import zlib
from collections.abc import Iterable, Iterator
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

EXPORTS = {".txt": "text", ".vec": "text", ".bin": "binary", ".npz": "numpy", ".tsv": "projector"}
_BREAKS = re.compile("[\t-\r\x1c-\x1e\x85\u2028\u2029]+")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
"""The first bytes of a fastText model."""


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


def export_files(path: Path) -> list[Path]:
    """The files that `export` would write. The projector keeps its labels in a second one."""
    if path.suffix.lower() not in EXPORTS:
        raise CatvecError(
            f"The name {path} does not say what to write. End it in .txt or .vec (word2vec text), "
            ".bin (word2vec binary), .npz (NumPy) or .tsv (the embedding projector)."
        )
    labels = [path.with_suffix(".metadata.tsv")] if path.suffix.lower() == ".tsv" else []
    return [path, *labels]


def export(vectors: WordVectors, path: Path | str) -> list[Path]:
    """Write vectors in the format that the name asks for. Returns the files written."""
    files = export_files(Path(path))
    format = EXPORTS[files[0].suffix.lower()]
    if format in ("text", "binary"):
        vectors.save(files[0], binary=format == "binary")
        return files
    with atomic(files[0]) as temporary, temporary.open("wb") as file:
        if format == "numpy":
            np.savez(file, keys=np.array(vectors.keys), vectors=vectors.vectors)
        else:
            np.savetxt(file, vectors.vectors, "%.6g", "\t")
            # The projector splits at tabs and line ends, and knows no quotes.
            rows = (f"{_BREAKS.sub(' ', key)}\t{row}\n" for row, key in enumerate(vectors.keys))
            with atomic(files[1]) as labels:
                labels.write_bytes("".join(["label\trow\n", *rows]).encode(errors="replace"))
    return files


def write_array(blocks: Iterable[Float[np.ndarray, "_rows dim"]], dim: int, path: Path) -> int:
    """Stream blocks of vectors into a `.npy` file, and return how many there were."""
    if path.suffix.lower() != ".npy":
        raise CatvecError(f"The vectors are written as a NumPy array, so end {path} in .npy.")
    rows = 0
    with atomic(path) as temporary, temporary.open("wb") as file:

        def header() -> None:
            # NumPy pads it so that the first axis can grow in place.
            file.seek(0)
            layout = {"descr": "<f4", "fortran_order": False, "shape": (rows, dim)}
            np.lib.format.write_array_header_1_0(file, layout)

        header()
        for block in blocks:
            file.write(block.astype("<f4", order="C", copy=False).data)
            rows += len(block)
        header()
    return rows
