"""Writing a file so that it is whole or not there."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from catvec_jax.errors import CatvecError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary file that replaces `path` if the block succeeds, and is removed if not.

    The temporary name has the same ending. A symbolic link is followed, and a file that is
    replaced keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise CatvecError(f"{path} is not an ordinary file. Choose another name for the output.")
    temporary = target.with_name(f".{secrets.token_hex(6)}.partial{Path(path).suffix[:16]}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise _cannot_write(path, error) from error
    try:
        original = target if target.exists() else temporary
        mode = original.stat().st_mode
        if original is target:
            temporary.chmod(mode | 0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)  # some libraries put a private file in its place
        temporary.replace(target)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        temporary.unlink(missing_ok=True)


def _cannot_write(path: Path, error: OSError) -> CatvecError:
    return CatvecError(f"Cannot write {path}: {error.strerror or error}. Choose another place.")
