"""Zero-shot and few-shot accuracy, from the categories' names and 0, 1, 5 or 20 rows of each."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.datasets import Row, column
from benchmarks.encoder_peers import SETS, regression, sentence_transformer, setfit
from benchmarks.results import Result

SHOTS = (0, 1, 5, 20)
COLUMNS = [
    "character TF-IDF",
    "catvec",
    "frozen, rows alone",
    "frozen, with names",
    "SetFit",
    "--pretrained",
]


def run(data: Path) -> list[Result]:
    found: dict[tuple[int, str], list[float]] = {}
    for name, encoder in SETS.items():
        pool, test = datasets.sample(data, name, None)
        tree, asked = sorted(set(column(pool + test, "category"))), column(test, "text")
        frozen = sentence_transformer(encoder)
        vectors = frozen.encode(asked, normalize_embeddings=True)
        for shots in SHOTS:
            rows = _first_of_each(pool, shots)
            texts, labels = column(rows, "text"), column(rows, "category")
            ours = (
                catvec_jax.train(texts or None, labels or None, tree=tree, pretrained=e)
                for e in (None, encoder)
            )
            plain, pretrained = ([one.category for one in model.predict(asked)] for model in ours)
            # The peers get the names as well, each as one more row.
            texts, labels = texts + list(map(_own_name, tree)), labels + tree
            known = frozen.encode(texts, normalize_embeddings=True)
            if shots:
                with tempfile.TemporaryDirectory() as folder:
                    tuned = setfit(encoder, texts, labels, asked, Path(folder))
                alone = regression(known[: len(rows)], labels[: len(rows)], vectors)
                answers = [
                    None,
                    plain,
                    alone,
                    regression(known, labels, vectors),
                    tuned,
                    pretrained,
                ]
            else:
                nearest = np.array(tree)[(vectors @ known.T).argmax(1)]
                answers = [_search(tree, asked), plain, None, nearest, None, pretrained]
            truth = np.array(column(test, "category"))
            found[shots, name] = [
                np.nan if a is None else 100 * np.mean(truth == a) for a in answers
            ]
            print(shots, name, found[shots, name], flush=True)
    for shots in SHOTS:
        found[shots, "mean"] = np.mean([found[shots, name] for name in SETS], 0).tolist()
    rows = [
        [
            shots,
            name,
            *(None if np.isnan(value) else round(value, 1) for value in found[shots, name]),
        ]
        for shots in SHOTS
        for name in [*SETS, "mean"]
    ]
    leads = [found[shots, "mean"][5] - np.array(found[shots, "mean"][2:5]) for shots in SHOTS]
    note = (
        "Per cent of test rows. On average `--pretrained` leads the frozen encoder by {:.1f} "
        "points on rows alone and by {:.1f} with names, and SetFit by {:.1f}."
    )
    return [
        Result(
            "few-rows",
            ["rows a category", "set", *COLUMNS],
            rows,
            note.format(*np.nanmean(leads, 0)),
        )
    ]


def _first_of_each(rows: list[Row], count: int) -> list[Row]:
    seen, kept = Counter[str](), []
    for row in rows:
        seen[row["category"]] += 1
        kept += [row] * (seen[row["category"]] <= count)
    return kept


def _own_name(label: str) -> str:
    """On validation rows, the peers do better with the last level than with the whole path."""
    return label.split(" > ")[-1].replace("_", " ")


def _search(tree: list[str], texts: list[str]) -> np.ndarray:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    names = vectorizer.fit_transform(map(_own_name, tree))
    return np.array(tree)[(vectorizer.transform(texts) @ names.T).toarray().argmax(1)]
