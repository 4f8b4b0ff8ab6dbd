"""The default model beside every peer: accuracy, calibration, and time from file to saved model."""

import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.peers import PEERS
from benchmarks.processes import catvec, folder_bytes, python
from benchmarks.results import Result, percent

SETS = ("uhtt-products", "bestbuy", "debian-en", "20newsgroups", "massive-en-ja", "thucnews-titles")
TOO_SLOW = {("uhtt-products", "word and character SVM")}


def run(data: Path) -> list[Result]:
    measured = {name: _measure(data, name) for name in SETS}
    accuracy, calibration, speed = [], [], []
    for name, m in measured.items():
        peers = [m.get(f"{peer} accuracy") for peer in PEERS]
        lead = m["accuracy"] - max(filter(None, peers))
        accuracy.append([name, *map(percent, (*peers, m["accuracy"], lead))])
        shares = (
            "precision",
            "leaf",
            "leaf precision",
            "svm coverage",
            "svm coverage at 95",
            "parent",
        )
        calibration.append([name, round(m["ece"], 3), *(percent(m[key]) for key in shares)])
        times = [m[key] for key in ("fastText train", "word SVM train", "first", "again")]
        ratios = [times[0] / times[2], times[0] / times[3], m["fastText predict"] / m["predict"]]
        speed.append([name, *(round(x, 1) for x in (*times, *ratios)), round(m["bytes"] / 1e6)])
    mean = np.mean([row[-1] for row in accuracy])
    return [
        Result(
            "accuracy",
            ["set", *PEERS, "catvec", "lead over the best"],
            accuracy,
            f"Per cent of test rows. The mean lead is {mean:.2f} points.",
        ),
        Result(
            "calibration",
            [
                *("set", "ECE", "precision", "answered at the leaf", "precision there"),
                *("SVM answers at that precision", "SVM answers at 95", "answered with a parent"),
            ],
            calibration,
            "Per cent, with `--precision 0.95`. The word SVM is given an advantage: its "
            "calibration (logistic, on its two highest scores) and its threshold are fitted on "
            "the test rows themselves.",
        ),
        Result(
            "training-time",
            [
                *("set", "fastText, s", "word SVM, s", "catvec, first run", "catvec, again"),
                *(
                    "fastText ÷ first",
                    "fastText ÷ again",
                    "predict: fastText ÷ catvec",
                    "model, MB",
                ),
            ],
            speed,
            "Wall time from starting the program to its saved model. The first run has an empty "
            "cache, so it compiles and, for Japanese, segments. Prediction is of all test texts "
            "in one call on a loaded model, tokenising included.",
        ),
    ]


def _measure(data: Path, name: str) -> dict[str, Any]:
    """The mean of each figure over the set's splits. ECE is over all their rows together."""
    from catvec_jax.inference.evaluation import calibration_error

    figures, confidence, right = defaultdict(list), [], []
    for train, test in datasets.splits(data, name):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            files = (
                datasets.write(train, folder / "train.jsonl.gz"),
                datasets.write(test, folder / "test.jsonl.gz"),
            )
            one, predictions = _catvec(files[0], test, folder)
            for peer in PEERS:
                if (name, peer) not in TOO_SLOW:
                    one |= _peer(peer, files, folder, one["leaf precision"])
        confidence += [p.confidence for p in predictions]
        right += [p.category == row["category"] for p, row in zip(predictions, test, strict=True)]
        print(name, one, file=sys.stderr, flush=True)
        for key, value in one.items():
            figures[key].append(value)
    means = {key: float(np.mean(values)) for key, values in figures.items()}
    return means | {"ece": calibration_error(np.array(confidence), np.array(right))}


def _catvec(train: Path, test: list[datasets.Row], folder: Path) -> tuple[dict[str, Any], list]:
    first, again = (
        catvec("train", train, "-o", folder / "m", cache=folder / "cache") for _ in range(2)
    )
    model, texts = catvec_jax.load(folder / "m"), datasets.column(test, "text")
    began = time.perf_counter()
    predictions = model.predict(texts)
    seconds = time.perf_counter() - began
    scores = model.evaluate(test, precision=0.95)
    figures = {
        "first": first.seconds,
        "again": again.seconds,
        "bytes": folder_bytes(folder / "m"),
        "predict": seconds,
        "accuracy": scores.accuracy,
        "precision": scores.at_precision.precision,
        "leaf": scores.at_precision.leaf_coverage,
        "leaf precision": scores.at_precision.leaf_precision,
        "parent": scores.at_precision.parent_coverage,
    }
    return figures, predictions


def _peer(peer: str, files: tuple[Path, Path], folder: Path, precision: float) -> dict[str, float]:
    timed = python("-m", "benchmarks.peers", peer, *files, folder)
    result = json.loads(timed.output)
    right = np.array(result["right"])
    figures = {
        f"{peer} accuracy": right.mean(),
        f"{peer} train": result["saved"] - timed.began,
        f"{peer} predict": result["predict"],
    }
    if peer == "word SVM":
        from sklearn.linear_model import LogisticRegression

        sure = LogisticRegression().fit(result["scores"], right).decision_function(result["scores"])
        running = np.cumsum(right[np.argsort(-sure)]) / np.arange(1, len(right) + 1)
        for key, wanted in (("svm coverage", precision), ("svm coverage at 95", 0.95)):
            figures[key] = (np.flatnonzero(running >= wanted).max(initial=-1) + 1) / len(right)
    return figures
