"""What every model must do, on planted data."""

import numpy as np
import optax
import pytest
from planted_data import COMMON, label, planted, topic

import catvec_jax
from catvec_jax import CatvecError, Custom, Outside, WordVectors, core
from catvec_jax.settings import MODEL_NAMES, OPTIMIZERS

TEXTS, LABELS = planted()
NEW, TRUTH = planted(80, seed=1)
QUICK = {"dim": 32, "validation": 0}


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_recovers_planted_categories_and_learns_more(name, tmp_path):
    model = catvec_jax.train(TEXTS, LABELS, model=name, **QUICK)
    assert model.evaluate(NEW, TRUTH).accuracy >= 0.95
    assert 0 < model.history[0][-1] < model.history[0][0]

    together = model.embed([*NEW, "", "qqqq"])
    assert not together[-2:].any()
    np.testing.assert_allclose(np.linalg.norm(together[:-2], axis=1), 1, atol=1e-5)
    model.save(tmp_path / "m")
    loaded = catvec_jax.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.embed(NEW[7])[0], together[7], atol=1e-4)

    if "-dm-" not in name:  # DM's own rows explain the topic, which leaves its words none to learn
        near = [word for n in range(8) for word, _ in loaded.similar(word=topic(n)[0], top=5)]
        alike = [word in topic(place // 5) for place, word in enumerate(near)]
        assert np.mean(alike) >= 0.6  # chance gives 0.08

    updated = loaded.update(*planted(320, range(8, 10), seed=2))
    assert updated.evaluate(*planted(100, range(10), seed=3)).accuracy >= 0.9


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if "-dm-" in name])
def test_dm_brings_together_the_words_that_keep_the_same_company(name):
    """Each text has two phrases, of five words from one of five sets, whatever its category."""
    rng, sets = np.random.default_rng(0), np.reshape(COMMON, (5, 8))
    texts = [
        " ".join(rng.choice(sets[n]) for n in rng.integers(5, size=2).repeat(5)) for _ in TEXTS
    ]
    model = catvec_jax.train(texts, LABELS, model=name, **QUICK)
    found = [word in own for own in sets.tolist() for word, _ in model.similar(word=own[0], top=5)]
    assert np.mean(found) >= 0.9  # chance gives 0.18


@pytest.mark.parametrize(
    "options",
    [
        *({"optimizer": name} for name in OPTIMIZERS[1:]),
        *({"optimizer": name, "model": "classifier"} for name in OPTIMIZERS[1:]),
        {"optimizer": optax.rmsprop(0.01)},
        {"pooling": "concat"},
        {"pooling": "mean", "shared_negatives": False},
        {"pooling": "concat", "model": "cv-dm-neg", "window": 2},
        {"subsample": 0.005, "shrink_windows": False, "model": "cbow"},
    ],
    ids=lambda options: "-".join(f"{key}={str(value)[:11]}" for key, value in options.items()),
)
def test_options_learn(options):
    model = catvec_jax.train(TEXTS, LABELS, **({"model": "cv-dbow-neg"} | QUICK | options))
    assert model.evaluate(NEW, TRUTH).accuracy >= 0.9


def test_own_model_and_loss_train_save_and_load(tmp_path):
    def doubled(take, batch, config):
        task = core.MODELS["cv-dbow"](take, batch, config)
        return task._replace(hidden=2 * task.hidden)

    def halved(take, task, batch, config):
        return core.OUTPUTS["neg"](take, task, batch, config) / 2

    own = Custom("mine", doubled, halved)
    catvec_jax.train(TEXTS, LABELS, model=own, **QUICK).save(tmp_path / "m")
    assert catvec_jax.load(tmp_path / "m", [own]).evaluate(NEW, TRUTH).accuracy >= 0.95
    with pytest.raises(CatvecError, match="your own function"):
        catvec_jax.load(tmp_path / "m").predict(NEW)


