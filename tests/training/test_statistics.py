"""Naive Bayes in the classifier, and the made-up rows of an update."""

from collections import Counter

import numpy as np
import pytest
from planted_data import planted, topic
from sklearn.naive_bayes import MultinomialNB

import catvec_jax
from catvec_jax.training import classifier as training
from catvec_jax.training import rehearsal, vectors, word_rehearsal

TEXTS, LABELS = planted()
NEW = planted(320, range(8, 10), seed=2)


def test_a_classifier_that_takes_no_step_is_naive_bayes():
    """Against scikit-learn's, with every category scaled to one size."""
    texts, labels = TEXTS[:100], LABELS[:100]
    model = catvec_jax.train(texts, labels, model="classifier", validation=0, rate=1e-12, epochs=1)
    ((_, bags),) = catvec_jax.encode(texts, labels, features=True).shards
    category = model.items.categories.values
    totals = np.bincount(category, bags.sum(axis=1))
    bayes = MultinomialNB(alpha=0.03).fit(bags, category, (totals.mean() / totals)[category])
    expected = bayes.feature_log_prob_ - bayes.feature_log_prob_.min()
    tables = model.tables()
    np.testing.assert_allclose(tables["output"] @ tables["word"].T, 0.3 * expected, atol=2e-3)


def test_naive_bayes_is_left_out_where_codes_are_not_orthogonal():
    options = {"model": "classifier", "validation": 0, "rate": 1e-12, "epochs": 1}
    assert not catvec_jax.train(TEXTS, LABELS, dim=4, **options).tables()["word"].any()


def test_the_classifier_rehearses_every_old_category_from_its_profile(monkeypatch):
    plans = []
    model = catvec_jax.train(TEXTS, LABELS, model="classifier", validation=0)
    monkeypatch.setattr(
        training,
        "plan_rehearsal",
        lambda *a: plans.append(rehearsal.plan_rehearsal(*a)) or plans[-1],
    )
    # The new category has the words of an old one, and one of its own.
    near = [f"{text} deluxe" for text in planted(40, [0], seed=3)[0]]
    updated = model.update(near, ["deluxe"] * 40)
    ((items, bags, _),) = plans
    category, member = model.items.categories.values[items], model.members[0]
    assert Counter(category.tolist()) == dict.fromkeys(range(8), 40)
    kept = (40 / (member.profiles.shares.sum(dtype=float) / 8)) ** 0.5  # long rows are thinned
    assert 0.5 < kept < 0.9
    for number in range(8):
        present = (bags[:, member.features.word_ids(topic(number))] > 0).sum(axis=1)
        real = np.mean([len(set(text.split()) & set(topic(number))) for text in TEXTS[number::8]])
        assert present[category == number].mean() == pytest.approx(real * kept, rel=0.1)
        assert not present[category != number].any()

    old = planted(50, [0], seed=4)
    assert updated.evaluate(*old).accuracy > 0.8
    nothing = rehearsal.Rehearsal(items[:0], bags[:0], np.ones(360, np.float32))
    monkeypatch.setattr(training, "plan_rehearsal", lambda *_: nothing)
    assert model.update(near, ["deluxe"] * 40).evaluate(*old).accuracy < 0.5


def test_a_vector_model_rehearses_old_topics_so_that_new_ones_stand_apart(monkeypatch):
    model = catvec_jax.train(TEXTS, LABELS, model="cv-dbow-neg", dim=16, validation=0)
    member = model.members[0]
    made_up = word_rehearsal._likely_words(member, np.arange(320), 10, np.random.default_rng(0))
    own = [
        member.vocabulary.words[w] in topic(row % 8) for row, ids in enumerate(made_up) for w in ids
    ]
    assert np.mean(own) > 0.5  # chance gives 0.08

    later = planted(200, range(8, 10), seed=3)
    assert model.update(*NEW).evaluate(*later).accuracy > 0.95
    monkeypatch.setattr(vectors, "with_old_texts", lambda data, before: data)
    assert model.update(*NEW).evaluate(*later).accuracy < 0.9
