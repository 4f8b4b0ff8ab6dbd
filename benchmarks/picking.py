"""Labelling the rows that `pick` chooses, against labelling rows at random."""

from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.datasets import column
from benchmarks.results import Result, percent

SETS = ("bestbuy", "bigbasket", "banking77", "mwpd-gpc")
ROUNDS, SEEDS = (200, 200, 200), 3


def run(data: Path) -> list[Result]:
    rows = []
    for name in SETS:
        pool, test = datasets.sample(data, name, 6_000)
        tree, unlabelled = sorted(set(column(pool + test, "category"))), column(pool, "text")
        for encoder in (None, "english"):
            start = model = catvec_jax.train(tree=tree, pretrained=encoder)
            draws = (
                np.random.default_rng(seed).permutation(len(pool))[:1000] for seed in range(SEEDS)
            )
            random = [
                start.update([pool[row] for row in some]).evaluate(test).accuracy for some in draws
            ]
            for count in ROUNDS:
                picks = catvec_jax.pick(model, unlabelled, count)
                model = model.update([pool[one.row] for one in picks])
            rows.append(
                [name, encoder, percent(np.mean(random)), percent(model.evaluate(test).accuracy)]
            )
            print(rows[-1], flush=True)
    note = (
        f"Per cent of test rows. Random rows are the mean of {SEEDS} draws. Picked ones "
        "come in three rounds of `pick` and `update`, from the tree alone."
    )
    return [Result("picking", ["set", "--pretrained", "1,000 at random", "600 picked"], rows, note)]
