"""Writing Parquet."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from catvec_jax.data.writers.spool import Spool
from catvec_jax.data.writers.values import as_texts, simple

_MIXED = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


def write_parquet(spool: Spool, path: Path) -> None:
    """Each column keeps its type. One whose cells have no type in common becomes text."""
    types: dict[str, Any] = dict.fromkeys(spool.names, pa.null())
    for _ in range(2):  # the second pass finds cells that do not fit a type that widened later
        for table in spool:
            types = {name: _widen(types[name], table.columns[name]) for name in types}
    schema = pa.schema(zip(as_texts(spool.names), map(_stored, types.values()), strict=True))
    with pq.ParquetWriter(path, schema) as writer:
        for table in spool:
            arrays = [_array(table.columns[name], kind) for name, kind in types.items()]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _widen(kind: Any, cells: list[Any]) -> Any:
    """The type that holds `kind` and `cells`, or `None` if only text does."""
    if kind is None:
        return None
    try:
        schemas = [pa.schema([("cell", t)]) for t in (kind, pa.array(cells, from_pandas=True).type)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        _array(cells, kind)
    except _MIXED:
        return None
    return None if "struct<>" in str(kind) else kind


def _stored(kind: Any) -> Any:
    return pa.string() if kind is None else kind


def _array(cells: list[Any], kind: Any) -> Any:
    if kind is None:
        texts = zip(cells, as_texts(cells), strict=True)
        cells = [None if simple(cell) is None else text for cell, text in texts]
    return pa.array(cells, _stored(kind), from_pandas=True)
