"""The table that joins the category trees of several languages or sites (the thesis, 3.3.5)."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import Columns
from catvec_jax.files.records import read_records
from catvec_jax.text.categories import Categories

Link = tuple[str, Label, Label]
"""A language, one of its categories, and a shared category that it stands for."""

_NAMES = ("lang", "category", "shared")


def read_links(source: Any) -> list[Link]:
    """Links from `(lang, category, shared)` tuples, or a table with columns of those names."""
    if isinstance(source, str | PathLike):
        source = Path(source)
    elif not hasattr(source, "columns"):
        source = [
            row if isinstance(row, Mapping) else dict(zip(_NAMES, row, strict=True))
            for row in source
        ]
    own, shared = (
        read_records(source, Columns(("lang",), name, lang="lang"), need_category=True)
        for name in _NAMES[1:]
    )
    links: list[Link] = []
    for left, right in zip(own, shared, strict=True):
        rows = zip(left.langs or (), left.categories, right.categories, strict=True)
        for row, (lang, categories, targets) in enumerate(rows):
            if not (lang and categories and targets):
                raise CatvecError(
                    f"The correspondence table has an empty cell at {left.place(row)}. "
                    "Each row needs a lang, a category and a shared category."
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
    mapped = {
        (lang, row): tuple(
            dict.fromkeys(
                shared
                for label in row
                for shared in table.get((lang, categories.path(label)), [label])
            )
        )
        for lang, row in set(zip(langs, rows, strict=True))
    }
    return [mapped[key] for key in zip(langs, rows, strict=True)]


def lang_key(lang: str) -> str:
    """The name under which a language or site is known: `JA` and ` ja` are `ja`."""
    return lang.strip().casefold()
