"""Timing a whole command, start-up included."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple


class Timed(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str
    began: float
    """By `time.time`, which the command can read too."""
    processor: float
    """Seconds, over all cores."""


def python(
    *arguments: object,
    cache: Path | None = None,
    source: Path | None = None,
    settings: dict[str, str] | None = None,
) -> Timed:
    """Run Python, on the package in `source` if given, with `settings` in its environment.

    With no `cache`, catvec starts with an empty one, as on its first use.
    """
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as errors:
        environment = os.environ | {"CATVEC_CACHE_DIR": str(cache or empty)} | (settings or {})
        command, began = [sys.executable, *map(str, arguments)], time.time()
        with subprocess.Popen(
            command, cwd=source, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True
        ) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.time() - began
        if status:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{errors.read()[-4000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timed(seconds, peak, output, began, usage.ru_utime + usage.ru_stime)


def catvec(*arguments: object, **options: Any) -> Timed:
    return python("-m", "catvec_jax", *arguments, **options)


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())
