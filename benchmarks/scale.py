"""A generated catalogue of the thesis's size through the default commands, beside a tenth of it."""

import json
import tempfile
from pathlib import Path

import catvec_jax
from benchmarks import generated
from benchmarks.processes import catvec
from benchmarks.results import Result, percent
from catvec_jax.core.ragged import round_up

ITEMS, CATEGORIES = 2_500_000, 21_764


def run(data: Path) -> list[Result]:
    rows = []
    for items in (ITEMS // 10, ITEMS):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            train = generated.write(folder / "train.tsv", items, CATEGORIES)
            test = generated.write(folder / "test.tsv", items // 50, CATEGORIES, seed=1)
            trained = catvec("train", train, "-o", folder / "m", "--json")
            scored = catvec("evaluate", folder / "m", test, "--json")
            tables = _table_bytes(catvec_jax.load(folder / "m"))
        sizes = (round(size / 1e9, 2) for size in (trained.peak_bytes, tables, scored.peak_bytes))
        each = round(1e6 * trained.seconds / json.loads(trained.output)["tokens"], 2)
        accuracy = percent(json.loads(scored.output)["accuracy"])
        rows.append([items, round(trained.seconds), each, round(scored.seconds), *sizes, accuracy])
    header = ["items", "train, s", "µs a word", "evaluate, s", "train, peak GB"]
    header += ["tables and their state, GB", "evaluate, peak GB", "accuracy, %"]
    note = f"{CATEGORIES:,} categories and 36 words an item. The test file is a fiftieth the size."
    return [Result("scale", header, rows, note)]


def _table_bytes(model: catvec_jax.Model) -> int:
    """In training: single precision, with an accumulator and a slot for each row."""
    classifier, vectors = model.members
    rows = (
        len(classifier.features),
        len(vectors.vocabulary),
        len(model.items),
        len(model.categories),
    )
    return sum(map(round_up, rows)) * (model.dim + 2) * 4
