"""The frozen encoder on whole sets, beside the SVMs and the default model."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets, peers
from benchmarks.datasets import Row, column
from benchmarks.encoder_peers import SETS
from benchmarks.results import Result, percent


def run(data: Path) -> list[Result]:
    rows, challenge = [], []
    for name, encoder in SETS.items():
        figures = []
        for train, test in datasets.splits(data, name):
            answers = _answers(train, test, encoder)
            figures.append([np.mean(own == column(test, "category")) for own in answers.values()])
        rows.append([name, *np.mean(figures, 0)])
        print(rows[-1], flush=True)
        if name == "mwpd-gpc":
            challenge = [[who, *_by_level(own, test)] for who, own in answers.items()]
    rows.append(["mean", *np.mean([row[1:] for row in rows], 0)])
    leads = [[name, *map(percent, own), percent(own[3] - max(own[:2]))] for name, *own in rows[:-1]]
    leads.append(
        ["mean", *map(percent, rows[-1][1:]), round(np.mean([row[-1] for row in leads]), 1)]
    )
    return [
        Result(
            "pretrained",
            ["set", *answers, "its lead over the best SVM"],
            leads,
            "Per cent of test rows.",
        ),
        Result(
            "mwpd", ["from the names alone", "level 1", "level 2", "level 3", "mean"], challenge
        ),
    ]


def _answers(train: list[Row], test: list[Row], encoder: str) -> dict[str, np.ndarray]:
    texts, labels, asked = column(train, "text"), column(train, "category"), column(test, "text")
    names, classes = np.unique(labels, return_inverse=True)
    with tempfile.TemporaryDirectory() as folder:
        answers = {
            peer: names[peers.svm(texts, classes, Path(folder), characters)(asked)[0]]
            for peer, characters in (("word SVM", False), ("word and character SVM", True))
        }
    frozen = catvec_jax.train(texts, labels, pretrained=encoder)
    models = {
        "catvec": catvec_jax.train(texts, labels),
        "--pretrained": frozen,
        "asking the encoder always": replace(frozen, blend=replace(frozen.blend, gate=None)),
    }
    return answers | {
        who: np.array([one.category or "" for one in model.predict(asked)])
        for who, model in models.items()
    }


def _by_level(answers: np.ndarray, test: list[Row]) -> list[float]:
    """The MWPD challenge's measure: F1 weighted by class size at each level, and their mean."""
    from sklearn.metrics import f1_score

    def level(labels: list[str], n: int) -> list[str]:
        return [[*label.split(" > "), "", ""][n] for label in labels]

    truth = column(test, "category")
    scores = [
        f1_score(level(truth, n), level(list(answers), n), average="weighted", zero_division=0)
        for n in range(3)
    ]
    return [round(100 * score, 2) for score in (*scores, np.mean(scores))]
