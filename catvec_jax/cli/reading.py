"""From a command's arguments to blocks of rows."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from catvec_jax.files.columns import Columns, category_columns
from catvec_jax.files.records import Records, read_records
from catvec_jax.model import Model


def columns_from(remembered: Columns, text: list[str] | None = None, **given: Any) -> Columns:
    """The columns that were named on the command line, and for the rest those `remembered`."""
    given["text"] = tuple(text or ())
    given["category"] = category_columns(given.get("category") or ())
    return replace(remembered, **{name: value for name, value in given.items() if value})


def read(
    data: list[Path], columns: Columns, format: str | None, encoding: str | None, labelled: bool
) -> Iterator[Records]:
    return read_records(data, columns, need_category=labelled, format=format, encoding=encoding)


def read_for(
    model: Model,
    data: list[Path],
    format: str | None,
    encoding: str | None,
    labelled: bool = False,
    **given: Any,
) -> Iterator[Records]:
    """Rows for a model to predict, or with `labelled` to be scored on."""
    columns = columns_from(model.columns, **given).for_prediction(labelled)
    return read(data, columns, format, encoding, labelled)
