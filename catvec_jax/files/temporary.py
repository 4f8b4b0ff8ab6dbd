"""Temporary files, with an error that names the folder when it is full."""

import tempfile
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import IO, Any

from catvec_jax.errors import CatvecError


@contextmanager
def naming_full_folder(folder: str | None = None) -> Generator[None]:
    """Turn a failure to write a temporary file into an error that says where it was."""
    try:
        yield
    except OSError as error:
        remedy = "choose another place for the output" if folder else "set TMPDIR to another folder"
        raise CatvecError(
            f"Cannot write a temporary file in {folder or tempfile.tempdir or 'any folder'}: "
            f"{error.strerror or error}. Free some space there, or {remedy}."
        ) from error


def discard(file: IO[Any]) -> None:
    """Close a temporary file, even if a full disk refuses what is left in its buffer."""
    with suppress(OSError):
        file.close()


@contextmanager
def scratch_file(folder: str | None = None, in_memory: int = 1) -> Generator[IO[bytes]]:
    """A file with no name. It is made in `folder` once it has more than `in_memory` bytes."""
    file = tempfile.SpooledTemporaryFile(in_memory, dir=folder)  # noqa: SIM115
    try:
        yield file
    finally:
        discard(file)
