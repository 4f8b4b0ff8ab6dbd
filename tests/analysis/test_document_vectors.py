"""The slides' methods, on word vectors in three planted clusters."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from scipy.stats import norm

from catvec_jax import CatvecError, WordVectors
from catvec_jax.analysis import (
    AveragePooling,
    BagOfCentroids,
    ChineseRestaurant,
    ClassMixtures,
    SemanticSpace,
)

TOPICS = ("pan", "usb", "dog")
KEYS = [topic + letter for topic in TOPICS for letter in "abcde"]
NOISE = np.random.default_rng(0).normal(0, 0.1, (15, 4))
WORDS = WordVectors(KEYS, (np.repeat(np.eye(3, 4), 5, axis=0) + NOISE).astype(np.float32))
METHODS = {
    "average": lambda: AveragePooling.of(WORDS),
    "centroids": lambda: BagOfCentroids.of(WORDS),
    "restaurant": lambda: ChineseRestaurant.of(WORDS),
    "space": lambda: SemanticSpace.of(WORDS, components=3),
    "mean": lambda: SemanticSpace.of(WORDS, components=3, posterior="mean"),
    "hybrid": lambda: SemanticSpace.of(WORDS, components=3, hybrid=True),
}


def dense(vectors):
    return vectors.toarray() if sparse.issparse(vectors) else vectors


@pytest.mark.parametrize("name", METHODS)
def test_what_every_method_does(name):
    method, texts = METHODS[name](), ["pana panb", "panc pand pane", "usba usbb", "", "unknown !"]
    vectors = dense(method.embed(text for text in texts))
    assert vectors[0] @ vectors[1] > 5 * abs(vectors[0] @ vectors[2])
    assert not vectors[3:].any()
    for text, vector in zip(texts, vectors, strict=True):
        np.testing.assert_allclose(dense(method.embed(text)), [vector], atol=1e-6)
    assert method.embed([]).shape == (0, vectors.shape[1])


def test_average_pooling_is_the_slides_example(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("3 3\nI 0.05 0.55 0.4\nam 0.35 0.4 0.25\nBatman 0.07 0.03 0.9\n")
    pooled = AveragePooling.of(path).embed("I am Batman")
    np.testing.assert_allclose(pooled, [[0.1567, 0.3267, 0.5167]], atol=1e-4)


@pytest.mark.parametrize(("name", "total"), [("centroids", 4), ("mean", 1)])
def test_dimensions_are_named_by_their_words(name, total):
    method = METHODS[name]()
    assert sorted(map(sorted, method.names())) == sorted([KEYS[:5], KEYS[5:10], KEYS[10:]])
    (vector,) = dense(method.embed("pana pana panb doga"))
    shares = {
        words[0][:3]: value / total for words, value in zip(method.names(1), vector, strict=True)
    }
    assert shares == pytest.approx({"pan": 0.75, "usb": 0, "dog": 0.25}, abs=1e-4)


def test_the_restaurant_against_a_plain_loop():
    rng = np.random.default_rng(1)
    words = WordVectors(KEYS, rng.normal(size=(15, 30)).astype(np.float32))
    texts = [rng.choice(KEYS, rng.integers(1, 60)).tolist() for _ in range(40)]
    expected, most = [], 0
    for text in texts:
        sums = []
        for key, draw in zip(text, np.random.default_rng(3).random(len(text)), strict=True):
            word, chance = words[key], 1 / (1 + len(sums))
            cosines = [one @ word / np.linalg.norm(one) / np.linalg.norm(word) for one in sums]
            if max(cosines, default=-1) < chance and draw < chance:
                sums.append(word.copy())
            else:
                sums[np.argmax(cosines)] += word
        expected.append(max(sums, key=np.linalg.norm))
        most = max(most, len(sums))
    assert most > 3
    found = ChineseRestaurant.of(words, seed=3).embed(texts)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_posterior_is_the_product_of_densities():
    space = METHODS["space"]()
    means, spreads = space.mixture.means_, space.mixture.covariances_**0.5
    logs = sum(norm.logpdf(WORDS[key], means, spreads).sum(1) for key in ("pana", "dogb"))
    np.testing.assert_allclose(space.embed("pana dogb")[0], softmax(logs), rtol=1e-3, atol=1e-20)


def test_class_mixtures_classify_words_they_never_saw():
    texts = ["pana panb panc", "pana pand", "usba usbb usbc", "doga"]
    mixtures = ClassMixtures.fit(WORDS, texts, ["kitchen", "kitchen", 7, "007"])
    assert mixtures.predict(["pane", "usbe usbd pana", "dogb", "?"]) == ["kitchen", 7, "007", None]
    scores = mixtures.scores(["pane", "usbe", "pane usbe"])
    np.testing.assert_allclose(scores[0] + scores[1], scores[2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SemanticSpace.of(WORDS), "at most 15"),
        (lambda: SemanticSpace.of(WORDS, posterior="sum"), "no posterior 'sum'"),
        (lambda: BagOfCentroids.of(WORDS, cluster_size=0), "cluster_size is 0"),
        (lambda: ClassMixtures.fit(WORDS, ["pana", "what"], ["a", "b"]), "category 'b'"),
        (lambda: ClassMixtures.fit(WORDS, ["pana"], [None]), "has a category"),
        (lambda: AveragePooling.of(WordVectors(["a"], np.full((1, 2), np.nan))), "NaN"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(CatvecError, match=message):
        call()
