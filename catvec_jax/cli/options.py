"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


INPUT = "Reading the data"

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]
Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...", help="CSV, TSV, JSON Lines, JSON, Parquet or xlsx; - for standard input."
    ),
]
Json = Annotated[bool, option("Print one JSON object.", None, "--json")]
Text = Annotated[list[str] | None, option("A text column. May repeat.", INPUT, metavar="COL")]
Category = Annotated[
    list[str] | None,
    option("The category column. Several are the levels of one path.", INPUT, metavar="COL"),
]
Id = Annotated[str | None, option("The column that names a row.", INPUT, "--id", metavar="COL")]
Entity = Annotated[str | None, option("Rows with one value share a vector.", INPUT, metavar="COL")]
Lang = Annotated[str | None, option("Each value has its own words.", INPUT, metavar="COL")]
Weight = Annotated[str | None, option("Each row's weight.", INPUT, metavar="COL")]
CategorySeparator = Annotated[
    str | None, option("Splits a cell that holds several categories.", INPUT)
]
LevelSeparator = Annotated[str, option("Splits a category into the levels of a tree.", INPUT)]
Format = Annotated[str | None, option("The data's format, if its name does not say.", INPUT)]
Encoding = Annotated[str | None, option("The data's encoding, if it is misread.", INPUT)]
Tokenizer = Annotated[str, option("auto, nagisa, mecab, characters or space.", INPUT)]
Seed = Annotated[int, option("One seed gives one result on a CPU.")]
Precision = Annotated[
    float | None,
    option("Answer only where held-out rows support this precision, else with a parent category."),
]
