"""From a graph to communities, their keywords, and the inference of a node's community (5.2)."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import catvec_jax
from benchmarks.datasets import Row, column, load, words
from benchmarks.results import Result, percent
from catvec_jax.analysis import find_communities

GRAPHS: dict[str, dict[str, Any]] = {
    "cora": {"min_size": 50},
    "debian-en": {"max_degree": 1000, "min_size": 500, "sample": 500},
}
THESIS = {"neighbours": 1, "validation": 0, "epochs": 30}
MODELS: dict[str, dict[str, Any]] = {
    "entity model": {"model": "ev-dbow-neg", **THESIS},
    "category model": {"model": "cv-dbow-neg", **THESIS},
    "default model": {},
}
SHOWN = 8


def run(data: Path) -> list[Result]:
    scores, keywords = [], []
    for name, options in GRAPHS.items():
        train, test = load(data, name, "train"), load(data, name, "test")
        found = find_communities(data / name / "edges.tsv.gz", train + test, top=8, **options)
        keywords += [
            [name, one.community, one.size, " ".join(one.keywords)]
            for one in found.communities[:SHOWN]
        ]
        train, test = _members(train, found.labels), _members(test, found.labels[len(train) :])
        accuracies = [_tfidf(train, test)] + [
            catvec_jax.train(train, **settings).evaluate(test).accuracy
            for settings in MODELS.values()
        ]
        graph = [name, len(found.communities), round(found.modularity, 2), len(train), len(test)]
        scores.append([*graph, *map(percent, accuracies)])
    return [
        Result(
            "communities",
            ["graph", "communities", "modularity", "train", "test", "TF-IDF 1-NN", *MODELS],
            scores,
            "Accuracy (%) at naming a node's community from its text, on each set's own split, in "
            "one run. cora keeps communities of 50 or more; debian-en drops nodes with over 1,000 "
            "neighbours and samples 500 members of each community that has them. The entity and "
            "category models are DBOW with negative sampling and 30 epochs, under the 1-NN rule.",
        ),
        Result(
            "community-keywords",
            ["graph", "community", "members", "keywords"],
            keywords,
            f"The {SHOWN} largest communities of each graph.",
        ),
    ]


def _members(rows: list[Row], labels: list[int | None]) -> list[Row]:
    pairs = zip(rows, labels, strict=False)
    return [{"text": row["text"], "category": label} for row, label in pairs if label]


def _tfidf(train: list[Row], test: list[Row]) -> float:
    tfidf = TfidfVectorizer(analyzer=words, sublinear_tf=True)
    known = tfidf.fit_transform(column(train, "text"))
    nearest = (tfidf.transform(column(test, "text")) @ known.T).toarray().argmax(1)
    return float(np.mean(np.array(column(train, "category"))[nearest] == column(test, "category")))