def test_own_model_may_predict_a_word_more_than_once_under_hs():
    def twice(take, batch, config):
        hidden, targets, weights = core.MODELS["cv-dbow"](take, batch, config)
        return core.Task(hidden, targets.repeat(2, axis=1), weights.repeat(2, axis=2) / 2)

    texts, labels = planted(categories=range(40))
    model = catvec_jax.train(texts, labels, model=Custom("mine", twice, "hs"), **QUICK)
    assert model.evaluate(*planted(200, range(40), seed=1)).accuracy > 0.8


def test_outside_vectors_are_a_member(tmp_path):
    def encode(texts):
        return [[sum(word in text for word in topic(n)) for n in range(8)] for text in texts]

    outside = Outside("counts", encode)
    model = catvec_jax.train(TEXTS, LABELS, model=["cv-dbow-neg", outside], **QUICK)
    assert model.embed(NEW).shape == (80, 32 + 8)
    model.save(tmp_path / "m")
    assert catvec_jax.load(tmp_path / "m", [outside]).evaluate(NEW, TRUTH).accuracy >= 0.95
    with pytest.raises(CatvecError, match="needs its encoder"):
        catvec_jax.load(tmp_path / "m")
    with pytest.raises(CatvecError, match="one vector for each"):
        catvec_jax.train(TEXTS, LABELS, model=Outside("bad", lambda texts: [[1.0]]))


def test_joining_concatenates_unit_vectors_of_the_same_rows():
    ids = list(range(len(TEXTS)))
    first = catvec_jax.train(TEXTS, LABELS, ids=ids, model="cv-dbow-neg", **QUICK)
    second = catvec_jax.train(TEXTS[::-1], LABELS[::-1], ids=ids[::-1], model="ev-dbow", **QUICK)
    joint = catvec_jax.join([first, second], *planted(200, seed=5))
    expected = np.hstack([first.embed(NEW), second.embed(NEW)]) / 2**0.5
    np.testing.assert_allclose(joint.embed(NEW), expected, atol=1e-6)
    assert joint.similar(TEXTS[5], top=1) == [("5", pytest.approx(1, abs=0.01))]
    assert joint.evaluate(NEW, TRUTH, precision=0.9).at_precision.leaf_coverage > 0.9
    with pytest.raises(CatvecError, match="not trained on the rows"):
        catvec_jax.join([first, first.with_items(np.arange(10))])


def test_pretrained_words_start_training_and_can_be_frozen():
    keys = [word.upper() for word in topic(0)] + ["absent"]
    given = WordVectors(keys, np.random.default_rng(0).normal(size=(13, 16)).astype(np.float32))
    for frozen in (True, False):
        model = catvec_jax.train(
            TEXTS, model="cbow", word_vectors=given, freeze_words=frozen, epochs=3
        )
        learnt = np.array([model.vectors("words")[word] for word in topic(0)])
        assert np.allclose(learnt, given.vectors[:12], atol=0.005) == frozen
        assert np.corrcoef(learnt.ravel(), given.vectors[:12].ravel())[0, 1] > 0.7
    with pytest.raises(CatvecError, match="16 dimensions, not 8"):
        catvec_jax.train(TEXTS, LABELS, word_vectors=given, dim=8)


def test_an_entity_has_many_texts_and_one_vector():
    shops = [f"shop {row % 16}" for row in range(len(TEXTS))]
    model = catvec_jax.train(TEXTS, LABELS, entities=shops, model="ev-dbow-neg", **QUICK)
    assert len(model.members[0].tables["entity"]) == len(model.vectors("entities")) == 16
    assert model.similar(entity="shop 3", top=1)[0][0] == "shop 11"
    assert model.similar(entity="shop 3", among="categories", top=1)[0][0] == label(3)


def test_more_categories_than_the_softmax_scores_at_once():
    count = core.CANDIDATES + 200
    texts, labels = planted(4 * count, range(count), purity=0.8, length=6)
    model = catvec_jax.train(texts, labels, model="classifier", validation=0)
    assert model.evaluate(*planted(500, range(count), seed=1, purity=0.8, length=6)).accuracy > 0.9
