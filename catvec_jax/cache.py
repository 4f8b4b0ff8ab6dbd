"""Where results are kept between runs."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def cache_dir() -> Path:
    """`$CATVEC_CACHE_DIR`, or `catvec` in the user's cache folder, made private if it is new.

    The folder may be impossible to make or to write to. That must only cost its users time.
    """
    folder = Path(os.environ.get("CATVEC_CACHE_DIR") or _user_cache() / "catvec")
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _user_cache() -> Path:
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 - `Path.home` raises without a home
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or home / "AppData" / "Local")
    if sys.platform == "darwin":
        return home / "Library" / "Caches"
    return Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
