"""The formats of fastText and category2vec: one item a line, and no header."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files.formats.streams import numbered_lines
from catvec_jax.files.table import Table

LABEL = "__label__"
_SPACES = re.compile("[ \t\v\f\0]+")  # what fastText splits on: no wide or no-break space


def read_fasttext(texts: Iterable[str], name: str) -> Iterator[Table]:
    """Columns `text` and `category`. A word that starts with `__label__` is a category."""
    for lines, numbers in numbered_lines(texts, name):
        columns: dict[str, list[Any]] = {"text": [], "category": []}
        for line in lines:
            if line.startswith(LABEL) and line.count(LABEL) == 1:
                label, *words = _SPACES.split(line.rstrip(), 1)
                labels = [label.removeprefix(LABEL)]
            else:
                words = _SPACES.split(line.strip())
                labels = [word.removeprefix(LABEL) for word in words if word.startswith(LABEL)]
                words = [word for word in words if not word.startswith(LABEL)]
            columns["text"].append(" ".join(words))
            columns["category"].append(labels[0] if len(labels) == 1 else labels or None)
        yield Table(columns, name, numbers, "line")


def read_category2vec(texts: Iterable[str], name: str) -> Iterator[Table]:
    """Columns `category`, `entity` and `text`, a list of tokens."""
    for lines, numbers in numbered_lines(texts, name):
        rows = [line.rstrip("\r\n").split("\t") for line in lines]
        for number, row in zip(numbers, rows, strict=True):
            if len(row) < 2:
                raise CatvecError(
                    f"{name}, line {number} has no tab: {row[0][:80]!r}. "
                    "Write category, entity and tokens with tabs between them."
                )
        columns: dict[str, list[Any]] = {
            "category": [row[0] for row in rows],
            "entity": [row[1] for row in rows],
            "text": [list(filter(None, row[2:])) for row in rows],
        }
        yield Table(columns, name, numbers, "line")
