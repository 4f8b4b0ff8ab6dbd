"""From any source to blocks of texts with their categories."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files import cells, limits
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import LISTS, READING, Columns
from catvec_jax.files.formats.frames import is_frame, read_frame
from catvec_jax.files.reading import read_tables
from catvec_jax.files.table import Table, fold

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Records:
    """A block of rows, held by column."""

    texts: list[cells.Text]
    """Without HTML. A tuple is ready-made tokens, and "" a missing text."""
    categories: list[tuple[Label, ...]]
    ids: list[str] | None = None
    entities: list[str] | None = None
    langs: list[str] | None = None
    weights: list[float] | None = None
    table: Table | None = None
    """The rows as they were given, for writing them back."""
    start: int = 0
    """How many rows came before this block, where there is no table to say."""
    parts: list[list[cells.Text]] | None = None
    """If there are several text columns, each one's part of `texts`."""

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"Records({len(self)} rows)"

    def place(self, i: int) -> str:
        """Where row `i` came from."""
        return f"text {self.start + i + 1}" if self.table is None else self.table.place(i)


def read_records(
    source: Any,
    known: Columns = Columns(),  # noqa: B008
    *,
    labelled: bool = False,
    need_category: bool = False,
    optional: Collection[str] = (),
    **options: Any,
) -> Iterator[Records]:
    """Every row of `source` that is not blank, in order, a block at a time.

    Every command and function reads its rows by this one.

    Args:
        source: A `Path` or several, a frame, dicts, `Records`, or texts or token lists.
        known: The columns to read, unless the options name others.
        labelled: Whether the rows are to learn from or to score on. A string with no `categories`
            beside it is then a path. Otherwise it is one text.
        need_category: Whether a table without the category column is an error.
        optional: Text columns that a table may lack, as long as it has another.
        options: The fields of `Columns` and `Layout`, and `LISTS`, each of which is consumed once.
            One string as `langs` is the language of every text.
    """
    for name in options.keys() - READING:
        raise not_one_of("option", name, READING)
    options = {name: value for name, value in options.items() if value is not None}
    format, encoding = options.pop("format", None), options.pop("encoding", None)
    given = {name: options.pop(name) for name in LISTS if name in options}
    columns, categories = known.named(options), given.get("categories")
    if isinstance(source, str) and labelled and categories is None:
        source = Path(source)
    if isinstance(source, str | bytes) and isinstance(categories, list | tuple | set):
        given["categories"] = categories if len(categories) == 1 else [categories]
    unread: dict[str, Any] = {LISTS[name]: None for name in given}
    blocks = _blocks(source, replace(columns, **unread), need_category, optional, format, encoding)
    return _beside(blocks, given, columns) if given else blocks


def _blocks(
    source: Any,
    columns: Columns,
    need_category: bool,
    optional: Collection[str],
    format: str | None,
    encoding: str | None,
) -> Iterator[Records]:
    if not is_frame(source):
        if isinstance(source, str | bytes | os.PathLike | Mapping | Records):
            source = [source]
        items = _iterate(source, "texts")
        head = list(islice(items, 1))
        source = chain(head, items)
        if head and isinstance(head[0], Records):
            yield from source
            return
        if not head or not isinstance(head[0], os.PathLike | Mapping | Table):
            yield from _from_texts(source)
            return
    named = [*columns.levels, columns.id, columns.entity, columns.lang, columns.weight]
    wanted = [*columns.text, *filter(None, named)]
    tables = read_tables(source, wanted, format, encoding)
    for _, of_one_source in groupby(tables, lambda table: table.source):
        yield from _from_tables(of_one_source, columns, need_category, optional, wanted)


def _iterate(values: Any, what: str) -> Iterator[Any]:
    """Iterate over Python values. Arrays and series give theirs far faster in bulk."""
    shape = getattr(values, "shape", None)
    if hasattr(values, "toarray"):
        if what == "categories":
            raise cells.one_hot_error("The categories are a sparse matrix")
        raise CatvecError(f"The {what} are a sparse matrix, where a list is needed.")
    if is_frame(values):  # one column gives a value for each row, and several give a list
        rows = (zip(*table.columns.values(), strict=True) for table in read_frame(values))
        return (row if row[1:] else row[0] for row in chain.from_iterable(rows))
    if shape and shape[1:] == (1,):  # one column: each row is a value, not a list of one token
        values = np.asarray(values, dtype=object).ravel()
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(type(values), method) and shape != ():
            return iter(getattr(values, method)())
    try:
        return iter(values)
    except TypeError:
        raise CatvecError(f"The {what} are {values!r}, where a list is needed.") from None


