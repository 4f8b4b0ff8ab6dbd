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

    @property
    def levels(self) -> tuple[str, ...]:
        """The category columns, however many there are."""
        return text_columns(self.category or ())

    def for_prediction(self, labelled: bool) -> "Columns":
        """Without the columns that only training reads."""
        category = self.category if labelled else None
        return replace(self, category=category, id=None, entity=None, weight=None)


def text_columns(text: str | Sequence[str]) -> tuple[str, ...]:
    """One name or several, as `Columns.text` holds them."""
    return (text,) if isinstance(text, str) else tuple(text)
