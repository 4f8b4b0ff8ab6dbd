"""What people use today, each as its own program: read a file, train, save, then predict.

`python -m benchmarks.peers NAME TRAIN TEST FOLDER [OPTIONS]` takes and prints JSON.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import column, read, words
from benchmarks.gensim_peer import Gensim

Predict = Callable[[list[str]], tuple[np.ndarray, Any]]
"""From texts to class numbers and, for an SVM, each text's two highest scores."""


def fasttext(
    texts: list[str],
    classes: np.ndarray,
    folder: Path,
    loss: str = "softmax",
    epochs: int = 25,
    japanese: bool = False,
) -> Predict:
    """With `japanese`, it has catvec's segmenter."""
    import fasttext

    def spaced(texts: list[str]) -> list[str]:
        if not japanese:
            return [" ".join(words(text)) for text in texts]
        from catvec_jax.text.tokenizer import tokenize

        tokens = tokenize(texts, "nagisa")
        worded = replace(tokens, ids=tokens.ids.keep(tokens.worded[tokens.ids.values]))
        return list(map(" ".join, worded.texts()))

    lines = (f"__label__{c} {text}\n" for c, text in zip(classes, spaced(texts), strict=True))
    (folder / "train.txt").write_text("".join(lines), encoding="utf-8")
    settings = {"loss": loss, "epoch": epochs, "lr": 1.0, "wordNgrams": 2, "verbose": 0}
    model = fasttext.train_supervised(str(folder / "train.txt"), thread=os.cpu_count(), **settings)
    model.save_model(str(folder / "model.bin"))

    def predict(texts: list[str]) -> tuple[np.ndarray, None]:
        labels, _ = model.predict(spaced(texts))
        return np.array([int(best[0].removeprefix("__label__")) for best in labels]), None

    return predict


def svm(texts: list[str], classes: np.ndarray, folder: Path, characters: bool = False) -> Predict:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    features = [tfidf(ngram_range=(1, 2))]
    if characters:
        features.append(
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True)
        )
    model = make_pipeline(make_union(*features), LinearSVC()).fit(texts, classes)
    with (folder / "model.pickle").open("wb") as file:
        pickle.dump(model, file, protocol=5)

    def predict(texts: list[str]) -> tuple[np.ndarray, list]:
        scores = model.decision_function(texts)
        return model.classes_[scores.argmax(1)], np.sort(scores)[:, -2:].tolist()

    return predict


def tfidf(**settings: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(tokenizer=words, token_pattern=None, sublinear_tf=True, **settings)


def tfidf_neighbour(texts: list[str], classes: np.ndarray, folder: Path) -> Predict:
    vectorizer = tfidf(dtype=np.float32)
    items = vectorizer.fit_transform(texts)
    return lambda texts: (vote(vectorizer.transform(texts), items, classes, (1,))[0], None)


def doc2vec(texts: list[str], classes: np.ndarray, folder: Path) -> Predict:
    model = Gensim(list(map(words, texts)), dm=0, epochs=20, sample=1e-3)
    model.train()
    items = unit(model.items())
    return lambda texts: (
        vote(unit(model.infer(list(map(words, texts)))), items, classes, (1,))[0],
        None,
    )


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def vote(
    queries: Any, items: Any, classes: np.ndarray, voters: tuple[int, ...]
) -> list[np.ndarray]:
    """For each number of neighbours, the class that they choose, weighted as catvec weighs them."""
    chosen: list[list[int]] = [[] for _ in voters]
    across = items.T.tocsr() if hasattr(items, "tocsr") else items.T
    for start in range(0, queries.shape[0], 256):
        scores = queries[start : start + 256] @ across
        for row in range(scores.shape[0]):
            if isinstance(scores, np.ndarray):
                cosines, ids = scores[row], classes
            else:
                span = slice(*scores.indptr[row : row + 2])
                cosines, ids = (
                    np.pad(scores.data[span], (0, 1)),
                    classes[np.pad(scores.indices[span], (0, 1))],
                )
            most = min(max(voters), len(cosines))
            near = (
                np.argpartition(cosines, -most)[-most:]
                if most > 1
                else cosines.argmax(keepdims=True)
            )
            near = near[np.argsort(-cosines[near])]
            for answers, k in zip(chosen, voters, strict=True):
                answers.append(np.bincount(ids[near[:k]], np.exp(15 * cosines[near[:k]])).argmax())
    return [np.array(answers) for answers in chosen]


def number(train: list[Any], test: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Categories as class numbers. One that only the test rows have is never predicted."""
    _, classes = np.unique(train + test, return_inverse=True)
    return classes[: len(train)], classes[len(train) :]


PEERS: dict[str, Callable[..., Predict]] = {
    "Doc2Vec": doc2vec,
    "TF-IDF 1-NN": tfidf_neighbour,
    "fastText": fasttext,
    "word SVM": svm,
    "word and character SVM": partial(svm, characters=True),
}


def main(name: str, train_file: str, test_file: str, folder: str, options: str = "{}") -> None:
    train = read(Path(train_file))
    labels, classes = np.unique(column(train, "category"), return_inverse=True)
    predict = PEERS[name](column(train, "text"), classes, Path(folder), **json.loads(options))
    saved, test = time.time(), read(Path(test_file))
    texts, began = column(test, "text"), time.perf_counter()
    answers, scores = predict(texts)
    seconds, right = time.perf_counter() - began, labels[answers] == column(test, "category")
    print(
        json.dumps({"saved": saved, "predict": seconds, "right": right.tolist(), "scores": scores})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
