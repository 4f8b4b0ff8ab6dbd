"""What commands show: results on standard output, progress on standard error."""

import io
import json
import sys
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files.printable import printable
from catvec_jax.training.control import Control, Epoch

SILENT_SECONDS = 60
"""After so long, a log gets a line to show that the run is alive."""


def write_any_character() -> None:
    """Files and pipes get UTF-8. A terminal keeps its encoding, with escapes for what it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def note(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not keep training from its checkpoint
        sys.stderr.write(printable(message) + "\n")


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), allow_nan=False))


def print_table(title: str | None, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Cells are shown as text, whatever they hold. Numbers go to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    console = Console(width=None if sys.stdout.isatty() else 10_000, highlight=False)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, name in enumerate(header):
        numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(
            Text(printable(name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    if title:
        print(f"\n{printable(title)}")
    console.print(table)


@contextmanager
def watching(verbose: bool = False, quiet: bool = False, **settings: Any) -> Generator[Control]:
    """A `Control` that shows progress: bars on a terminal, and else a line now and then."""
    if verbose and quiet:
        raise CatvecError("--verbose and --quiet contradict each other. Give one of them.")
    if quiet or not sys.stderr.isatty():
        last = time.monotonic()

        def log(epoch: Epoch) -> None:
            nonlocal last
            if verbose or (not quiet and time.monotonic() - last > SILENT_SECONDS):
                last = time.monotonic()
                note(_describe(epoch))

        yield Control(on_epoch=log, **settings)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bars:
        tasks: dict[str, Any] = {}

        def advance(task: str, done: float, total: float | None) -> None:
            if task != "reading" and "reading" in tasks:
                bars.update(tasks["reading"], visible=False)
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=total)
            counts_rows = task.startswith(("reading", "encoding"))
            said = f"{task}, {done:,.0f} rows" if counts_rows else f"{task}, epoch {int(done) + 1}"
            bars.update(
                tasks[task], description=said, completed=done, total=total, visible=done != total
            )

        def show(epoch: Epoch) -> None:
            if verbose:
                with suppress(OSError):
                    bars.console.print(_describe(epoch), markup=False, highlight=False)

        yield Control(on_epoch=show, on_progress=advance, **settings)


def _describe(epoch: Epoch) -> str:
    held_out = "" if epoch.validation_loss is None else f", held out {epoch.validation_loss:.4f}"
    return f"{epoch.member}, {epoch.stage}, epoch {epoch.epoch}: loss {epoch.loss:.4f}{held_out}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
