"""Working data that stays in memory while it is small, and goes to temporary files past that."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from jaxtyping import Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.files.temporary import discard, naming_full_folder

BUDGET = 32 * 2**20
"""Bytes that one store keeps in memory."""


def _file_of(owner: object) -> IO[bytes]:
    """A file with no name, which the system reclaims even if the process is killed."""
    with naming_full_folder():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, discard, file)
    return file


class Shards:
    """A list of groups of arrays. Those past `BUDGET` are kept in a file."""

    def __init__(self) -> None:
        self._shards: list[list[np.ndarray] | tuple[int, int]] = []
        self._held = 0
        self._file = _file_of(self)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._shards)

    def __iter__(self) -> Iterator[Sequence[np.ndarray]]:
        return map(self.__getitem__, range(len(self)))

    def append(self, arrays: Sequence[np.ndarray]) -> None:
        self._held += sum(array.nbytes for array in arrays)
        if self._held <= BUDGET:
            self._shards.append(list(arrays))
            return
        with naming_full_folder():
            self._shards.append((self._file.seek(0, os.SEEK_END), len(arrays)))
            for array in arrays:
                np.save(self._file, array)
            self._file.flush()

    def __getitem__(self, index: int) -> Sequence[np.ndarray]:
        shard = self._shards[index]
        if not isinstance(shard, tuple):
            return shard
        with self._lock:
            self._file.seek(shard[0])
            return [np.load(self._file) for _ in range(shard[1])]


class TokenStore:
    """The word ids of every text, written once and read in any order."""

    def __init__(self) -> None:
        self._lengths: list[np.ndarray] = [np.zeros(0, np.int64)]
        self._offsets: Any = None
        self._file = _file_of(self)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def append(self, texts: Ragged) -> None:
        with naming_full_folder():
            self._file.write(texts.values.astype(np.int32, copy=False).data)
        self._lengths.append(texts.lengths)

    def finish(self) -> Int[np.ndarray, " texts"]:
        """End the writing. Returns each text's length."""
        with naming_full_folder():
            self._file.write(bytes(4))  # an empty file cannot be mapped
            self._file.flush()
        lengths = np.concatenate(self._lengths)
        self._offsets, self._lengths = np.concatenate([[0], np.cumsum(lengths)]), []
        return lengths

    def take(self, rows: Int[np.ndarray, " rows"]) -> Ragged:
        """Read some texts. Rows in rising order make one pass over the file."""
        window = self._offsets[rows] // (BUDGET // 16)
        parts = np.split(rows, np.flatnonzero(np.diff(np.maximum.accumulate(window))) + 1)
        # Each part maps the file anew, so that the pages read earlier leave the process's memory.
        return Ragged.concatenate([self._mapped().take(part) for part in parts])

    def _mapped(self) -> Ragged:
        size = int(self._offsets[-1]) + 1
        return Ragged(np.memmap(self._file, np.int32, "r", shape=size), self._offsets)
