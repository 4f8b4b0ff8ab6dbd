"""Parquet files."""

from collections.abc import Iterator
from typing import IO

from catvec_jax.data import limits
from catvec_jax.data.formats.grid import check_width, column_names
from catvec_jax.data.table import Table
from catvec_jax.errors import CatvecError


def read_parquet(stream: IO[bytes], name: str) -> Iterator[Table]:
    """The rows of a Parquet file, a batch at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        names = column_names(file.schema_arrow.names)
        check_width(len(names), name)
        first = 1
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            fitting = limits.BLOCK_CHARACTERS * group.num_rows // max(group.total_byte_size, 1)
            # Sizes are of encoded data: a repeated long text counts once, so batches stay small.
            step = max(1, min(limits.block_rows(len(names)), fitting, 2048))
            for batch in file.iter_batches(step, [index], use_threads=False):
                cells = [column.to_pylist() for column in batch.columns]
                numbers = range(first, first + len(batch))
                first += len(batch)
                yield Table(dict(zip(names, cells, strict=True)), name, numbers)
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise CatvecError(
            f"{name} is not a whole Parquet file ({error}). Copy or export it again."
        ) from error
