import inspect
from dataclasses import fields

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from catvec_jax.adapters.estimators import CatvecClassifier, CatvecTransformer
from catvec_jax.errors import CatvecError
from catvec_jax.settings import Settings

WORDS = {
    "tech": "usb cable charger hdmi plug battery",
    "kitchen": "iron pan skillet lid wok spatula",
    "garden": "hose rake seeds spade compost shears",
}
LABELS = np.array(list(WORDS) * 20)
_rng = np.random.default_rng(0)
TEXTS = [" ".join(_rng.permutation(WORDS[label].split())[:3]) for label in LABELS]
NEW = ["usb plug", "iron wok", "rake and spade"]


def quick(**options):
    return CatvecClassifier(**{"model": "classifier", "dim": 16, "validation": 0} | options)


@pytest.fixture(scope="module")
def fitted():
    return CatvecClassifier(dim=16).fit(TEXTS, LABELS)


def test_probabilities_sum_to_one_and_agree_with_predictions(fitted):
    texts = [*NEW, "usb pan", "", "zzzz"]
    chances = fitted.predict_proba(texts)
    assert fitted.predict(NEW).tolist() == list(WORDS)
    assert fitted.classes_[chances.argmax(1)].tolist() == fitted.predict(texts).tolist()
    np.testing.assert_allclose(chances.sum(1), 1)
    np.testing.assert_allclose(chances[-2:], 1 / 3)
    assert fitted.predict_proba([]).shape == (0, 3)
    assert fitted.model_.predict(NEW)[0].category == "tech"


def test_order_and_subsets_change_nothing(fitted):
    whole, state = fitted.predict_proba(TEXTS), dict(vars(fitted))
    np.testing.assert_allclose(fitted.predict_proba(TEXTS[::-7]), whole[::-7], atol=1e-5)
    assert vars(fitted).keys() == state.keys()


def test_joblib(fitted, tmp_path):
    joblib.dump(fitted, tmp_path / "classifier.joblib")
    loaded = joblib.load(tmp_path / "classifier.joblib", mmap_mode="r")
    np.testing.assert_array_equal(loaded.predict_proba(NEW), fitted.predict_proba(NEW))


@pytest.mark.parametrize(
    "classes",
    [
        np.array([10**12, -1, 7]),
        np.array([2.0, 10.0, 0.0], np.float32),
        np.array([True, False, False]),
        np.array(["007", "7", "7.0"], object),
        np.array(["a>b", "a > b", ""]),
        np.array([b"x", b"y", b"z"]),
    ],
)
def test_labels_come_back_as_given(classes):
    predicted = quick().fit(TEXTS, np.tile(classes, 20)).predict(NEW)
    assert (predicted.dtype, predicted.tolist()) == (classes.dtype, classes.tolist())


def test_weights_decide_a_conflict_and_can_silence_a_class():
    texts, labels = [*TEXTS, *["gift card"] * 10], [*LABELS, *["tech", "kitchen"] * 5]
    for pair, winner in (([1, 0.05], "tech"), ([0.05, 1], "kitchen")):
        weights = [*(LABELS != "garden"), *pair * 5]
        classifier = quick().fit(texts, labels, sample_weight=weights)
        assert classifier.predict(["gift card", *NEW[:2]]).tolist() == [winner, "tech", "kitchen"]
        assert classifier.class_prior_.tolist() == [0, 0.5, 0.5]


def test_one_seed_gives_one_model():
    first, second = (quick().fit(iter(TEXTS), iter(LABELS)).predict_proba(NEW) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_cross_validation_and_grid_search():
    assert cross_val_score(quick(), TEXTS, LABELS, cv=2).min() > 0.9
    grid = {"catvecclassifier__epochs": np.array([2, 4])}
    search = GridSearchCV(make_pipeline(quick()), grid, cv=2, scoring="neg_log_loss")
    assert search.fit(pd.Series(TEXTS), LABELS).predict(NEW).tolist() == list(WORDS)


def test_every_column_of_a_frame_or_array_is_text():
    frame = pd.DataFrame({"brand": "acme", "title": TEXTS})
    classifier = quick().fit(frame, LABELS)
    assert classifier.score(frame[["title", "brand"]], LABELS) == 1
    assert classifier.score(frame.to_numpy(), LABELS) == 1
    with pytest.raises(CatvecError, match="no column 'title'"):
        classifier.predict(frame[["brand"]])


def test_the_transformer_in_a_pipeline():
    frame = pd.DataFrame({"title": TEXTS, "price": 1.0})
    columns = ColumnTransformer([("text", CatvecTransformer(dim=4), "title")])
    pipeline = make_pipeline(columns, LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(frame, LABELS).predict(pd.DataFrame({"title": NEW})).tolist() == list(WORDS)
    assert columns.get_feature_names_out()[-1] == "text__catvectransformer3"
    assert columns.named_transformers_["text"].model_.members[0].name == "cv-dbow-neg"


def test_the_transformer_needs_no_classes():
    transformer = CatvecTransformer(dim=16)
    vectors = transformer.fit_transform(iter(TEXTS), np.linspace(0, 1, len(TEXTS)))
    assert transformer.model_.members[0].name == "ev-dbow-neg"
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), np.ones(len(TEXTS)), atol=1e-5)
    assert not transformer.transform([""]).any()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ("usb cable", ["tech"], "one string"),
        (np.ones((2, 2)), [0, 1], "holds numbers"),
        (NEW, None, "requires y"),
        (NEW, [0, 1], "more texts than"),
        (NEW, [0.5, 1, 2], "continuous"),
        (NEW, [np.nan, 1, 2], "NaN"),
        (NEW, ["a", None, "b"], "cannot be sorted"),
    ],
)
def test_bad_input_is_refused(X, y, message):
    with pytest.raises(CatvecError, match=message):
        quick().fit(X, y)


def test_an_unfitted_estimator_says_so(fitted):
    for method in (clone(fitted).predict, quick().predict_proba, CatvecTransformer().transform):
        with pytest.raises(NotFittedError):
            method(NEW)


def test_every_setting_is_a_parameter():
    parameters = inspect.signature(CatvecClassifier).parameters
    assert {f.name for f in fields(Settings)} - set(parameters) == {
        "seed",
        "level_separator",
        "correspondence",
        "tables",
        "tree",
    }


@pytest.mark.parametrize("estimator", [CatvecClassifier, CatvecTransformer])
@pytest.mark.parametrize(
    "check",
    [  # scikit-learn's other checks fit on numbers
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_estimator_checks(estimator, check):
    getattr(estimator_checks, check)(estimator.__name__, estimator())
