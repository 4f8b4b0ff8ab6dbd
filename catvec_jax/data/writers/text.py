"""CSV, TSV, JSON Lines and JSON, as pieces of text."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from typing import Any

from catvec_jax.data.formats.formulas import guard
from catvec_jax.data.printable import printable
from catvec_jax.data.writers.spool import Spool
from catvec_jax.data.writers.values import as_json, as_texts


def delimited(spool: Spool, separator: str, line_end: str, terminal: bool) -> Iterator[str]:
    """The header and the rows. On a `terminal`, control characters are shown, not sent."""
    header: list[list[Any]] = [[name] for name in spool.names]
    for block in chain([header], (list(table.columns.values()) for table in spool)):
        columns = [guard(as_texts(cells)) for cells in block]
        if terminal:
            columns = [[printable(cell, keep="\n") for cell in cells] for cells in columns]
        # Some versions of `csv` quote a carriage return only if it is part of the line end.
        bare = "\r" not in line_end and any("\r" in "".join(cells) for cells in columns)
        text = io.StringIO()
        csv.writer(
            text,
            delimiter=separator,
            lineterminator=line_end,
            quoting=csv.QUOTE_ALL if bare else csv.QUOTE_MINIMAL,
        ).writerows(zip(*columns, strict=True))
        yield text.getvalue()


def _objects(spool: Spool) -> Iterator[list[str]]:
    for table in spool:
        rows = zip(*table.columns.values(), strict=True)
        yield [as_json(dict(zip(spool.names, row, strict=True))) for row in rows]


def json_lines(spool: Spool) -> Iterator[str]:
    """One object a line."""
    return ("\n".join(objects) + "\n" for objects in _objects(spool))


def json_array(spool: Spool) -> Iterator[str]:
    """An array, with one object a line."""
    yield "["
    for i, objects in enumerate(_objects(spool)):
        yield (",\n" if i else "\n") + ",\n".join(objects)
    yield "\n]\n"
