"""What each further column of a table adds."""

from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.results import Result, percent

CASES = {
    "bigbasket": (["brand"], ["price"], ["noise"], ["brand", "price", "quantity"]),
    "mwpd-gpc": (["description"], ["noise"], ["description", "shop_category", "url"]),
}
"""`noise` is the text of another row."""


def run(data: Path) -> list[Result]:
    rows = []
    for name, cases in CASES.items():
        columns = [["text", *more] for more in ([], *cases)]
        figures = np.zeros(len(columns))
        for train, test in (splits := list(datasets.splits(data, name))):
            models = [catvec_jax.train(_with_noise(train), text=own) for own in columns]
            figures += [
                model.evaluate(_with_noise(test)).accuracy / len(splits) for model in models
            ]
        for own, model, accuracy in zip(columns, models, figures, strict=True):
            weights = ", ".join(f"{weight:g}" for weight in model.column_weights)
            gain = percent(accuracy - figures[0]) if own[1:] else None
            rows.append([name, ", ".join(own[1:]), percent(accuracy), gain, weights])
    header = ["set", "beside the text", "accuracy", "gain", "weights, the text's first"]
    return [
        Result(
            "columns",
            header,
            rows,
            "Per cent of test rows. bigbasket has five folds, and the last one's weights.",
        )
    ]


def _with_noise(rows: list[datasets.Row]) -> list[datasets.Row]:
    others = np.random.default_rng(0).permutation(len(rows))
    return [row | {"noise": rows[other]["text"]} for row, other in zip(rows, others, strict=True)]
