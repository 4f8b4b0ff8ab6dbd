"""Whether validation and confidence hold: on size variants, real sets, and text from outside."""

from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks.datasets import column, load
from benchmarks.generated import size_variants
from benchmarks.results import Result, percent

SETS = ("bestbuy", "bigbasket", "banking77", "mwpd-gpc", "massive-en-ja", "thucnews-titles")
SETS += ("20newsgroups", "debian-en", "uhtt-products")
OUTSIDE = ("Video Games", "Musical Instruments", "Cameras & Camcorders", "Computers & Tablets")


def run(data: Path) -> list[Result]:
    return [outside(data), held_out(data)]


def held_out(data: Path) -> Result:
    sets = {f"size variants, {n} of each": size_variants(n) for n in (1, 3, 10)}
    table = []
    for name in (*sets, *SETS):
        train, test = sets.get(name) or (load(data, name, part) for part in ("train", "test"))
        model = catvec_jax.train(train)
        scores = model.evaluate(test, precision=0.95)
        kept = scores.at_precision
        figures = model.summary.validation_accuracy, scores.accuracy
        figures += kept.leaf_coverage, kept.parent_coverage, kept.precision or 0
        table.append([name, *map(percent, figures), round(scores.ece, 3)])
    header = ["set", "held-out accuracy", "test accuracy", "leaves at 0.95", "parents at 0.95"]
    note = (
        "In per cent, but for the calibration error. The size variants are generated: 20 "
        "categories of 1, 3 or 10 product lines, whose items differ only in their numbers."
    )
    return Result("held-out", [*header, "their precision", "ECE"], table, note)


def outside(data: Path) -> Result:
    train, test = (load(data, "bigbasket", part) for part in ("train", "test"))
    strangers = [
        row for row in load(data, "bestbuy", "test") if row["category"].startswith(OUTSIDE)
    ]
    table = []
    for seed in range(3):
        model = catvec_jax.train(train, text=["brand", "text"], seed=seed)
        answers = (
            model.predict(rows, precision=0.95) for rows in (test, column(strangers, "text"))
        )
        table.append(
            [seed, *(percent(np.mean([p.category is not None for p in a])) for a in answers)]
        )
    note = (
        "Rows answered at `--precision 0.95`, parents included, in per cent, by a model of "
        f"bigbasket's brands and names. The outsiders are bestbuy's {len(strangers)} test rows of "
        "video games, instruments, cameras and computers."
    )
    return Result("outside", ["seed", "its own test rows", "outsiders"], table, note)
