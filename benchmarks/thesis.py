"""The thesis's claim on real products: the category model against the entity model and peers."""

import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets, peers
from benchmarks.datasets import column, load, words
from benchmarks.gensim_peer import Gensim
from benchmarks.processes import catvec
from benchmarks.results import Result, percent

NAME, VOTERS, HELD = "uhtt-products", (1, 5, 20), 4000


def run(data: Path) -> list[Result]:
    train, test = load(data, NAME, "train"), load(data, NAME, "test")
    classes, truth = peers.number(column(train, "category"), column(test, "category"))
    texts, rows = column(test, "text"), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trained = catvec(
            "train",
            datasets.path(data, NAME, "train"),
            "-o",
            folder / "m",
            "--model",
            "cv-dbow-neg",
        )
        scored = catvec("evaluate", folder / "m", datasets.path(data, NAME, "test"), "--json")
        category = catvec_jax.load(folder / "m")
        began = time.perf_counter()
        category.embed(texts)
        ours = time.perf_counter() - began
        entity = catvec_jax.train(train, model="ev-dbow-neg")
        validated = json.loads(scored.output)["accuracy"], entity.evaluate(test).accuracy
        for model, accuracy in zip((category, entity), validated, strict=True):
            name = model.members[0].name
            one = catvec_jax.train(train, model=name, neighbours=1, validation=0).evaluate(test)
            rows.append([name, percent(one.accuracy), percent(accuracy), model.rule.neighbours])

    tokens = [words(text) for text in column(train, "text")]
    with closing(Gensim(tokens, dm=0, epochs=20, sample=1e-3)) as gensim:
        gensim.train()
        began = time.perf_counter()
        inferred = gensim.infer(list(map(words, texts)))
        theirs = time.perf_counter() - began
        by_gensim = list(map(peers.unit, (gensim.items(), gensim.infer(tokens[:HELD]), inferred)))
    tfidf = peers.tfidf(dtype=np.float32)
    items = tfidf.fit_transform(column(train, "text"))
    spaces = {
        "TF-IDF": (items, items[:HELD], tfidf.transform(texts)),
        "gensim Doc2Vec": by_gensim,
    }
    for name, (items, held, queries) in spaces.items():
        trials = peers.vote(held, items[HELD:], classes[HELD:], VOTERS)
        k = VOTERS[int(np.argmax([(answers == classes[:HELD]).mean() for answers in trials]))]
        scores = (
            (answers == truth).mean() for answers in peers.vote(queries, items, classes, (1, k))
        )
        rows.append([name, *map(percent, scores), k])
    note = (
        f"Accuracy in per cent on {NAME}. `catvec train --model cv-dbow-neg` and `catvec evaluate` "
        f"took {trained.seconds + scored.seconds:.0f} s together with an empty cache, in at most "
        f"{max(trained.peak_bytes, scored.peak_bytes) / 1e9:.2f} GB. On the test texts, `embed` "
        f"was {theirs / ours:.0f} times as fast as `infer_vector`, tokenising included."
    )
    return [
        Result("thesis", ["method", "one neighbour", "validated", "neighbours chosen"], rows, note)
    ]
