"""What a model holds of its training rows, and that updates do without the rest."""

from pathlib import Path

import numpy as np
import pytest
from planted_data import WORDS, label, planted
from scipy import sparse

import catvec_jax
import catvec_jax.analysis
from catvec_jax.core.ragged import Ragged
from catvec_jax.members.profiles import Profiles

RELEASED = Path(__file__).parents[1] / "released"
SECRETS = WORDS[5000:5320]
TEXTS, LABELS = planted()
SECRET_TEXTS = [f"{text} {word} {word}" for text, word in zip(TEXTS, SECRETS, strict=True)]


def shown(model, folder):
    """All that leaves a model: its files, its words and its report."""
    model.save(folder / "model")
    catvec_jax.analysis.write_report(model, folder / "report.html")
    files = [*(folder / "model").iterdir(), folder / "report.html"]
    return " ".join([*(f.read_text("latin-1") for f in files), *model.vectors("words").keys])


@pytest.fixture(scope="module")
def secretive():
    return catvec_jax.train(SECRET_TEXTS, LABELS, ids=range(320), validation=0)


def test_a_word_of_one_row_is_never_spelt_but_still_counts(secretive, tmp_path):
    text = shown(secretive, tmp_path)
    assert TEXTS[0].split()[0] in text
    assert not [word for word in SECRETS if word in text]
    assert [p.category for p in secretive.predict(SECRETS)] == LABELS
    assert secretive.similar(word=SECRETS[0], among="categories")[0][0] == LABELS[0]
    assert not {word for word, _ in secretive.similar(word=SECRETS[0], top=999)} & {*SECRETS}


def test_a_row_that_comes_again_does_not_make_its_words_common(secretive, tmp_path):
    updated = secretive.update(SECRET_TEXTS[:100], LABELS[:100], ids=range(100))
    text = shown(updated, tmp_path)
    assert not [word for word in SECRETS if word in text]
    classifier = updated.members[0]
    assert not np.isin(
        classifier.features.word_ids(SECRETS), classifier.profiles.features.values
    ).any()


def test_the_order_of_the_words_does_not_spell_the_rows(secretive):
    ids = secretive.members[1].vocabulary.ids(SECRETS)
    assert abs(np.corrcoef(ids, np.arange(320))[0, 1]) < 0.2


def test_min_count_1_asks_for_every_word():
    model = catvec_jax.train(SECRET_TEXTS, LABELS, min_count=1, validation=0)
    assert {*SECRETS} <= {*model.vectors("words").keys}


def test_saving_a_format_1_model_drops_its_rows_and_keeps_its_answers(tmp_path):
    old = catvec_jax.load(RELEASED / "format-1")
    text = shown(old, tmp_path)
    assert "bergamot" in (RELEASED / "format-1" / "model.json").read_text()
    assert "shampoo" in text
    assert "bergamot" not in text
    assert "replay" not in text
    new, texts = catvec_jax.load(tmp_path / "model"), ["bergamot", "Tea™ 😍", "c++ cable"]
    assert new.predict(texts, top=3) == old.predict(texts, top=3)
    assert new.predict("bergamot")[0].category == "Food > Drinks > Tea"
    (records,) = new.read(texts[1:])
    assert new.reader.texts(records).tokens.texts() == [["teatm", "😍"], ["c", "+", "+", "cable"]]


def test_profiles_by_hand():
    bags = sparse.csr_array(np.float32([[1, 2, 0, 9], [3, 0, 4, 0], [0, 6, 8, 0]]))
    named, sizes = Ragged.from_lists([[0], [0], [1]]), np.array([2, 1])
    profiles = Profiles().with_rows(bags, named, np.zeros(2, int), sizes)
    assert profiles.means(4).toarray().tolist() == [[2, 1, 2, 0], [0, 6, 8, 0]]  # 9 is one row's
    less = profiles.without_rows(bags[[1]], named.take(np.array([1])), sizes)
    assert less.means(4).toarray().tolist() == [[2, 2, 0, 0], [0, 6, 8, 0]]
    more = profiles.with_rows(bags[[0]], Ragged.from_lists([[1]]), sizes, np.array([2, 2]))
    assert more.means(4).toarray().tolist() == [[2, 1, 2, 0], [0.5, 4, 4, 0]]


def test_rehearsed_rows_have_their_categorys_features_at_its_rates():
    bags = sparse.csr_array(np.float32([[1, 2, 0], [3, 0, 4], [0, 6, 8]]))
    named = Ragged.from_lists([[0], [0], [1]])
    profiles = Profiles().with_rows(bags, named, np.zeros(2, int), np.array([2, 1]))
    dealt = profiles.deal(Ragged.singles(np.arange(400) % 2), 3, np.random.default_rng(0)).toarray()
    assert dealt[::2].mean(0).tolist() == [2, 1, 2]
    assert dealt[1::2].tolist() == [[0, 6, 8]] * 200


def test_thirty_small_updates_forget_nothing():
    model = catvec_jax.train(TEXTS, LABELS, model="classifier", validation=0, batch_size=16)
    for step in range(30):
        model = model.update(*planted(4, [8 + step // 5], seed=step + 10))
    scores = model.evaluate(*planted(280, range(14), seed=1))
    assert scores.accuracy > 0.97
    assert {score.category: score.accuracy for score in scores.categories}[label(0)] == 1
