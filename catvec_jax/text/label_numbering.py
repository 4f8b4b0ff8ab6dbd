"""Numbering the categories of rows as they are read."""

import logging

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.records import Records
from catvec_jax.text.categories import Categories
from catvec_jax.text.spelling import normalise
from catvec_jax.text.tokenizer import Numbering

log = logging.getLogger(__name__)

MAX_CATEGORIES = 200_000
MAX_ROW_CATEGORIES = 100
MAX_DEPTH = 32


class LabelNumbering:
    """Gives each category a number, within the limits. `known` says which spellings are one."""

    def __init__(self, known: Categories) -> None:
        self.labels: list[Label] = []
        self._known, self._paths = known, Numbering()
        self._rows: dict[tuple[Label, ...], list[int]] = {}

    def number(self, rows: list[tuple[Label, ...]], records: Records) -> Ragged:
        for row in dict.fromkeys(rows):
            if row not in self._rows:
                self._rows[row] = list(dict.fromkeys(map(self._id, row)))
                if problem := self._problem(row):
                    raise CatvecError(f"{records.place(rows.index(row))}: {problem}")
        return Ragged.from_lists(list(map(self._rows.__getitem__, rows)))

    def warn_of_near_spellings(self) -> None:
        """Name labels that differ very little. They stay apart, since `US` may not be `us`."""
        spellings: dict[tuple[str, ...], list[Label]] = {}
        grown = self._known.grown(self.labels)
        for label in grown.labels:
            key = tuple(normalise(part).rstrip(".") for part in grown.path(label))
            spellings.setdefault(key, []).append(label)
        new = set(grown.labels[len(self._known) :])
        if alike := [same for same in spellings.values() if len(same) > 1 and same[-1] in new]:
            log.warning(
                "%r and %r differ only in case, character form or a full stop, and are kept as two "
                "categories (%d such sets in all). If they are one, spell them alike.",
                *(alike[0][0], alike[0][-1], len(alike)),
            )

    def _id(self, label: Label) -> int:
        number = self._paths[self._known.key(label)]
        if number == len(self.labels):
            self.labels.append(label)
        return number

    def _problem(self, row: tuple[Label, ...]) -> str | None:
        if len(row) > MAX_ROW_CATEGORIES:
            return (
                f"the row has {len(row):,} categories, and the limit is {MAX_ROW_CATEGORIES}. "
                "Check the category column and the separator between categories."
            )
        if len(self.labels) > MAX_CATEGORIES:
            return (
                f"{row[0]!r} takes the categories past the limit of {MAX_CATEGORIES:,}. "
                "Check that the category column does not hold ids or free text."
            )
        if (depth := max(map(len, map(self._known.path, row)), default=0)) > MAX_DEPTH:
            return (
                f"a category has {depth:,} levels, and the limit is {MAX_DEPTH}. "
                "Check the separator between levels."
            )
        return None
