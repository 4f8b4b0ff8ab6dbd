"""Writing Parquet."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from catvec_jax.files.formats import lists
from catvec_jax.files.formats.parquet import HOLDS_LISTS
from catvec_jax.files.table import Table
from catvec_jax.files.writers.spool import Spool
from catvec_jax.files.writers.values import as_texts, simple

_MIXED = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


def write_parquet(spool: Spool, path: Path) -> None:
    """Each column keeps its type. One whose cells have no type in common becomes text."""
    types = {name: pa.null() for name in spool.names if name not in spool.arrow_types}
    listed = set()
    for _ in range(2):  # the second pass finds cells that do not fit a type that widened later
        for table in spool:
            for name, kind in types.items():
                cells = lists.expand(table.columns[name])
                kinds = set(map(type, cells))
                if not kinds.isdisjoint((list, tuple)):
                    listed.add(name)
                # Arrow would take a string among lists for a list of its characters.
                types[name] = None if name in listed and str in kinds else _widen(kind, cells)
    types |= spool.arrow_types
    schema = pa.schema(
        pa.field(title, types[name])
        if types[name] is not None
        else pa.field(title, pa.string(), metadata=HOLDS_LISTS if name in listed else None)
        for name, title in zip(spool.names, as_texts(spool.names), strict=True)
    )
    with pq.ParquetWriter(path, schema) as writer:
        for table in spool:
            arrays = [
                table.arrays.get(name, pa.nulls(len(table), types[name]))
                if name in spool.arrow_types
                else _array(table, name, types[name], name in listed)
                for name in spool.names
            ]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _widen(kind: Any, cells: list[Any]) -> Any:
    """The type that holds `kind` and `cells`, or `None` if only text does."""
    if kind is None:
        return None
    try:
        schemas = [pa.schema([("cell", t)]) for t in (kind, pa.array(cells, from_pandas=True).type)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        pa.array(cells, kind, from_pandas=True)
    except _MIXED:
        return None
    return None if "struct<>" in str(kind) else kind


def _array(table: Table, name: str, kind: Any, has_lists: bool) -> Any:
    cells = table.columns[name]
    if kind is not None:
        return pa.array(lists.expand(cells), kind, from_pandas=True)
    texts = zip(cells, as_texts(lists.guard(cells) if has_lists else cells), strict=True)
    return pa.array([None if simple(cell) is None else text for cell, text in texts], pa.string())
