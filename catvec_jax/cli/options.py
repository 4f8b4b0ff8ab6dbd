"""Arguments that several commands take."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from catvec_jax.files.columns import Columns, Layout
from catvec_jax.settings import Settings

INPUT, MODELS = "Reading the data", "The models"
FILE = tuple(one.name for one in fields(Layout))
COLUMNS = tuple(one.name for one in fields(Columns))
SETTINGS = tuple(
    one.name for one in fields(Settings) if one.metadata["kind"] and one.name not in COLUMNS
)

_DECLARED = {
    one.name: (one, panel)
    for record, panel in ((Columns, INPUT), (Layout, INPUT), (Settings, MODELS))
    for one in fields(record)
    if one.metadata
}


def option(help: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


def takes(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these fields of `Columns`, `Layout` and `Settings` as options.

    Its `**given` gets those that the user gave, to pass to the library as they are.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            command(**{n: v for n, v in arguments.items() if n not in names or v not in (None, [])})

        *own, _ = inspect.signature(command).parameters.values()
        signature = inspect.Signature([*own, *map(_parameter, names)])
        run.__dict__["__signature__"] = signature
        run.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
        return run

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    declared, panel = _DECLARED[name]
    default, kind, flag = declared.default, declared.metadata["kind"], "--" + name.replace("_", "-")
    flags = f"{flag}/--no-{flag[2:]}" if default is True else flag
    shown = ", ".join(default) if isinstance(default, tuple) else bool(default) and str(default)
    info = option(declared.metadata["help"], panel, flags, show_default=shown)
    annotation = Annotated[kind | None, info]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]
_DATA = typer.Argument(
    metavar="DATA...",
    help="CSV, TSV, JSON Lines, JSON, Parquet, xlsx or an XML feed; - for standard input.",
)
Data = Annotated[list[Path], _DATA]
MaybeData = Annotated[list[Path] | None, _DATA]
TableOutput = Annotated[
    Path, option("The table to write. Its ending sets the format.", None, "--output", "-o")
]
Json = Annotated[bool, option("Print one JSON object.", None, "--json")]
Verbose = Annotated[bool, option("Show every epoch's loss.", None, "--verbose", "-v")]
Quiet = Annotated[bool, option("Show only warnings and errors.", None, "--quiet", "-q")]
ItemsFile = Annotated[
    Path | None, option("The training rows, to show each neighbour's text.", metavar="DATA")
]
Threshold = Annotated[
    float | None, option("Name every category with at least this chance, and no other.")
]
Precision = Annotated[
    float | None,
    option("Answer only where held-out rows support this precision, else with a parent category."),
]
