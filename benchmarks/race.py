"""The default model against fastText's fastest good setting: training, and then prediction."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks import datasets, results
from benchmarks.processes import catvec, folder_bytes, python
from benchmarks.results import Result, percent

SETS = (
    *("bigbasket", "bestbuy", "thucnews-titles", "banking77", "mwpd-gpc"),
    *("20newsgroups", "massive-en-ja", "debian-en", "uhtt-products"),
)
JAPANESE = {"massive-en-ja"}
SETTINGS = {"hs": (5, 10, 25, 50), "ns": (5, 10, 25), "softmax": (5, 10, 25)}
"""Each loss, and its epochs. The last is fastText's usual best."""
ROUNDS, LONG = 3, 40
"""A race whose fastText takes over 40 s has one round."""
HEADER = [
    *("set", "fastText's setting", "fastText, %", "catvec, %", "fastText, s", "first run", "again"),
    *("fastText ÷ first", "fastText ÷ again", "predict: fastText ÷ catvec", "MB"),
]
NOTE = (
    "Wall time from starting the program to its saved model, on both sides, as medians of "
    f"{ROUNDS} alternated rounds (one where fastText takes over {LONG} s). A first run has an "
    "empty cache. Prediction is of all test texts in one call, tokenising included: fastText's "
    f"uses one core, and ours both. On {SETS[-1]}, the softmax was tried for 5 epochs only."
)

_PREDICT = """import sys, time, json, catvec_jax; from benchmarks.datasets import *
model, test = catvec_jax.load(sys.argv[1]), read(Path(sys.argv[2]))
texts, began = column(test, "text"), time.perf_counter()
answers = model.predict(texts)
seconds = time.perf_counter() - began
right = [a.category == row["category"] for a, row in zip(answers, test)]
print(json.dumps({"predict": seconds, "right": right}))
"""


class Run(NamedTuple):
    seconds: float
    predict: float
    accuracy: float


def run(data: Path) -> list[Result]:
    rows = []
    for name in SETS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(_race(data, name, Path(folder)))
        print(rows[-1], file=sys.stderr, flush=True)
    return [Result("training-time", HEADER, rows, NOTE)]


def _race(data: Path, name: str, folder: Path) -> list:
    train, test = (datasets.path(data, name, split) for split in ("train", "test"))
    setting, trial = _fastest_good(data, name, folder)
    theirs, firsts, agains, predictions = [], [], [], []
    for number in range(1 if trial.seconds > LONG else ROUNDS):
        cache = folder / f"cache {number}"
        firsts.append(catvec("train", train, "-o", folder / "m", cache=cache).seconds)
        agains.append(catvec("train", train, "-o", folder / "m", cache=cache).seconds)
        ours = json.loads(python("-c", _PREDICT, folder / "m", test, cache=cache).output)
        predictions.append(ours["predict"])
        again = trial.seconds <= LONG or name in JAPANESE
        theirs.append(_fasttext(data, name, folder, *setting) if again else trial)
    peer, first, second = Run(*np.median(theirs, 0)), median(firsts), median(agains)
    figures = peer.seconds, first, second, peer.seconds / first, peer.seconds / second
    return [
        *(name, "{}, {} epochs".format(*setting), percent(peer.accuracy)),
        percent(np.mean(ours["right"])),
        *(round(float(x), 1) for x in (*figures, peer.predict / median(predictions))),
        round(folder_bytes(folder / "m") / 1e6),
    ]


def _fastest_good(data: Path, name: str, folder: Path) -> tuple[tuple[str, int], Run]:
    """The fastest setting within a point of the best. The test rows choose, in fastText's favour.

    The usual best takes ten minutes on the largest set, so there its accuracy is the stored one,
    and the softmax is tried for 5 epochs only.
    """
    cache, peers = folder / "trials", results.stored()["peers"]  # a cache spares segmenting again
    tried: dict[tuple[str, int], Run] = {}
    if name == SETS[-1]:
        best = next(row for row in peers.rows if row[0] == name)[peers.header.index("fastText")]
    else:
        if name in JAPANESE:
            _fasttext(data, name, folder, "hs", 1, cache)
        tried["softmax", 25] = _fasttext(data, name, folder, "softmax", 25, cache)
        best = 100 * tried["softmax", 25].accuracy
    for loss, counts in SETTINGS.items():
        for epochs in counts[:1] if (name, loss) == (SETS[-1], "softmax") else counts:
            trial = tried.get((loss, epochs)) or _fasttext(data, name, folder, loss, epochs, cache)
            tried[loss, epochs] = trial
            best = max(best, 100 * trial.accuracy)
            good = [one.seconds for one in tried.values() if 100 * one.accuracy >= best - 1]
            if good and trial.seconds >= min(good):
                break
    good_ones = [pair for pair in tried.items() if 100 * pair[1].accuracy >= best - 1]
    return min(good_ones or [*tried.items()][-1:], key=lambda pair: pair[1].seconds)


def _fasttext(
    data: Path, name: str, folder: Path, loss: str, epochs: int, cache: Path | None = None
) -> Run:
    options = json.dumps({"loss": loss, "epochs": epochs, "japanese": name in JAPANESE})
    files = (datasets.path(data, name, split) for split in ("train", "test"))
    timed = python("-m", "benchmarks.peers", "fastText", *files, folder, options, cache=cache)
    result = json.loads(timed.output)
    return Run(result["saved"] - timed.began, result["predict"], float(np.mean(result["right"])))
