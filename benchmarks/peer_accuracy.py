"""Every peer's accuracy. No change to catvec moves these, and they take half an hour."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.peers import PEERS
from benchmarks.processes import python
from benchmarks.results import Result, percent

SETS = ("uhtt-products", "bestbuy", "debian-en", "20newsgroups", "massive-en-ja", "thucnews-titles")
TOO_SLOW = {("uhtt-products", "word and character SVM")}
COVERAGE = "SVM answers at 95"


def run(data: Path) -> list[Result]:
    columns, rows = [*PEERS, COVERAGE], []
    for name in SETS:
        figures = _measure(data, name)
        rows.append(
            [name, *(percent(np.mean(figures[c])) if figures[c] else None for c in columns)]
        )
    return [Result("peers", ["set", *columns], rows)]


def _measure(data: Path, name: str) -> dict[str, list[float]]:
    """Each figure, for each of the set's splits."""
    figures = defaultdict(list)
    for train, test in datasets.splits(data, name):
        with tempfile.TemporaryDirectory() as folder:
            parts = (train, "train.jsonl.gz"), (test, "test.jsonl.gz")
            files = [datasets.write(rows, Path(folder, file)) for rows, file in parts]
            for peer in (peer for peer in PEERS if (name, peer) not in TOO_SLOW):
                result = json.loads(python("-m", "benchmarks.peers", peer, *files, folder).output)
                figures[peer].append(np.mean(result["right"]))
                if peer == "word SVM":
                    figures[COVERAGE].append(_coverage(result["scores"], np.array(result["right"])))
    return figures


def _coverage(scores: list, right: np.ndarray) -> float:
    """The most rows that can be answered at a precision of 95 %."""
    from sklearn.linear_model import LogisticRegression

    sure = LogisticRegression().fit(scores, right).decision_function(scores)
    running = np.cumsum(right[np.argsort(-sure)]) / np.arange(1, len(right) + 1)
    return (np.flatnonzero(running >= 0.95).max(initial=-1) + 1) / len(right)
