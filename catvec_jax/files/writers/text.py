"""CSV, TSV, JSON Lines and JSON, as pieces of text."""

import csv
import io
from collections.abc import Iterator
from itertools import chain

from catvec_jax.files.formats import lists
from catvec_jax.files.formats.formulas import guard
from catvec_jax.files.printable import printable
from catvec_jax.files.writers.spool import Spool
from catvec_jax.files.writers.values import as_grid, as_json, as_texts


def delimited(spool: Spool, separator: str, line_end: str, terminal: bool) -> Iterator[str]:
    """The header and the rows. On a `terminal`, control characters are shown, not sent."""
    header = [as_texts([name]) for name in spool.names]
    for block in chain([header], map(as_grid, spool)):
        columns = list(map(guard, block))
        if terminal:
            columns = [[printable(cell, keep="\n") for cell in cells] for cells in columns]
        text = io.StringIO()
        plain, quoted = (
            csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        )
        # With every cell quoted, a row of several lines is never taken for stray quotes.
        for row in zip(*columns, strict=True):
            joined = "".join(row)
            (quoted if "\n" in joined or "\r" in joined else plain).writerow(row)
        yield text.getvalue()


def _objects(spool: Spool) -> Iterator[list[str]]:
    for table in spool:
        rows = zip(*map(lists.expand, table.columns.values()), strict=True)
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
