"""Holding blocks on disk until every column is known."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

from catvec_jax.files import lists
from catvec_jax.files.table import Table, added_names
from catvec_jax.files.temporary import naming_full_folder


class Spool:
    """Tables that can be read many times, all with the same columns, the added ones last.

    An added column is named against the input columns of every block, not only its own.
    """

    def __init__(self, tables: Iterable[Table], scratch: IO[bytes], folder: str | None) -> None:
        given: dict[str, None] = {}
        added: dict[tuple[str, int], None] = {}
        kinds: dict[str, set[Any]] = {}
        self._scratch, self._blocks, self.rows = scratch, 0, 0
        for table in tables:
            table = table.with_spellings(given)
            added |= dict.fromkeys(_added(table))
            for name in table.columns.keys() - table.added.keys():
                kinds.setdefault(name, set()).add(table.arrow_type(name))
            with naming_full_folder(folder):
                pickle.dump(table, scratch, pickle.HIGHEST_PROTOCOL)
                scratch.flush()
            self._blocks += 1
            self.rows += len(table)
        self._added = dict(zip(added, added_names([n for n, _ in added], given), strict=True))
        self.names = [*given, *self._added.values()]
        self.arrow_types = {n: k.pop() for n, k in kinds.items() if len(k) == 1 and None not in k}
        """The type of each column that came from Parquet and has one type throughout."""

    def __iter__(self) -> Iterator[Table]:
        self._scratch.seek(0)
        for _ in range(self._blocks):
            table = pickle.load(self._scratch)  # only ever what `__init__` wrote
            own = {name: cells for name, cells in table.columns.items() if name not in table.added}
            # In a column that only passes through, a string that spells a list stays a string.
            own |= {name: lists.unmark(own[name]) for name in table.unread & own.keys()}
            own |= {self._added[key]: table.columns[name] for key, name in _added(table).items()}
            blank = [None] * len(table)
            if blank:
                yield replace(table, columns={name: own.get(name, blank) for name in self.names})


def _added(table: Table) -> dict[tuple[str, int], str]:
    """The added columns, by the name asked for and how often it had been asked for before."""
    asked = list(table.added.values())
    return {(asked[i], asked[:i].count(asked[i])): name for i, name in enumerate(table.added)}
