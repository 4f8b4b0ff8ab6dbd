"""Where results are kept between runs."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    """`$CATVEC_CACHE_DIR`, or `catvec` in the user's cache folder, made private if it is new.

    The folder may be impossible to make or to write to. That must only cost its users time.
    """
    folder = Path(os.devnull)  # what is left if the user has no home folder
    with suppress(OSError, RuntimeError):
        chosen = os.environ.get("CATVEC_CACHE_DIR")
        place = chosen or user_cache_path("catvec", appauthor=False, opinion=False)
        folder = Path(place).expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
