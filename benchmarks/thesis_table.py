"""The thesis's table: model by output layer by optimiser, each at its default rate."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import peers
from benchmarks.datasets import column, load
from benchmarks.results import Result, percent
from benchmarks.timing import Prepared
from catvec_jax.inference.ranking import Rule
from catvec_jax.settings import MODEL_NAMES, OPTIMIZERS
from catvec_jax.text.tokenizer import is_word, tokenize

EPOCHS = {"uhtt-products": 5, "livedoor": 2}


def run(data: Path) -> list[Result]:
    return [table(data, name) for name in EPOCHS]


def table(data: Path, name: str) -> Result:
    epochs = EPOCHS[name]
    train, test = load(data, name, "train"), load(data, name, "test")
    texts, queries = (tokenize(column(rows, "text"), "mecab").texts() for rows in (train, test))
    labels, truth = column(train, "category"), column(test, "category")
    tfidf = TfidfVectorizer(analyzer=lambda text: list(filter(is_word, text)), sublinear_tf=True)
    classes, true = peers.number(labels, truth)
    items = tfidf.fit_transform(texts)
    baseline = np.mean(peers.vote(tfidf.transform(queries), items, classes, (1,))[0] == true)
    prepared, rows = Prepared(texts, labels), []
    for model in MODEL_NAMES[1:9]:
        trained = (prepared.train(model=model, optimizer=o, epochs=epochs)[0] for o in OPTIMIZERS)
        scores = (replace(one, rule=Rule(1)).evaluate(queries, truth) for one in trained)
        rows.append([model, *(percent(score.accuracy) for score in scores)])
        print(name, rows[-1], file=sys.stderr, flush=True)
    note = (
        f"{name}: accuracy in per cent by one neighbour on all {len(test):,} test rows, after "
        f"{epochs} epochs at 128 dimensions. "
        f"TF-IDF 1-NN on the same words gives {percent(baseline)}."
    )
    return Result(f"thesis-{name}", ["model", *OPTIMIZERS], rows, note)
