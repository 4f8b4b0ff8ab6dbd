"""A generated catalogue of the thesis's size through `catvec train`, beside the first release."""

import sys
import tempfile
from pathlib import Path

from benchmarks import generated, release
from benchmarks.processes import catvec
from benchmarks.results import Result

ITEMS, CATEGORIES = 2_500_000, 21_764


def run(data: Path) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train = generated.write(folder / "train.tsv", ITEMS, CATEGORIES)
        test = generated.write(folder / "test.tsv", ITEMS // 50, CATEGORIES, seed=1)
        runs, scores = [], []
        for own, source in reversed(release.both_sides(folder)):
            runs.insert(0, (catvec("train", train, "-o", own / "m", source=source),))
            scores.insert(0, release.accuracy(own / "m", test, source))
            print(own.name, runs[0][0][:2], scores[0], file=sys.stderr, flush=True)
    rows = [[ITEMS, *release.compared(*runs), *scores]]
    header = ["items", *release.COLUMNS, f"{release.RELEASE}, accuracy", "now, accuracy"]
    note = f"{CATEGORIES:,} categories and 36 words an item. The test file is a fiftieth the size."
    return [Result("scale", header, rows, note)]
