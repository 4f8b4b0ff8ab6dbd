"""A block of rows, held by column."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any


def fold(name: object) -> str:
    """A column name without what people vary: case, width, spaces and underscores."""
    plain = unicodedata.normalize("NFKC", str(name)).casefold()
    plain = plain.replace("\u0307", "").replace("ı", "i")  # Turkish capitals
    return "".join(plain.replace("_", " ").replace("\ufeff", "").replace("\u200b", "").split())


def free_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """`names`, with `_2`, `_3`... after any that is taken or repeated."""
    used = set(map(fold, taken))
    last: dict[str, int] = {}
    chosen = []
    for name in names:
        free = name
        while fold(free) in used:
            last[name] = last.get(name, 1) + 1
            free = f"{name}_{last[name]}"
        used.add(fold(free))
        chosen.append(free)
    return chosen


def added_names(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    """`names`, with `new_` before any that is taken. A number after it would read as a rank.

    If the first is taken, the file has been through this command before, and they all get it.
    """
    used, chosen = set(map(fold, taken)), list(names)
    while chosen and fold(chosen[0]) in used:
        chosen = [f"new_{name}" for name in chosen]
    for place, name in enumerate(chosen):
        while fold(name) in used:
            name = chosen[place] = f"new_{name}"
        used.add(fold(name))
    return chosen


@dataclass(frozen=True, repr=False)
class Table:
    """Rows with their header spellings and cell values as given, and where each came from."""

    columns: dict[str, list[Any]]
    source: str = "the input"
    numbers: Sequence[int] | None = None
    """Each row's number in the source. `None` counts from 1."""
    unit: str = "row"
    """What `numbers` count."""
    keyed: bool = False
    """Whether each row names its own columns, so that another block may have others."""
    added: dict[str, str] = field(default_factory=dict)
    """For each column from `with_columns`, the name that was asked for."""
    arrays: dict[str, Any] = field(default_factory=dict)
    """For each column from Parquet, its Arrow array, which Parquet output takes as it is."""
    unread: frozenset[str] = frozenset()
    """Columns that only pass through. Their strings are written as they are, even `[1, 2]`."""

    @classmethod
    def concatenate(cls, tables: Iterable["Table"]) -> "Table":
        """All the rows in one table, with one column for all the spellings of a name."""
        known: dict[str, None] = {}
        parts = [table.with_spellings(known) for table in tables]
        columns, arrays = {}, {}
        for name in dict.fromkeys(name for part in parts for name in part.columns):
            columns[name] = [
                c for part in parts for c in part.columns.get(name, [None] * len(part))
            ]
            kinds = {part.arrow_type(name) for part in parts if name in part.columns}
            if len(kinds) == 1 and (kind := kinds.pop()) is not None:
                import pyarrow as pa

                chunks = [part.arrays.get(name, pa.nulls(len(part), kind)) for part in parts]
                arrays[name] = pa.chunked_array(chunks, kind)
        read = {name for part in parts for name in part.columns.keys() - part.unread}
        sources = {part.source for part in parts}
        joined = cls(columns, arrays=arrays, unread=frozenset(columns.keys() - read))
        if len(sources) != 1 or any(part.numbers is None for part in parts):
            return joined
        numbers = [number for part in parts for number in part.numbers or ()]
        return replace(joined, source=parts[0].source, numbers=numbers, unit=parts[0].unit)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), self.numbers or ()))

    def __repr__(self) -> str:
        return f"Table({len(self)} rows of {self.source}, columns={list(self.columns)})"

    def place(self, i: int) -> str:
        """Where row `i` came from, such as `shop.csv, line 12`."""
        return f"{self.source}, {self.unit} {i + 1 if self.numbers is None else self.numbers[i]}"

    def find(self, name: str) -> list[Any] | None:
        """The cells of the column called `name`, whatever its case and spaces."""
        key = fold(name)
        spellings = sorted((c for c in self.columns if fold(c) == key), key=lambda c: c != name)
        if not spellings:
            return None
        cells = self.columns[spellings[0]]
        for other in spellings[1:] if self.keyed else ():
            cells = _fill_blanks(cells, self.columns[other])
        return cells

    def arrow_type(self, name: str) -> Any:
        """The type that a column had in Parquet, or `None`."""
        return self.arrays[name].type if name in self.arrays else None

    def with_spellings(self, known: dict[str, None]) -> "Table":
        """With each column spelt as in `known`, which gains the names that it lacks.

        Two spellings in one table stay two columns, unless its rows name their own columns and
        no row has both.
        """
        first = {fold(name): name for name in reversed(known)}
        columns = dict(self.columns)
        names = {name: name for name in columns}
        for name in [name for name in columns if name not in known and name not in self.added]:
            new = first.setdefault(fold(name), name)
            if new not in columns:
                names[name], columns[new] = new, columns[name]
            elif new != name and self.keyed and _are_disjoint(columns[new], columns[name]):
                names[name], columns[new] = new, _fill_blanks(columns[new], columns[name])
        known |= dict.fromkeys(name for name in names.values() if name not in self.added)
        return replace(
            self,
            columns={name: columns[name] for name in names.values()},
            arrays={names[name]: array for name, array in self.arrays.items()},
            unread=frozenset(names[name] for name in self.unread),
        )

    def with_columns(self, new: dict[str, list[Any]]) -> "Table":
        """This table and more columns. For a name that is taken, see `added_names`."""
        columns, added = dict(self.columns), dict(self.added)
        for free, (name, cells) in zip(
            added_names(list(new), self.columns), new.items(), strict=True
        ):
            if self.columns and len(cells) != len(self):
                raise ValueError(f"Column {name!r} has {len(cells)} cells for {len(self)} rows.")
            columns[free], added[free] = list(cells), name
        return replace(self, columns=columns, added=added)

    def with_cells(self, new: dict[str, list[Any]]) -> "Table":
        """With these cells in the columns of these names, which are added where they lack."""
        spelt = {fold(name): name for name in reversed(self.columns)}
        new = {spelt.get(fold(name), name): cells for name, cells in new.items()}
        arrays = {name: array for name, array in self.arrays.items() if name not in new}
        return replace(self, columns=self.columns | new, arrays=arrays)

    def take(self, indices: Iterable[int]) -> "Table":
        """The rows at `indices`, in that order."""
        chosen = list(map(int, indices))
        numbers = range(1, len(self) + 1) if self.numbers is None else self.numbers
        return replace(
            self,
            columns={name: [cells[i] for i in chosen] for name, cells in self.columns.items()},
            numbers=[numbers[i] for i in chosen],
            arrays={name: _take(array, chosen) for name, array in self.arrays.items()},
        )


def _are_disjoint(cells: list[Any], others: list[Any]) -> bool:
    return all(a is None or b is None for a, b in zip(cells, others, strict=True))


def _fill_blanks(cells: list[Any], others: list[Any]) -> list[Any]:
    return [b if a is None else a for a, b in zip(cells, others, strict=True)]


def _take(array: Any, indices: list[int]) -> Any:
    import pyarrow as pa

    try:
        return array.take(pa.array(indices, pa.int64()))
    except pa.ArrowNotImplementedError:  # string views
        return pa.array([array[i].as_py() for i in indices], array.type)