def _from_texts(texts: Iterator[Any]) -> Iterator[Records]:
    start = 0
    for block in limits.in_blocks(texts):
        empty = Records([], [()] * len(block), start=start)
        yield replace(empty, texts=cells.texts(block, empty.place))
        start += len(block)


def _from_tables(
    tables: Iterable[Table],
    columns: Columns,
    need_category: bool,
    optional: Collection[str],
    wanted: list[str],
) -> Iterator[Records]:
    """Where rows name their own columns, one is missing only if no row of the source has it."""
    needed = [*columns.text, columns.id, columns.entity, columns.lang, columns.weight]
    needed += columns.levels if need_category else ()
    read = {*map(fold, wanted), "id"}
    missing = [name for name in needed if name is not None]
    known: dict[str, None] = {}
    for table in tables:
        known |= dict.fromkeys(table.columns)
        missing = [name for name in missing if table.find(name) is None]
        if set(columns.text) <= set(missing) or (set(missing) - set(optional) and not table.keyed):
            break
        if len(table):
            unread = frozenset(name for name in table.columns if fold(name) not in read)
            yield _from_table(replace(table, unread=unread), columns)
    absent = [name for name in columns.levels if fold(name) not in map(fold, known)]
    missing += absent if len(absent) < len(columns.levels) else []  # a path needs every level
    if missing and set(missing) <= set(optional) and not set(columns.text) <= set(missing):
        log.warning(
            "%s has no column %r, so its rows are read without it.", table.source, missing[0]
        )
    elif missing:
        missing.sort(key=optional.__contains__)
        raise CatvecError(f"{table.source}: {not_one_of('column', missing[0], known)}")


def _from_table(table: Table, columns: Columns) -> Records:
    def column(name: str | None) -> list[Any]:
        return (None if name is None else table.find(name)) or [None] * len(table)

    def names(name: str | None, what: str) -> list[str] | None:
        return None if name is None else cells.names(column(name), what, table.place)

    levels = [
        cells.categories(column(name), columns.category_separator, table.place)
        for name in columns.levels
    ] or [[()] * len(table)]
    parts = [cells.texts(column(name), table.place) for name in columns.text]
    weighted = columns.weight is not None
    return Records(
        texts=cells.joined(parts),
        parts=parts if parts[1:] else None,
        categories=(
            cells.paths(levels, columns.level_separator, table.place) if levels[1:] else levels[0]
        ),
        ids=names(columns.id or ("id" if table.find("id") else None), "id"),
        entities=names(columns.entity, "entity"),
        langs=names(columns.lang, "language"),
        weights=cells.weights(column(columns.weight), table.place) if weighted else None,
        table=table,
    )


def _beside(
    blocks: Iterable[Records], given: dict[str, Any], columns: Columns
) -> Iterator[Records]:
    """Fill the blocks' fields from lists that run beside the texts."""
    streams = {
        name: _iterate([values] if _is_single(values) else values, name)
        for name, values in given.items()
        if not (name == "langs" and isinstance(values, str))
    }
    count = 0
    for block in blocks:
        fields: dict[str, Any] = {}
        if "langs" in given and "langs" not in streams:
            fields["langs"] = [given["langs"]] * len(block)
        for name, stream in streams.items():
            values = list(islice(stream, len(block)))
            if len(values) < len(block):
                raise _unequal(f"more texts than the {count + len(values):,} {name}")
            if name == "categories":
                fields[name] = cells.categories(values, columns.category_separator, block.place)
            elif name == "weights":
                fields[name] = cells.weights(values, block.place)
            else:
                fields[name] = cells.names(values, LISTS[name], block.place)
        count += len(block)
        yield replace(block, **fields)
    for name, stream in streams.items():
        if list(islice(stream, 1)):
            raise _unequal(f"more {name} than the {count:,} texts")


def _is_single(value: Any) -> bool:
    return isinstance(value, str | bytes) or not (isinstance(value, Iterable) or is_frame(value))


def _unequal(what: str) -> CatvecError:
    return CatvecError(f"There are {what}. Give one for each text.")
