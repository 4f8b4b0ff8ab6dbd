"""Parquet files."""

from collections.abc import Iterator
from typing import IO

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats import lists
from catvec_jax.files.formats.grid import column_names, no_rows
from catvec_jax.files.formats.streams import check_ratio
from catvec_jax.files.table import Table

HOLDS_LISTS = {b"catvec": b"lists as JSON"}
"""The metadata of a text column that we wrote from a mix of lists and single values."""

_BATCH_ROWS = 2048
"""Few, because the sizes that a file states count a repeated long text only once."""


def read_parquet(stream: IO[bytes], name: str) -> Iterator[Table]:
    """The rows of a Parquet file, a batch at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from catvec_jax.files.formats.arrow import to_cells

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
                    if field.metadata == HOLDS_LISTS:
                        columns[title] = lists.mark(to_cells(array))
                    else:
                        columns[title], arrays[title] = to_cells(array), array
                yield Table(columns, name, range(first, first + len(batch)), arrays=arrays)
                first += len(batch)
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise CatvecError(
            f"{name} is not a whole Parquet file ({error}). Copy or export it again."
        ) from error
