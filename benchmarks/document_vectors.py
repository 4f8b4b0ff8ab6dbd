"""The slides' table: document vectors and LDA, under naive Bayes, k-NN and an SVM."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import catvec_jax
from benchmarks.datasets import column, load, words
from benchmarks.results import Result, percent
from catvec_jax import analysis

SETS = ("thucnews-titles", "20newsgroups")
FIT, VALIDATE, TEST, WORDS = 3000, 600, 2000, 100
FITTING, VALIDATING, TESTING = slice(FIT), slice(FIT, -TEST), slice(-TEST, None)


def run(data: Path) -> list[Result]:
    rows = []
    for name in SETS:
        sample = load(data, name, "train")[: FIT + VALIDATE] + load(data, name, "test")[:TEST]
        texts = [words(row["text"])[:WORDS] for row in sample]
        labels = np.array(column(sample, "category"))
        skipgram = catvec_jax.train(
            texts[FITTING], model="skipgram-neg", dim=100, window=10, subsample=1e-3,
            min_count=3, epochs=15, validation=0,
        )  # fmt: skip
        vectors = skipgram.vectors("words")
        for method, variants in _features(texts, labels, vectors):
            rows.append([name, method, *_accuracies(variants, labels), None])
        mixtures = [
            analysis.ClassMixtures.fit(vectors, texts[FITTING], labels[FITTING], components=count)
            for count in (1, 8)
        ]
        alone = _chosen([(one, texts) for one in mixtures], labels)
        rows.append([name, "class-specific GMM", None, None, None, alone])
    return [
        Result(
            "document-vectors",
            ["data", "method", "naive Bayes", "k-NN", "SVM", "by itself"],
            rows,
            f"Accuracy (%) on {TEST:,} test rows, in one run. Everything, the 100-dimensional "
            f"skip-gram vectors included, is trained on the first {WORDS} words of {FIT:,} rows. "
            f"{VALIDATE} more choose k, the linear SVM's C, the kind of naive Bayes and "
            "its smoothing, and the number of topics or components. Only the category vectors and "
            "the class-specific GMM see the categories before the classifier does.",
        )
    ]


def _features(
    texts: list[list[str]], labels: np.ndarray, vectors: catvec_jax.WordVectors
) -> Iterator[tuple[str, list[Any]]]:
    """Each method's vectors of every text, under each of its settings."""
    counter = CountVectorizer(analyzer=list, min_df=3, max_df=0.1).fit(texts[FITTING])
    counts = counter.transform(texts)
    topics = (
        LatentDirichletAllocation(count, max_iter=10, mean_change_tol=0.01, random_state=0)
        for count in (20, 50)
    )
    yield "LDA", [lda.fit(counts[FITTING]).transform(counts) for lda in topics]
    yield "average pooling", [analysis.AveragePooling.of(vectors).embed(texts)]
    yield "bag of centroids", [analysis.BagOfCentroids.of(vectors).embed(texts)]
    yield "Chinese restaurant process", [analysis.ChineseRestaurant.of(vectors).embed(texts)]
    spaces = [analysis.SemanticSpace.of(vectors, components=count) for count in (32, 128)]
    for name, change in {
        "semantic space allocation": {},
        "the same, mean posterior": {"posterior": "mean"},
        "hybrid": {"hybrid": True},
    }.items():
        yield name, [replace(space, **change).embed(texts) for space in spaces]
    for name, model in {"entity": "ev-dbow-neg", "category": "cv-dbow-neg"}.items():
        own = catvec_jax.train(
            texts[FITTING], labels[FITTING], model=model, epochs=20, validation=0
        )
        yield f"{name} vectors ({model})", [own.embed(texts)]


def _accuracies(variants: list[Any], labels: np.ndarray) -> list[float | None]:
    candidates: list[list[tuple[Any, Any]]] = [[], [], []]
    for raw in variants:
        raw = raw.toarray() if sparse.issparse(raw) else raw
        unit = normalize(raw)
        candidates[0] += [(GaussianNB(var_smoothing=share), unit) for share in (1e-9, 0.01, 0.3)]
        if raw.min() >= 0:
            candidates[0].append((MultinomialNB(alpha=0.1), raw))
        candidates[1] += [(KNeighborsClassifier(k, metric="cosine"), unit) for k in (5, 20, 50)]
        candidates[2] += [(LinearSVC(C=c, tol=1e-2, dual=False), unit) for c in (0.1, 1, 10)]
    return [
        _chosen([(one.fit(x[FITTING], labels[FITTING]), x) for one, x in some], labels)
        for some in candidates
    ]


def _chosen(fitted: list[tuple[Any, Any]], labels: np.ndarray) -> float | None:
    """The test accuracy of the classifier that does best on the validation rows."""

    def accuracy(pair: tuple[Any, Any], rows: slice) -> float:
        return float(np.mean(np.array(pair[0].predict(pair[1][rows])) == labels[rows]))

    return percent(accuracy(max(fitted, key=lambda pair: accuracy(pair, VALIDATING)), TESTING))
