"""The table that joins the category trees of several languages or sites (the thesis, 3.3.5)."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files import cells
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import Columns
from catvec_jax.files.reading import read_tables
from catvec_jax.files.records import read_records
from catvec_jax.text.categories import Categories

Link = tuple[str, Label, Label]
"""A language (empty for any), one of its categories, and a shared category that it stands for."""

_NAMES = ("lang", "category", "shared")


def read_links(source: Any) -> list[Link]:
    """Links from `(category, shared)` or `(lang, category, shared)` tuples, or a table with
    columns of those names. A row whose shared category is blank makes none."""
    if isinstance(source, str | PathLike):
        source = Path(source)
    elif not hasattr(source, "columns"):
        source = [
            row if isinstance(row, Mapping) else dict(zip(_NAMES[-len(row) :], row, strict=True))
            for row in source
        ]
    tables, links = list(read_tables(source, _NAMES)), list[Link]()
    own, shared = (
        read_records(tables, Columns((name,), name), need_category=True) for name in _NAMES[1:]
    )
    for left, right in zip(own, shared, strict=True):
        given = left.table.find("lang") if left.table else None
        langs = cells.names(given, "language", left.place) if given else [""] * len(left)
        for row, (lang, categories, targets) in enumerate(
            zip(langs, left.categories, right.categories, strict=True)
        ):
            if not categories or (given and not lang):
                raise CatvecError(
                    f"The correspondence table has an empty cell at {left.place(row)}. "
                    "Each row needs a category, and a lang if the table has that column."
                )
            links += [(lang, category, target) for category in categories for target in targets]
    return links


def apply_links(
    links: Iterable[Link],
    rows: list[tuple[Label, ...]],
    langs: list[str],
    categories: Categories,
) -> list[tuple[Label, ...]]:
    """Each row's categories in the shared tree. One that the table lacks is kept as it is."""
    table: dict[tuple[str, tuple[str, ...]], list[Label]] = {}
    for lang, own, shared in links:
        table.setdefault((lang_key(lang), categories.path(own)), []).append(shared)

    def targets(lang: str, label: Label) -> list[Label]:
        path = categories.path(label)
        return table.get((lang, path)) or table.get(("", path), [label])

    mapped = {
        (lang, row): tuple(
            dict.fromkeys(shared for label in row for shared in targets(lang, label))
        )
        for lang, row in set(zip(langs, rows, strict=True))
    }
    return [mapped[key] for key in zip(langs, rows, strict=True)]


def lang_key(lang: str) -> str:
    """The name under which a language or site is known: `JA` and ` ja` are `ja`."""
    return lang.strip().casefold()
