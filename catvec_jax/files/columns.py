"""Which columns of a table mean what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Columns:
    """The columns to read. A model remembers them."""

    text: tuple[str, ...] = ("text",)
    """Joined in this order, with a line break between."""
    category: str | tuple[str, ...] | None = "category"
    """Several columns are the levels of one path, from the top."""
    id: str | None = None
    """Names a row. `None` takes a column called `id` if there is one."""
    entity: str | None = None
    lang: str | None = None
    weight: str | None = None
    category_separator: str | None = None
    """Splits a cell that holds several categories. A list in a cell is always several."""
    level_separator: str = ">"
    """Joins the cells of several category columns."""

    @property
    def levels(self) -> tuple[str, ...]:
        """The category columns, however many there are."""
        return text_columns(self.category or ())

    def cell(self, label: str | int | None) -> object:
        """A category as a cell that reads back whole, though it may hold the separator."""
        split = self.category_separator and self.category_separator in str(label or "")
        return [label] if split else label

    def for_prediction(self, labelled: bool) -> "Columns":
        """Without the columns that only training reads."""
        category = self.category if labelled else None
        return replace(self, category=category, id=None, entity=None, weight=None)


def text_columns(text: str | Sequence[str]) -> tuple[str, ...]:
    """One name or several, as `Columns.text` holds them."""
    return (text,) if isinstance(text, str) else tuple(text)


def category_columns(category: str | Sequence[str]) -> str | tuple[str, ...]:
    """One name or several, as `Columns.category` holds them."""
    names = text_columns(category)
    return names[0] if len(names) == 1 else names
