"""The default model's accuracy and calibration, beside the stored figures of `peer_accuracy`."""

import tempfile
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets, results
from benchmarks.peers import PEERS
from benchmarks.processes import catvec
from benchmarks.results import Result, percent
from catvec_jax.inference.evaluation import calibration_error


def run(data: Path) -> list[Result]:
    accuracy, calibration = [], []
    for name, *peers, coverage in results.stored()["peers"].rows:
        error, ours, *shares = _measure(data, name)
        lead = round(100 * ours - max(filter(None, peers)), 1) + 0.0
        accuracy.append([name, *peers, percent(ours), lead])
        calibration.append([name, round(error, 3), *map(percent, shares), coverage])
    mean = np.mean([row[-1] for row in accuracy])
    header = ["set", "ECE", "precision", "answered at the leaf", "precision there"]
    return [
        Result(
            "accuracy",
            ["set", *PEERS, "catvec", "lead over the best"],
            accuracy,
            f"Per cent of test rows. The mean lead is {mean:.2f} points.",
        ),
        Result(
            "calibration",
            [*header, "answered with a parent", "SVM answers at 95"],
            calibration,
            "Per cent, with `--precision 0.95`. The word SVM is given an advantage: its "
            "calibration (logistic, on its two highest scores) and its threshold are fitted on "
            "the test rows themselves.",
        ),
    ]


def _measure(data: Path, name: str) -> list[float]:
    """ECE over the rows of all the set's splits, then the mean of each other figure."""
    figures, confidence, right = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for train, test in datasets.splits(data, name):
            file = datasets.write(train, folder / "train.jsonl.gz")
            catvec("train", file, "-o", folder / "m", cache=folder / "cache")
            model = catvec_jax.load(folder / "m")
            scores, answers = model.evaluate(test, precision=0.95), model.predict(test)
            at = scores.at_precision
            shares = at.precision, at.leaf_coverage, at.leaf_precision, at.parent_coverage
            figures.append([scores.accuracy, *shares])
            confidence += [answer.confidence for answer in answers]
            right += [a.category == row["category"] for a, row in zip(answers, test, strict=True)]
    return [calibration_error(np.array(confidence), np.array(right)), *np.mean(figures, 0).tolist()]
