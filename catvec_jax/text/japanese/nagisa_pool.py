"""Running nagisa in other processes, where its changes to logging and `sys.path` stay.

These are plain subprocesses because pools built on `multiprocessing`, loky among them, cannot start
inside a `multiprocessing.Pool`, hang at the exit of a forked worker, and import the Python files
of the current folder.
"""

import atexit
import importlib.util
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from catvec_jax.core.ragged import batches_of
from catvec_jax.errors import CatvecError
from catvec_jax.text.threads import cores

_REQUEST = 20_000
"""The most characters sent to a worker at once."""
_SHARE = 150_000
"""Characters for each worker. For fewer, starting another process takes longer than it saves."""
_MOST_WORKERS = 32
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Worker:
    """One process, started at the first request and again after any failure."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, runs: list[str]) -> list[list[int]]:
        with self.lock:
            if self.process is None or self.process.poll() is not None:
                self.close()
                self._start()
            assert self.process and self.process.stdin and self.process.stdout
            try:
                self.process.stdin.write(json.dumps(runs).encode() + b"\n")
                self.process.stdin.flush()
                return json.loads(self.process.stdout.readline())
            except (OSError, ValueError) as error:
                self.errors.seek(0)
                said = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                self.close()
                raise CatvecError(
                    f"nagisa stopped while splitting Japanese text ({said or 'it was killed'}). "
                    "Check that there is memory to spare and that `import nagisa` works."
                ) from error
            except BaseException:
                self.close()  # its reply would be taken for the next request's
                raise

    def _start(self) -> None:
        spec = importlib.util.find_spec("nagisa")
        if spec is None or spec.origin is None:
            raise CatvecError("Japanese text needs nagisa. Install it: pip install nagisa")
        folders = [str(Path(spec.origin).parent.parent)]
        folders += [p for p in map(str, sys.path) if p.endswith("-packages")]
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        self.process = subprocess.Popen(
            [sys.executable, "-I", str(Path(__file__).with_name("nagisa_worker.py")), *folders],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=os.environ | _ONE_THREAD,
        )

    def close(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            with suppress(OSError), self.errors, process:
                process.kill()

    def disown(self) -> None:
        """In a forked child, let go of the parent's process and leave it running."""
        self.lock = threading.Lock()
        if self.process is not None:
            self.process.returncode = 0  # so that `close` neither kills it nor waits for it
        self.close()


_kept = _Worker()
atexit.register(_kept.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kept.disown)


def word_lengths(runs: Sequence[str]) -> list[list[int]]:
    """The lengths of each run's words. Much text is shared among the cores."""
    sizes = np.fromiter(map(len, runs), np.int64)
    requests = (list(runs[a:b]) for a, b in pairwise(batches_of(sizes, _REQUEST, len(runs))))
    shares = min(int(sizes.sum()) // _SHARE, _MOST_WORKERS)
    count = min(shares, cores()) if shares > 1 else 1
    if count == 1:
        return [lengths for request in requests for lengths in _kept.ask(request)]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    def ask(request: list[str]) -> list[list[int]]:
        worker = idle.get()
        try:
            return worker.ask(request)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        idle.put(_kept)
        for _ in range(count - 1):
            idle.put(stack.enter_context(closing(_Worker())))
        threads = ThreadPoolExecutor(count)
        stack.callback(threads.shutdown, cancel_futures=True)
        return [lengths for reply in threads.map(ask, requests) for lengths in reply]
