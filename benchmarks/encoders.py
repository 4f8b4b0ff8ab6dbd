"""The choice of the encoder that `english` names, on rows of the training files alone."""

import time
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.results import Result, percent

SETS = ("bestbuy", "bigbasket", "banking77")
ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
)


def run(data: Path) -> list[Result]:
    found: dict[str, list] = {encoder: [] for encoder in ENCODERS}
    for name in SETS:
        rows = datasets.load(data, name, "train")
        rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]
        tree, train, held = (
            sorted(set(datasets.column(rows, "category"))),
            rows[:3000],
            rows[3000:5000],
        )
        for encoder in ENCODERS:
            full = catvec_jax.train(train, pretrained=encoder).evaluate(held).accuracy
            began = time.process_time()
            bare = catvec_jax.train(tree=tree, pretrained=encoder).evaluate(held).accuracy
            found[encoder].append((bare, full, time.process_time() - began))
    means = {encoder: np.mean(own, 0) for encoder, own in found.items()}
    table = [
        [encoder, percent(bare), percent(full), round(seconds / means[ENCODERS[0]][2], 1)]
        for encoder, (bare, full, seconds) in means.items()
    ]
    header = ["encoder", "from names alone", "from 3,000 rows", "processor time, as a ratio"]
    return [
        Result(
            "encoders",
            header,
            table,
            f"Per cent of 2,000 validation rows: the mean of {', '.join(SETS)}.",
        )
    ]
