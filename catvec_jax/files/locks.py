"""Taking turns with other processes and threads."""

import itertools
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(path: Path, on_wait: Callable[[], object] = lambda: None) -> Generator[None]:
    """Hold the lock file `path`. The system frees it if the process is killed.

    The file is removed afterwards, and so is any folder that was made for it and is still empty.
    """
    from filelock import FileLock, Timeout

    made = [folder for folder in path.parents if not folder.exists()]
    lock = FileLock(path)
    for attempt in itertools.count():
        with suppress(Timeout):
            lock.acquire(timeout=0)  # which makes the folder again, if the last holder removed it
            break
        if attempt == 0:
            on_wait()
        time.sleep(0.02)
    try:
        yield
    finally:
        # filelock starts again if it has locked a file that was removed meanwhile.
        # On Windows, this removal fails and `release` does it.
        with suppress(OSError):
            path.unlink()
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
