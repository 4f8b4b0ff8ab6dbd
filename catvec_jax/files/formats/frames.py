"""pandas, polars and Arrow frames, recognised without importing any of them."""

from collections.abc import Iterator
from typing import Any

from catvec_jax.files import limits
from catvec_jax.files.formats.arrow import to_cells
from catvec_jax.files.formats.grid import column_names
from catvec_jax.files.table import Table


def is_frame(source: object) -> bool:
    """Whether `source` has named columns."""
    kind = type(source)  # asking the object itself can run a lazy query, or find a row's label
    return hasattr(kind, "columns") and (hasattr(kind, "iloc") or hasattr(kind, "schema"))


def frame_columns(frame: Any) -> list[str]:
    """The names by which a frame's columns are read."""
    arrow = hasattr(type(frame), "column_names")
    return column_names(list(frame.column_names if arrow else frame.columns))


def read_frame(frame: Any) -> Iterator[Table]:
    """The rows of a frame, with `None` for each missing value."""
    if hasattr(type(frame), "collect"):
        frame = frame.collect()
    pandas, arrow = hasattr(type(frame), "iloc"), hasattr(type(frame), "column_names")
    names = frame_columns(frame)
    step = limits.block_rows(len(names))
    for start in range(0, len(frame), step):
        if pandas:
            part = frame.iloc[start : start + step]
            cells = [c.to_numpy(dtype=object, na_value=None).tolist() for _, c in part.items()]
        elif arrow:
            part = frame.slice(start, step)
            cells = list(map(to_cells, part.columns))
        else:
            part = frame.slice(start, step)
            cells = [column.to_list() for column in part]
        numbers = range(start + 1, start + 1 + len(part))
        yield Table(dict(zip(names, cells, strict=True)), "the data frame", numbers)
