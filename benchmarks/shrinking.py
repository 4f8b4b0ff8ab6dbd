"""`shrink`, against the whole model and against fastText's quantised one of the same size."""

import tempfile
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.datasets import Row, column, words
from benchmarks.processes import folder_bytes
from benchmarks.results import Result, percent

SETS = (
    *("bigbasket", "bestbuy", "banking77", "thucnews-titles", "20newsgroups", "debian-en"),
    *("uhtt-products", "mwpd-gpc", "massive-en-ja", "cora"),
)
"""Nothing was tuned on the last three."""
FEATURE_BYTES = 59
"""The least that a feature takes in fastText's file: 50 codes, its norm and its hash."""


def run(data: Path) -> list[Result]:
    rows = []
    for name in SETS:
        train, test = (datasets.load(data, name, split) for split in ("train", "test"))
        with tempfile.TemporaryDirectory() as scratch:
            folders, whole = (
                (Path(scratch, "whole"), Path(scratch, "small")),
                catvec_jax.train(train),
            )
            whole.save(folders[0])
            whole.shrink().save(folders[1])
            before, after = map(folder_bytes, folders)
            scores = [catvec_jax.load(folder).evaluate(test).accuracy for folder in folders]
            epochs = 5 if len(train) > 100_000 else 25
            size, theirs = _fasttext(train, test, after, epochs, Path(scratch))
        sizes = round(before / 1e6, 1), round(after / 1e6, 2), percent(after / before)
        rows.append([name, *sizes, *map(percent, scores), round(size / 1e6, 2), percent(theirs)])
        print(rows[-1], flush=True)
    header = ["set", "whole, MB", "shrunk", "share, %", "whole, accuracy", "shrunk"]
    note = (
        "Per cent of test rows. fastText has the softmax and 25 epochs (5 on uhtt-products, where "
        "that is its best), and is cut to our size, trained again and quantised with its norms."
    )
    return [Result("shrinking", [*header, "fastText, MB", "fastText, accuracy"], rows, note)]


def _fasttext(
    train: list[Row], test: list[Row], size: int, epochs: int, folder: Path
) -> tuple[int, float]:
    import fasttext

    names, classes = np.unique(column(train, "category"), return_inverse=True)
    texts, asked = ([" ".join(words(row["text"])) for row in rows] for rows in (train, test))
    lines = (f"__label__{own} {text}\n" for own, text in zip(classes, texts, strict=True))
    (file := folder / "train.txt").write_text("".join(lines), encoding="utf-8")
    model = fasttext.train_supervised(
        str(file), epoch=epochs, lr=1, wordNgrams=2, thread=2, verbose=0
    )
    model.quantize(str(file), cutoff=size // FEATURE_BYTES, retrain=True, qnorm=True)
    model.save_model(str(saved := folder / "model.ftz"))
    answers = [int(best[0].removeprefix("__label__")) for best in model.predict(asked)[0]]
    return saved.stat().st_size, float(np.mean(names[answers] == column(test, "category")))
