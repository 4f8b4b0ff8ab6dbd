"""Several categories a row, and `--fill`."""

import numpy as np
import pytest
from planted_data import COMMON, label, read_csv, topic, write_csv
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import catvec_jax
from catvec_jax import CatvecError


def tagged(rows, seed):
    """One to three tags a row. Some words belong to another tag, and some tags leave no word."""
    rng, texts, tags = np.random.default_rng(seed), [], []
    for _ in range(rows):
        own = rng.choice(30, rng.integers(1, 4), replace=False)
        words = [word for n in own for word in rng.choice(topic(n), rng.binomial(4, 0.5))]
        texts.append(
            " ".join(
                rng.permutation(
                    [*words, rng.choice(topic(rng.integers(30))), *rng.choice(COMMON, 3)]
                )
            )
        )
        tags.append(list(map(label, own)))
    return texts, tags


@pytest.fixture(scope="module")
def tagger():
    return catvec_jax.train(*tagged(3000, 0))


def test_later_chances_are_calibrated_and_scored(tagger):
    texts, tags = tagged(3000, 1)
    answers = tagger.predict(texts, top=5)
    right = np.array(
        [[own in row for own, _ in one.top] for one, row in zip(answers, tags, strict=True)]
    )
    chances = np.array([[chance for _, chance in one.top] for one in answers])
    np.testing.assert_allclose(chances.mean(0), right.mean(0), atol=0.03)
    scores = tagger.evaluate(texts, tags)
    assert scores.precision_at[3] == pytest.approx(right[:, :3].mean())
    assert scores.recall_at[5] == pytest.approx(np.mean(right.sum(1) / list(map(len, tags))))


def test_a_precision_holds_for_every_named_category(tagger):
    texts, tags = tagged(3000, 1)
    answers = zip(tagger.predict(texts, precision=0.9), tags, strict=True)
    right = [
        [own in row for own in one.categories]
        for one, row in answers
        if one.categories and not one.fallback
    ]
    later = [hit for row in right for hit in row[1:]]
    assert len(later) > 500 and np.mean(later) > 0.87
    reported = tagger.evaluate(texts, tags, precision=0.9).at_precision.leaf_precision
    assert reported == pytest.approx(np.concatenate(right).mean()) and reported > 0.89


def test_a_threshold_names_just_what_reaches_it(tagger):
    texts, tags = tagged(200, 1)
    for threshold in (0.01, 0.3, 0.95):
        named = [len(one.categories) for one in tagger.predict(texts, threshold=threshold)]
        assert named == (tagger.probabilities(texts) >= threshold).sum(1).tolist()
    low, high = (tagger.evaluate(texts, tags, threshold=t) for t in (0.1, 0.9))
    assert low.recall > high.recall and low.precision < high.precision
    with pytest.raises(CatvecError, match="threshold is 30"):
        tagger.predict(texts, threshold=30)


def test_the_classifier_takes_an_indicator_matrix():
    (texts, tags), (asked, truth), binarizer = (
        tagged(3000, 0),
        tagged(500, 1),
        MultiLabelBinarizer(),
    )
    matrix = np.pad(
        binarizer.fit_transform(tags), ((0, 0), (1, 0))
    )  # the first label is never used
    truth = np.pad(binarizer.transform(truth), ((0, 0), (1, 0)))
    estimator = catvec_jax.CatvecClassifier().fit(texts, sparse.csr_array(matrix))
    assert f1_score(truth, estimator.predict(asked), average="micro") > 0.7
    named = estimator.set_params(threshold=0.8).predict(asked)
    np.testing.assert_array_equal(named, estimator.predict_proba(asked) >= 0.8)
    with pytest.raises(CatvecError, match="MultiLabelBinarizer"):
        estimator.fit(texts, tags)


def test_fill_keeps_given_categories_and_marks_wrong_ones(catvec, saved, tmp_path):
    given = ["", label(2), label(5), "group 1", "unheard of"]
    data = write_csv(tmp_path / "data.csv", text=[" ".join(topic(2))] * 5, category=given)
    catvec("predict", saved, data, "--fill", "-o", tmp_path / "out.csv")
    rows = read_csv(tmp_path / "out.csv")
    assert [row["predicted"] for row in rows] == [label(2), *given[1:]]
    assert [row["source"] for row in rows] == ["model", *["given"] * 4]
    assert [row["disputed"] for row in rows] == ["", "", label(2), "", ""]
