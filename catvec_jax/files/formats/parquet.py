"""Reading and writing Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits, lists
from catvec_jax.files.formats.arrow import to_cells
from catvec_jax.files.formats.grid import column_names, no_rows
from catvec_jax.files.formats.streams import check_ratio
from catvec_jax.files.formats.values import as_texts, to_json_types
from catvec_jax.files.spool import Spool
from catvec_jax.files.table import Table

_HOLDS_LISTS = {b"catvec": b"lists as JSON"}
"""The metadata of a text column that we wrote from a mix of lists and single values."""

_BATCH_ROWS = 2048
"""The most rows read at once. A file stores a repeated text once, so its size can mislead."""


def read_parquet(stream: IO[bytes], name: str) -> Iterator[Table]:
    """The rows of a Parquet file, a batch at a time."""
    try:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        names = column_names(file.schema_arrow.names)
        yield no_rows(names, name)
        first = 1
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            packed = sum(group.column(i).total_compressed_size for i in range(group.num_columns))
            check_ratio(name, packed, group.total_byte_size)
            fitting = limits.BLOCK_CHARACTERS * group.num_rows // max(group.total_byte_size, 1)
            step = max(1, min(limits.block_rows(len(names)), fitting, _BATCH_ROWS))
            for batch in file.iter_batches(step, [index], use_threads=False):
                columns, arrays = {}, {}
                for title, field, array in zip(names, batch.schema, batch.columns, strict=True):
                    if field.metadata == _HOLDS_LISTS:
                        columns[title] = lists.expand(lists.mark(to_cells(array)))
                    else:
                        columns[title], arrays[title] = to_cells(array), array
                yield Table(columns, name, range(first, first + len(batch)), arrays=arrays)
                first += len(batch)
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise CatvecError(
            f"{name} is not a whole Parquet file ({error}). Copy or export it again."
        ) from error


def write_parquet(spool: Spool, path: Path) -> None:
    """Each column keeps its type. One whose cells have no type in common becomes text."""
    types, listed = _infer_types(spool)
    types |= spool.arrow_types
    schema = pa.schema(
        pa.field(title, types[name])
        if types[name] is not None
        else pa.field(title, pa.string(), metadata=_HOLDS_LISTS if name in listed else None)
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


def _infer_types(spool: Spool) -> tuple[dict[str, Any], set[str]]:
    """The type of each column that has none yet, or `None` for text; and which ones hold lists."""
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
    return types, listed


def _widen(kind: Any, cells: list[Any]) -> Any:
    """The type that holds `kind` and `cells`, or `None` if only text does."""
    if kind is None:
        return None
    try:
        schemas = [pa.schema([("cell", t)]) for t in (kind, pa.array(cells, from_pandas=True).type)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        pa.array(cells, kind, from_pandas=True)
    except pa.ArrowException, OverflowError, UnicodeError, TypeError:
        return None
    return None if "struct<>" in str(kind) else kind


def _array(table: Table, name: str, kind: Any, has_lists: bool) -> Any:
    cells = table.columns[name]
    if kind is not None:
        return pa.array(lists.expand(cells), kind, from_pandas=True)
    texts = zip(cells, as_texts(lists.guard(cells) if has_lists else cells), strict=True)
    return pa.array(
        [None if to_json_types(cell) is None else text for cell, text in texts], pa.string()
    )
