"""The options of reading: which columns of a table mean what, and how its file is written."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from catvec_jax.errors import not_one_of
from catvec_jax.settings import Settings, option

LISTS = {
    "categories": "category",
    "ids": "id",
    "entities": "entity",
    "langs": "lang",
    "weights": "weight",
}
"""Options that give a value for each row, and the column that each stands in for."""


@dataclass(frozen=True)
class Columns:
    """The columns to read. A model remembers them."""

    text: Sequence[str] = option(("text",), list[str], "A text column. May repeat.")
    """They are joined in this order, with a line break between."""
    category: str | Sequence[str] | None = option(
        "category", list[str], "The category column. Several are the levels of one path."
    )
    id: str | None = option(
        None, str, "The column that names a row. By default id, if there is one."
    )
    entity: str | None = option(None, str, "Rows with one value in this column share a vector.")
    lang: str | None = option(None, str, "Each value in this column has its own words.")
    weight: str | None = option(None, str, "The column with each row's weight.")
    category_separator: str | None = option(
        None, str, "Splits a cell that holds several categories."
    )
    level_separator: str = Settings.level_separator
    """Joins the cells of several category columns."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _names(self.text))
        object.__setattr__(
            self, "category", self.levels if self.levels[1:] else (*self.levels, None)[0]
        )

    @property
    def levels(self) -> tuple[str, ...]:
        """The category columns, however many there are."""
        return _names(self.category or ())

    def named(self, options: dict[str, Any]) -> "Columns":
        """With the columns that the options name."""
        names = (one.name for one in fields(self))
        return replace(self, **{n: options[n] for n in names if options.get(n) is not None})

    def cell(self, label: str | int | None) -> object:
        """A category as a cell that reads back whole, though it may hold the separator."""
        split = self.category_separator and self.category_separator in str(label or "")
        return [label] if split else label

    def for_prediction(self, labelled: bool) -> "Columns":
        """Without the columns that only training reads."""
        category = self.category if labelled else None
        return replace(self, category=category, id=None, entity=None, weight=None)


@dataclass(frozen=True)
class Layout:
    """How a file is written, for when its content misleads."""

    format: str | None = option(
        None, str, "csv, tsv, jsonl, json, parquet, xlsx, xml, fasttext or category2vec."
    )
    encoding: str | None = option(None, str, "The data's encoding, if it is misread.")


READING = (*(one.name for one in (*fields(Columns), *fields(Layout))), *LISTS)


def split_options(
    options: dict[str, Any], allowed: Collection[str] | None = None
) -> tuple[dict[str, Any], Settings]:
    """The options of reading, and the rest as `Settings`, of which some may not be `allowed`."""
    allowed = [one.name for one in fields(Settings)] if allowed is None else allowed
    for name in options.keys() - {*READING, *allowed}:
        raise not_one_of("option", name, dict.fromkeys([*allowed, *READING]), most=50)
    reading = {name: value for name, value in options.items() if name in READING}
    return reading, Settings.of({name: value for name, value in options.items() if name in allowed})


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
