"""What users of other tools report."""

import numpy as np
import pytest
from planted_data import COMMON, label, planted, topic

import catvec_jax
from catvec_jax import CatvecError, Control, DivergedError

TEXTS, LABELS = planted()
NEW, TRUTH = planted(80, seed=1)


def test_one_seed_gives_one_model_and_another_gives_another(model, tmp_path):
    ids = [f"item{row}" for row in range(320)]
    again = catvec_jax.train(iter(TEXTS), (name for name in LABELS), ids=ids)
    other = catvec_jax.train(TEXTS, LABELS, ids=ids, seed=1)
    manifests = []
    for one in (model, again, other):
        one.save(tmp_path / "m")
        manifests.append((tmp_path / "m" / "model.json").read_bytes())
    assert manifests[0] == manifests[1] != manifests[2]


LONG_TEXT_MODELS = ["classifier", "cv-dbow-neg", "ev-dm-neg", "skipgram-neg"]
"""One for each way of placing a text: features, the closed form, the fit and word rows."""


@pytest.mark.parametrize("name", LONG_TEXT_MODELS)
def test_the_end_of_a_long_text_counts(name):
    model = catvec_jax.train(TEXTS, LABELS, model=name, dim=32, validation=0)
    filler = " ".join(np.random.default_rng(0).choice(COMMON, 12_000))
    texts = [f"{filler} {' '.join(topic(number) * 400)}" for number in (2, 5)]
    assert [p.category for p in model.predict(texts)] == [label(2), label(5)]


@pytest.mark.parametrize("name", LONG_TEXT_MODELS)
def test_words_past_ten_thousand_are_trained(name):
    texts, labels = [*TEXTS, " ".join(COMMON * 260 + topic(20) * 200)], [*LABELS, "long"]
    model = catvec_jax.train(
        texts, labels, model=name, dim=32, validation=0, epochs=10, neighbours=1
    )
    assert model.predict(" ".join(topic(20)))[0].category == "long"


def test_a_string_is_one_text_and_one_category(model):
    assert len(model.predict(NEW[0])) == len(model.embed(NEW[0])) == 1
    assert model.predict([]) == []
    assert catvec_jax.train("frying pan", "kitchen").categories.labels == ["kitchen"]


def test_labels_are_kept_as_given():
    names = [10**12, "007", 7, "=1+1", "a>b", "日本", -3, "None"]
    model = catvec_jax.train(TEXTS, names * 40)
    assert [p.category for p in model.predict(NEW[:8])] == names


def test_texts_with_nothing_known_keep_their_place_and_get_no_category(model):
    predictions = model.predict(["", NEW[0], "жжжж щщщ", " ?! ", None])
    assert [p.category for p in predictions] == [None, TRUTH[0], None, None, None]
    assert [p.confidence for p in predictions if p.category is None] == [0] * 4


def test_rows_sorted_by_category_train_as_well():
    order = np.argsort(LABELS, kind="stable")
    model = catvec_jax.train(np.array(TEXTS)[order], np.array(LABELS)[order])
    assert model.evaluate(NEW, TRUTH).accuracy >= 0.98


def test_fifty_rows_are_enough():
    model = catvec_jax.train(*planted(50, range(5)))
    assert model.evaluate(*planted(50, range(5), seed=1)).accuracy >= 0.95


def test_divergence_stops_with_its_cause():
    with pytest.raises(DivergedError, match="Lower --rate"):
        catvec_jax.train(TEXTS, LABELS, model="cv-dbow", optimizer="sgd", rate=50, dim=16)


def test_each_epoch_reports_its_loss():
    epochs = []
    control = Control(on_epoch=epochs.append)
    model = catvec_jax.train(
        TEXTS, LABELS, model="cv-dbow", epochs=4, validation=0, control=control
    )
    assert [epoch.loss for epoch in epochs] == model.history[0]
    # Output rows start at zero, where a target and its five negatives each cost log 2.
    assert 6 * np.log(2) > epochs[0].loss > epochs[3].loss > 1


def test_misspelt_words_count(model):
    typos = [" ".join(word[:-1] + "0" for word in topic(number)[:4]) for number in range(8)]
    assert [p.category for p in model.predict(typos)] == [label(n) for n in range(8)]


def test_every_row_is_used_or_counted():
    texts, labels = [*TEXTS, "", "!!!", TEXTS[0], TEXTS[1]], [*LABELS, "x", "x", None, "x"]
    summary = catvec_jax.train(texts, labels, weights=[1] * 323 + [0]).summary
    assert (summary.rows, summary.uncategorised, summary.skipped, summary.categories) == (
        321,
        1,
        3,
        8,
    )
    assert summary.reasons == {"no words in the text": 2, "weight 0": 1}


def test_token_lists_are_taken_as_they_are():
    tokens = [[f"{word.upper()} x" for word in text.split()] for text in TEXTS]
    model = catvec_jax.train(tokens, LABELS)
    assert f"{topic(0)[0].upper()} x" in model.vectors("words").keys
    assert model.evaluate(tokens, LABELS).accuracy > 0.98


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], []), {}, "nothing to learn"),
        ((["a b"], [None]), {}, "has a category"),
        ((["a", "b"], ["x"]), {}, "more texts"),
        ((["a b"], ["x"]), {"dim": 0}, "dim is 0"),
        ((["a b"], ["x"]), {"rate": float("nan")}, "rate is nan"),
        ((["a b"], ["x"]), {"dims": 3}, "Did you mean 'dim'"),
        ((["a b"], ["x"]), {"model": "cv-dbow-ng"}, "Did you mean 'cv-dbow-neg'"),
        ((["a b"], ["x"]), {"model": "cv-dbow", "min_count": 5}, "Lower --min-count"),
        ((["a b"], [">".join("x" * 40)]), {}, "40 levels"),
        ((["a b", "c"], [list(range(101)), 1]), {}, "101 categories"),
        ((["a b"] * 200_001, range(200_001)), {}, "limit of 200,000"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(CatvecError, match=message):
        catvec_jax.train(*arguments, **options)
