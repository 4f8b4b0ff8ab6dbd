"""Training speed against gensim's `corpus_file` mode on all cores, with the same settings."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import peers
from benchmarks.datasets import column, load, words
from benchmarks.gensim_peer import Gensim
from benchmarks.results import Result, percent
from benchmarks.timing import Prepared
from catvec_jax.inference.ranking import Rule

MODES = {
    "ev-dbow-neg": {"dm": 0, "epochs": 10},
    "ev-dbow-hs": {"dm": 0, "hs": 1, "negative": 0, "epochs": 5},
    "ev-dm-neg": {"dm": 1, "epochs": 5},
    "ev-dm-hs": {"dm": 1, "hs": 1, "negative": 0, "epochs": 5},
    "skipgram-neg": {"sg": 1, "epochs": 5},
    "cbow-neg": {"sg": 0, "epochs": 5},
}
TEST_ROWS = 1000


def run(data: Path) -> list[Result]:
    entries = [(mode, dim) for dim in (128, 300) for mode in MODES]
    return [race(data, name, entries) for name in ("uhtt-products", "20newsgroups")]


def race(data: Path, name: str, entries: list[tuple[str, int]]) -> Result:
    train, test = load(data, name, "train"), load(data, name, "test")[:TEST_ROWS]
    texts, queries = ([words(row["text"]) for row in rows] for rows in (train, test))
    labels, truth = column(train, "category"), column(test, "category")
    prepared, (classes, true) = Prepared(texts, labels), peers.number(labels, truth)
    rows = []
    for mode, dim in entries:
        settings, theirs = MODES[mode], list[float]()
        with closing(Gensim(texts, vector_size=dim, **settings)) as gensim:
            model, ours = prepared.train(
                lambda theirs=theirs, gensim=gensim: theirs.append(gensim.epoch()),
                model=mode,
                dim=dim,
                epochs=settings["epochs"],
                min_count=2,
            )
            if "sg" in settings:
                vectors = gensim.pooled(queries), gensim.pooled(texts)
            else:
                vectors = gensim.infer(queries), gensim.items()
        goal = np.mean(peers.vote(*map(peers.unit, vectors), classes, (1,))[0] == true)
        accuracy = replace(model, rule=Rule(1)).evaluate(queries, truth).accuracy
        each = median(theirs[1:]), median(ours[1:])
        rates = [round(sum(map(len, texts)) / time / 1e6, 2) for time in each]
        ratios = [round(each[0] / each[1], 1), round(sum(theirs) / sum(ours), 1)]
        rows.append([mode, dim, len(ours), *rates, *ratios, percent(goal), percent(accuracy)])
        print(name, rows[-1], file=sys.stderr, flush=True)
    header = ["model", "dim", "epochs", "gensim, M words/s", "catvec", "ratio", "with start-up"]
    header += ["gensim, accuracy", "catvec"]
    note = (
        f"{name}, {sum(map(len, texts)) / len(texts):.0f} words a text. "
        f"Accuracy is by one neighbour on {TEST_ROWS:,} test rows."
    )
    return Result(f"throughput-{name}", header, rows, note)
