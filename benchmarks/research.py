"""A user's model beside a built-in one, and the thesis's method beside our departures."""

import runpy
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks.datasets import load
from benchmarks.results import Result, percent

TREES = ("bestbuy", "bigbasket", "mwpd-gpc")
SEEDS, ROWS = range(3), 2048
EXAMPLE = Path(__file__).parents[1] / "examples" / "ancestors.py"


def run(data: Path) -> list[Result]:
    return [ancestors(data), preset(data)]


def ancestors(data: Path) -> Result:
    members, table = ("cv-dbow-neg", runpy.run_path(str(EXAMPLE))["ANCESTORS"]), []
    for name in TREES:
        train, test = (load(data, name, part) for part in ("train", "test"))
        for rule, neighbours in (("one neighbour", 1), ("20 neighbours", None)):
            options = {"neighbours": neighbours, "validation": 0}
            scores = [
                [
                    catvec_jax.train(train, model=one, seed=seed, **options).evaluate(test).accuracy
                    for seed in SEEDS
                ]
                for one in members
            ]
            table.append([name, rule, *map(percent, np.mean(scores, axis=1))])
    note = "Accuracy in per cent on all test rows, as a mean over three seeds."
    return Result("ancestors", ["set", "rule", "cv-dbow-neg", "ancestors' sum"], table, note)


def preset(data: Path) -> Result:
    rows, test = (load(data, "bestbuy", part) for part in ("train", "test"))
    train = [rows[row] for row in np.random.default_rng(0).permutation(len(rows))[:ROWS]]
    settings = {"dim": 300, "epochs": 30, "neighbours": 1, "validation": 0}
    methods = {
        "`--preset thesis`": {"preset": "thesis"},
        "its settings, with our departures": settings | {"optimizer": "adagrad"},
        "those, with the default optimiser": settings,
    }
    models, table = ("ev-dbow-neg", "cv-dbow-neg"), []
    for name, options in methods.items():
        trained = (catvec_jax.train(train, model=model, **options) for model in models)
        table.append([name, *(percent(model.evaluate(test).accuracy) for model in trained)])
    note = (
        f"Accuracy in per cent by one neighbour on all {len(test):,} of bestbuy's test rows, after "
        f"30 epochs on {ROWS:,} training rows at 300 dimensions."
    )
    return Result("preset", ["method", *models], table, note)
