"""Every interface on a small and a large input, start-up included."""

import json
import re
import tempfile
import time
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.processes import catvec, python
from benchmarks.results import Result

_LOAD = """import sys, catvec_jax; from pathlib import Path; from benchmarks.datasets import *
train, test = (read(Path(name)) for name in sys.argv[1:])
X, y, queries = column(train, "text"), column(train, "category"), column(test, "text")
"""
SCRIPTS = {
    "Python: `train`, `predict`": "catvec_jax.train(X, y).predict(queries)",
    "`CatvecClassifier`": "catvec_jax.CatvecClassifier().fit(X, y).predict(queries)",
    "`CatvecTransformer`": "catvec_jax.CatvecTransformer().fit(X, y).transform(queries)",
}


def run(data: Path) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        small = (datasets.path(data, "cora", split) for split in ("train", "test"))
        large = (_sentences(data, split, Path(scratch)) for split in ("train", "test"))
        columns = [_time(*small), _time(*large)]
        count = len(datasets.read(Path(scratch, "train.jsonl.gz")))
    rows = [[name, *(round(column[name], 2) for column in columns)] for name in columns[0]]
    note = (
        "Seconds, but for the last row. The large file has each sentence of tibkat-subjects, of "
        "mwpd-gpc's descriptions and of debian-en under its text's first category. Commands other "
        "than the first find their compiled code in the cache. Python programs compile anew, read "
        "the files, fit and then predict or transform. `communities` is [below](#communities)."
    )
    return [Result("interfaces", ["", "cora", f"{count:,} sentences"], rows, note)]


def _sentences(data: Path, split: str, folder: Path) -> Path:
    """A large file of real text, with thousands of categories. Nothing was tuned on this mix."""
    sources = {"tibkat-subjects": "text", "mwpd-gpc": "description", "debian-en": "text"}
    rows = [
        {"text": sentence, "category": f"{name} > {np.ravel(row['category'])[0]}"}
        for name, field in sources.items()
        for row in datasets.load(data, name, split)
        for sentence in re.split(r"(?<=\.)\s+", row[field] or "")
        if sentence
    ]
    return datasets.write(rows, folder / f"{split}.jsonl.gz")


def _time(train: Path, test: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model, texts = folder / "m", datasets.column(datasets.read(test), "text")
        rows, tree, renames = datasets.read(train), folder / "tree.txt", folder / "renames.jsonl.gz"
        labels = sorted(set(datasets.column(rows, "category")))
        # Some labels are only codes, so each name gets a few words of a row.
        about = {row["category"]: " ".join(datasets.words(row["text"])[:3]) for row in rows}
        tree.write_text("\n".join(f"{own} {about[own]}" for own in labels), encoding="utf-8")
        datasets.write([{"old": labels[0], "new": labels[1]}], renames)
        some = datasets.write(rows[:100], folder / "some.jsonl.gz")
        commands = {
            "`train`, first run": ("train", train, "-o", model),
            "`train`, again": ("train", train, "-o", model),
            "`predict`": ("predict", model, test, "-o", folder / "out.csv"),
            "`predict --explain`": ("predict", model, test, "--explain", "-o", folder / "out.csv"),
            "`evaluate`": ("evaluate", model, test),
            "`embed`": ("embed", model, test, "-o", folder / "out.npy"),
            "`similar`": ("similar", model, texts[0]),
            "`export`": ("export", model, "-o", folder / "words.txt"),
            "`report`": ("report", model, test, "-o", folder / "report.html"),
            "`update` with the test file": ("update", model, test, "-o", folder / "updated"),
            "`join`, of two copies": ("join", model, model, "-o", folder / "joined"),
            "`update --rename`": ("update", model, "--rename", renames, "-o", folder / "renamed"),
            "`update --forget`, 100 rows": (
                "update",
                model,
                "--forget",
                some,
                "-o",
                folder / "less",
            ),
            "`predict` to a workbook": ("predict", model, test, "-o", folder / "out.xlsx"),
            "`similar --rows`": ("similar", model, "--rows", test, "-o", folder / "out.csv"),
            "`pick`": ("pick", model, test, "-o", folder / "out.csv"),
            "`match`, to its own tree": ("match", tree, tree, "-o", folder / "out.csv"),
            "`train --tree`": ("train", "--tree", tree, "-o", folder / "bare"),
            "`duplicates`": ("duplicates", train, "-o", folder / "out.csv"),
            "`info`": ("info", model),
            "`shrink`": ("shrink", model, "-o", folder / "small"),
            "`predict`, shrunk": ("predict", folder / "small", test, "-o", folder / "out.csv"),
            "`audit`": ("audit", train, "-o", folder / "audit.csv"),
            "`keywords`": ("keywords", train),
            "`usage`": ("usage", train),
        }
        times = {}
        for key, command in commands.items():
            times[key] = catvec(*command, cache=folder / "cache").seconds
            print(key, round(times[key], 1), flush=True)
        times |= {
            key: python("-c", _LOAD + script, train, test).seconds
            for key, script in SCRIPTS.items()
        }
        reading = python("-c", _READ, train)
        times["reading and tokenising, within `train`"] = json.loads(reading.output)
        loaded, each = catvec_jax.load(model), []
    for text in texts[:200]:
        began = time.perf_counter()
        loaded.predict(text)
        each.append(time.perf_counter() - began)
    return times | {"one `predict` on a loaded model, median ms": 1e3 * float(np.median(each))}


_READ = """import sys, time; from pathlib import Path; from catvec_jax.training.start import *
began = time.perf_counter()
prepare(Path(sys.argv[1]), {}, Control())
print(time.perf_counter() - began)
"""
