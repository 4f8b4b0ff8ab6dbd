"""Several categories a row, against two label trees on word and character TF-IDF."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import catvec_jax
from benchmarks import datasets, peers
from benchmarks.datasets import column
from benchmarks.results import Result, percent

SETS = ("cooking-tags", "tibkat-subjects")


def run(data: Path) -> list[Result]:
    rows, calibration = [], []
    for name in SETS:
        train, test = (datasets.load(data, name, split) for split in ("train", "test"))
        model = catvec_jax.train(train)
        answers = model.predict(column(test, "text"), top=5)
        ranked = _by_peers(train, column(test, "text")) | {
            "catvec": [[own for own, _ in one.top] for one in answers]
        }
        for who, lists in ranked.items():
            right = np.array(
                [
                    [own in row["category"] for own in [*some, *[None] * 5][:5]]
                    for some, row in zip(lists, test, strict=True)
                ]
            )
            rows.append([name, who, *(percent(right[:, :k].mean()) for k in (1, 3, 5))])
        said = np.mean([[*(chance for _, chance in one.top), 0, 0, 0][:3] for one in answers], 0)
        pairs = (f"{percent(a)} / {percent(b)}" for a, b in zip(said, right.mean(0), strict=False))
        at = model.evaluate(test, precision=0.8).at_precision
        calibration.append([name, *pairs, percent(at.leaf_precision), percent(at.leaf_coverage)])
    header = ["set", "first", "second", "third", "precision at 80", "rows answered"]
    return [
        Result(
            "multilabel",
            ["set", "by", "P@1", "P@3", "P@5"],
            rows,
            "Per cent. The peers have their default settings.",
        ),
        Result(
            "multilabel-chances",
            header,
            calibration,
            "Per cent: each rank's mean chance / how often it is right.",
        ),
    ]


def _by_peers(train: list[datasets.Row], asked: list[str]) -> dict[str, list[list[Any]]]:
    import omikuji
    from napkinxc.models import PLT
    from scipy.sparse import csr_matrix
    from sklearn.datasets import dump_svmlight_file
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.preprocessing import MultiLabelBinarizer, Normalizer

    characters = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True
    )
    features = make_pipeline(make_union(peers.tfidf(ngram_range=(1, 2)), characters), Normalizer())
    known, new = features.fit_transform(column(train, "text")), features.transform(asked)
    known, new = (csr_matrix(part, dtype=np.float32).sorted_indices() for part in (known, new))
    # napkinXC 0.7.2 can count one label too few, and crash, unless the highest number comes first.
    classes = list(dict.fromkeys(own for row in train for own in row["category"]))[::-1]
    binarizer = MultiLabelBinarizer(classes=classes, sparse_output=True)
    labels = binarizer.fit_transform(column(train, "category"))
    with tempfile.TemporaryDirectory() as folder:
        tree = PLT(f"{folder}/tree")
        tree.fit(known, [row.indices.tolist() for row in labels])
        found = {"napkinXC": tree.predict(new, top_k=5)}
        with Path(folder, "rows.txt").open("wb") as file:
            file.write(f"{known.shape[0]} {known.shape[1]} {labels.shape[1]}\n".encode())
            dump_svmlight_file(known, labels, file, multilabel=True)
        forest = omikuji.Model.train_on_data(file.name)
    pairs = (list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in new)
    found["Omikuji"] = [[own for own, _ in forest.predict(row, top_k=5)] for row in pairs]
    return {
        who: [binarizer.classes_[ids].tolist() for ids in lists] for who, lists in found.items()
    }
