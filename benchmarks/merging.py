"""Merging categories with no data, and splitting them by an update, against training again."""

from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.datasets import Row, column
from benchmarks.results import Result, percent

SETS = ("bestbuy", "bigbasket", "mwpd-gpc")


def run(data: Path) -> list[Result]:
    rows = []
    for name in SETS:
        train, test = datasets.sample(data, name, None)
        rows += [[name, *row] for row in measure(train, test)]
    header = ["set", "change", "by `update`", "trained again"]
    return [Result("merging", header, rows, "Per cent of 2,000 test rows.")]


def measure(train: list[Row], test: list[Row]) -> list[list]:
    model, labels, found = catvec_jax.train(train), sorted(set(column(train, "category"))), []
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(labels) // 2) < 0.4)
    pairs = {labels[2 * n + 1]: labels[2 * n] for n in chosen}
    parents = {label: label.rpartition(" > ")[0] for label in labels}
    for change, new in (("each into its parent", parents), ("a fifth into a neighbour", pairs)):
        again, truth = catvec_jax.train(_refiled(train, new)), _refiled(test, new)
        found.append(
            [
                change,
                *(
                    percent(one.evaluate(truth).accuracy)
                    for one in (model.update(rename=dict.fromkeys(labels) | new), again)
                ),
            ]
        )
    split = again.update([row for row in train if row["category"] in pairs])
    found.append(
        ["those split off again", *(percent(one.evaluate(test).accuracy) for one in (split, model))]
    )
    return found


def _refiled(rows: list[Row], new: dict[str, str]) -> list[Row]:
    return [row | {"category": new.get(row["category"], row["category"])} for row in rows]
