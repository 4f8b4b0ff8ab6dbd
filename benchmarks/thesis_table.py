"""The thesis's table: model by output layer by optimiser, each at its default rate."""

import sys
from pathlib import Path

import jax
import numpy as np

import catvec_jax
from benchmarks import peers
from benchmarks.datasets import column, load
from benchmarks.results import Result, percent
from catvec_jax.data.tokenizer import tokenize
from catvec_jax.settings import OPTIMIZERS

SETS = {"uhtt-products": 5, "livedoor": 3}
"""And their epochs."""
TEST_ROWS = 2000


def run(data: Path) -> list[Result]:
    return [table(data, name) for name in SETS]


def table(data: Path, name: str) -> Result:
    train, test = load(data, name, "train"), load(data, name, "test")[:TEST_ROWS]
    texts, queries = (tokenize(column(rows, "text"), "mecab").texts() for rows in (train, test))
    labels, truth = column(train, "category"), column(test, "category")
    tfidf = peers.tfidf(analyzer=lambda text: [word for word in text if word.isalnum()]).set_params(
        tokenizer=None
    )
    classes, true = peers.number(labels, truth)
    items = tfidf.fit_transform(texts)
    baseline = np.mean(peers.vote(tfidf.transform(queries), items, classes, (1,))[0] == true)
    rows = []
    for model in (
        f"{m}-{o}" for m in ("ev-dm", "cv-dm", "ev-dbow", "cv-dbow") for o in ("neg", "hs")
    ):
        settings = {"model": model, "epochs": SETS[name], "neighbours": 1, "validation": 0}
        trained = (
            catvec_jax.train(texts, labels, optimizer=name, **settings) for name in OPTIMIZERS
        )
        rows.append([model, *(percent(one.evaluate(queries, truth).accuracy) for one in trained)])
        jax.clear_caches()  # a process can hold only so many compiled programs
        print(name, rows[-1], file=sys.stderr, flush=True)
    note = (
        f"{name}: accuracy in per cent by one neighbour on {len(test):,} test rows, after "
        f"{SETS[name]} epochs at 128 dimensions. "
        f"TF-IDF 1-NN on the same words gives {percent(baseline)}."
    )
    return Result(f"thesis-{name}", ["model", *OPTIMIZERS], rows, note)
