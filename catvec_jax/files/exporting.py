"""Vectors in the formats that other tools read."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from jaxtyping import Float

from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import atomic
from catvec_jax.files.word_vectors import WordVectors

FORMATS = {".txt": "text", ".vec": "text", ".bin": "binary", ".npz": "numpy", ".tsv": "projector"}
_BREAKS = re.compile("[\t-\r\x1c-\x1e\x85\u2028\u2029]+")


def export_files(path: Path) -> list[Path]:
    """The files that `export` would write. The projector keeps its labels in a second one."""
    if path.suffix.lower() not in FORMATS:
        raise CatvecError(
            f"The name {path} does not say what to write. End it in .txt or .vec (word2vec text), "
            ".bin (word2vec binary), .npz (NumPy) or .tsv (the embedding projector)."
        )
    labels = [path.with_suffix(".metadata.tsv")] if path.suffix.lower() == ".tsv" else []
    return [path, *labels]


def export(vectors: WordVectors, path: Path | str) -> list[Path]:
    """Write vectors in the format that the name asks for. Returns the files written."""
    files = export_files(Path(path))
    format = FORMATS[files[0].suffix.lower()]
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
