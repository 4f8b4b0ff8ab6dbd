"""What a person with a catalogue does: audit it, add to it, and use a second language."""

from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks.datasets import Row, column, load
from benchmarks.results import Result, percent


def run(data: Path) -> list[Result]:
    return [audit(data), update(data), languages(data), joint(data)]


def audit(data: Path) -> Result:
    rows = load(data, "bestbuy", "train")
    labels, table = sorted(set(column(rows, "category"))), []
    for kind in ("any other category", "a sibling category"):
        rng, given, swapped = np.random.default_rng(0), column(rows, "category"), set()
        for row in rng.permutation(len(rows)).tolist():
            parent = given[row].rpartition(" > ")[0] if "sibling" in kind else None
            others = [
                x for x in labels if x != given[row] and parent in (None, x.rpartition(" > ")[0])
            ]
            if others and len(swapped) < len(rows) // 20:
                given[row] = others[rng.integers(len(others))]
                swapped.add(row)
        findings = catvec_jax.audit(column(rows, "text"), given).findings
        caught = [f for f in findings[: len(rows) // 10] if f.row in swapped]
        mended = np.mean([f.suggested == rows[f.row]["category"] for f in caught])
        table.append([kind, len(swapped), percent(len(caught) / len(swapped)), percent(mended)])
    header = [
        "swapped with",
        "rows",
        "in the first tenth, %",
        "of those, true category suggested, %",
    ]
    return Result("audit", header, table, "bestbuy, with 5 % of its training labels swapped.")


def update(data: Path) -> Result:
    table = []
    for name in ("uhtt-products", "bestbuy", "debian-en", "20newsgroups"):
        train, test = load(data, name, "train"), load(data, name, "test")
        labels = sorted(set(column(train, "category")))
        late = set(np.random.default_rng(0).permutation(labels)[: len(labels) // 5].tolist())

        def part(rows: list[Row], is_late: bool, late: set[str] = late) -> list[Row]:
            return [row for row in rows if (row["category"] in late) == is_late]

        first = catvec_jax.train(part(train, False))
        sure = [
            np.mean([p.confidence for p in first.predict(part(test, x))]) for x in (False, True)
        ]
        updated, whole = (
            first.update(part(train, True)).evaluate(test),
            catvec_jax.train(train).evaluate(test),
        )
        scores = map(percent, (whole.accuracy, updated.accuracy))
        table.append([name, *scores, round(updated.ece, 3), *(round(float(x), 2) for x in sure)])
    header = ["set", "trained on all, %", "80 % then updated, %", "ECE after the update"]
    header += ["confidence before it: known categories", "unseen categories"]
    return Result("update", header, table, "A random fifth of the categories arrive in the update.")


def languages(data: Path) -> Result:
    table = []
    for name in ("debian-en-ja", "massive-en-ja"):
        train = load(data, name, "train")
        japanese = [row for row in train if row["lang"] == "ja"][::10]
        english = [row for row in train if row["lang"] == "en"]
        test = [row for row in load(data, name, "test") if row["lang"] == "ja"]
        for model in (("classifier", "cv-dbow-neg"), ("cv-dbow-neg",)):
            trials = (japanese, "lang"), (japanese + english, "lang"), (japanese + english, None)
            scores = (
                catvec_jax.train(rows, lang=lang, model=model).evaluate(test)
                for rows, lang in trials
            )
            table.append([name, " + ".join(model), *(percent(s.accuracy) for s in scores)])
    header = [
        "set",
        "model",
        "Japanese alone",
        "with English, `--lang`",
        "with English, one vocabulary",
    ]
    note = "Accuracy on the Japanese test rows, trained on a tenth of the Japanese rows."
    return Result("languages", header, table, note)


def joint(data: Path) -> Result:
    table, members = [], ("cv-dbow-neg", "cv-dm-neg")
    for name in ("bestbuy", "massive-en-ja", "thucnews-titles"):
        train, test = load(data, name, "train"), load(data, name, "test")
        models = [catvec_jax.train(train, model=m, neighbours=1, validation=0) for m in members]
        scores = (model.evaluate(test).accuracy for model in (*models, catvec_jax.join(models)))
        table.append([name, *map(percent, scores)])
    return Result(
        "joint", ["set", *members, "joint"], table, "Accuracy by the thesis's rule, one neighbour."
    )
