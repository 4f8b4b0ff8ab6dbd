"""Writing a file so that it is whole or not there, and no more widely readable than it was."""

import os
import re
import stat
import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from catvec_jax.errors import CatvecError

PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial\.(json|safetensors)|\.tmp[0-9A-Za-z]{6}")
"""What a killed save can leave: our temporary files, and those of the safetensors library."""


class Access(NamedTuple):
    """Who may use a file or a folder."""

    mode: int
    group: int

    @classmethod
    def of(cls, path: Path) -> "Access":
        status = path.stat()
        return cls(stat.S_IMODE(status.st_mode), status.st_gid)


OWNER_ONLY = Access(0o700, -1)


@contextmanager
def atomic(path: Path, like: Path | None = None, limits: Sequence[Access] = ()) -> Generator[Path]:
    """Give a temporary file that replaces `path` if the block succeeds, and is removed if not.

    The temporary name has the same ending. A symbolic link is followed.

    Args:
        like: The file whose owner and permissions it takes, if that exists. By default, `path`.
        limits: Other users get no access that one of these denies them.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise CatvecError(f"{path} is not an ordinary file. Choose another name for the output.")
    temporary = target.with_name(f".{os.urandom(6).hex()}.partial{Path(path).suffix[:16]}")
    try:
        old = (like or target).stat() if (like or target).exists() else None
        temporary.touch(0o600 if old else narrowed(0o666, limits), exist_ok=False)
        mode = (old or temporary.stat()).st_mode
        temporary.chmod(0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if old:
            _copy_owner(old, temporary)
            limits = [*limits, Access(old.st_mode, old.st_gid)]
        temporary.chmod(narrowed(mode, limits, temporary.stat().st_gid))
        temporary.replace(target)
    except OSError as error:
        raise CatvecError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def narrowed(mode: int, limits: Sequence[Access], group: int | None = None) -> int:
    """`mode`, for a file of `group`, without what any limit denies to users but the owner."""
    for limit in limits:
        others = limit.mode & 0o007
        members = limit.mode & 0o070 if group in (None, limit.group) else others << 3
        mode &= ~0o077 | members | others
    return mode


def _copy_owner(old: os.stat_result, path: Path) -> None:
    """Only root may give a file away, and only a member may give it to a group."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)


def check_destination(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before any work is done, a file that could not be written or is an input."""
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
    except OSError, ValueError:
        return False
