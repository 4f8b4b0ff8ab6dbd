"""Shopify's tree matched to Google's, against Shopify's own mapping."""

import csv
import gzip
import time
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks.datasets import Row, column
from benchmarks.results import Result, percent

TUNED_ON = ("aa", "ap", "bt", "co", "fb", "gc", "hb", "lb", "me", "os", "rc", "sg", "tg")
"""Shopify's top categories that the constants were chosen on: every other one."""
CASES = (("en", None), ("en", "english"), ("ja", "multilingual"), ("de", "multilingual"))


def run(data: Path) -> list[Result]:
    shopify, google, mapping = (
        _read(data / "shopify-google" / f"{name}.tsv.gz")
        for name in ("shopify", "google", "mapping")
    )
    other = np.equal(column(mapping, "kind"), "other")
    apart = np.array([row["shopify_id"].split("-")[0] not in TUNED_ON for row in mapping])
    targets, rows = column(google, "en"), []

    def add(what: list, answers: list, began: float) -> None:
        by_id = dict(zip(column(shopify, "id"), answers, strict=True))
        right = np.array([by_id[row["shopify_id"]] == row["google"] for row in mapping])
        shares = (right[some].mean() for some in (slice(None), other, apart, other & apart))
        rows.append([*what, *map(percent, shares), round(time.perf_counter() - began)])
        print(rows[-1], flush=True)

    for lang, encoder in CASES:
        if encoder != "english":
            began = time.perf_counter()
            add([lang, "character TF-IDF"], _search(column(shopify, lang), targets), began)
        began, tree = (
            time.perf_counter(),
            [{"category": row["id"], "name": row[lang]} for row in shopify],
        )
        found = catvec_jax.match(tree, targets, pretrained=encoder)
        add(
            [lang, f"match --pretrained {encoder}" if encoder else "match"],
            [one.shared for one in found],
            began,
        )
    header = ["from", "by", "all pairs", "kind `other`", "not tuned on: all", "`other`", "seconds"]
    return [Result("matching", header, rows, "Per cent right.")]


def _search(paths: list[str], targets: list[str]) -> list[str]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    known, asked = vectorizer.fit_transform(targets).T.tocsr(), vectorizer.transform(paths)
    parts = (
        (asked[start : start + 500] @ known).toarray().argmax(1)
        for start in range(0, len(paths), 500)
    )
    return [targets[best] for part in parts for best in part]


def _read(file: Path) -> list[Row]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
