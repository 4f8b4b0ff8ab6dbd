"""The data folder: `NAME/train.jsonl.gz` and `NAME/test.jsonl.gz`, with `text` and `category`."""

import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

Row = dict[str, Any]

_CJK = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_CJK}]|[^\W{_CJK}]+")


def path(data: Path, name: str, split: str) -> Path:
    return data / name / f"{split}.jsonl.gz"


def load(data: Path, name: str, split: str) -> list[Row]:
    return read(path(data, name, split))


def read(file: Path) -> list[Row]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write(rows: list[Row], file: Path) -> Path:
    with gzip.open(file, "wt", 1, "utf-8") as lines:
        lines.writelines(json.dumps(row) + "\n" for row in rows)
    return file


def words(text: str) -> list[str]:
    """The peers' tokens: lower-cased `\\w+` runs, and single Chinese or Japanese characters."""
    return _WORD.findall(text.lower())


def column(rows: list[Row], name: str) -> list[Any]:
    return [row[name] for row in rows]


def splits(data: Path, name: str) -> Iterator[tuple[list[Row], list[Row]]]:
    """The set's own split or, where its test file has under 2,000 rows, five folds of all rows."""
    train, test = load(data, name, "train"), load(data, name, "test")
    if len(test) >= 2000:
        yield train, test
        return
    rows = train + test
    fold = np.random.default_rng(0).permutation(len(rows)) % 5
    for held in range(5):
        rest = [row for row, own in zip(rows, fold, strict=True) if own != held]
        yield rest, [row for row, own in zip(rows, fold, strict=True) if own == held]


def sample(data: Path, name: str, rows: int | None) -> tuple[list[Row], list[Row]]:
    """So many training rows in random order, or all, and 2,000 test rows.

    A smaller test file is made up with training rows, which are then not trained on.
    """
    rng = np.random.default_rng(0)
    train, test = (
        [part[i] for i in rng.permutation(len(part))]
        for part in (load(data, name, "train"), load(data, name, "test"))
    )
    lacking = max(2000 - len(test), 0)
    return train[lacking:][:rows], test[:2000] + train[:lacking]
