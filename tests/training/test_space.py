"""New texts must land where the trained vectors of like texts lie."""

import numpy as np
from planted_data import WORDS, label, planted

import catvec_jax
from catvec_jax.core.ragged import Ragged
from catvec_jax.members.arrays import unit
from catvec_jax.training.space import _whitening, linear_map

QUICK = {"dim": 32, "validation": 0, "neighbours": 1}


def natural(rows, length, seed, categories=4):
    """Texts of words with Zipf's frequencies, of which a tenth are their category's own."""
    rng, numbers = np.random.default_rng(seed), np.arange(rows) % categories
    chances = 1 / np.arange(1, 3001)
    ids = rng.choice(3000, (rows, length), p=chances / chances.sum())
    own = 3000 + 12 * numbers[:, None] + rng.integers(12, size=ids.shape)
    ids = np.where(rng.random(ids.shape) < 0.1, own, ids)
    return [" ".join(WORDS[i] for i in row) for row in ids], list(map(label, numbers))


def test_linear_map_is_least_squares_or_the_identity_where_rows_say_nothing():
    rng = np.random.default_rng(0)
    given, true = rng.normal(size=(5000, 4)) * [1, 1, 1, 0], rng.normal(size=(4, 4))
    expected = np.vstack([true[:3], [0, 0, 0, 1]])
    np.testing.assert_allclose(linear_map(given, given @ true), expected, atol=0.01)


def test_the_closed_form_keeps_the_directions_of_categories():
    model = catvec_jax.train(*natural(400, 40, 0), model="cv-dbow-neg", **QUICK | {"dim": 128})
    assert model.evaluate(*natural(400, 40, 1)).accuracy > 0.82


def test_entities_of_long_texts_are_learnt_in_few_epochs():
    model = catvec_jax.train(*natural(400, 400, 0, 8), model="ev-dbow", epochs=2, **QUICK)
    assert model.evaluate(*natural(200, 400, 1, 8)).accuracy > 0.9


def test_fitted_vectors_share_no_shift_and_an_update_moves_none():
    texts, labels = planted()
    model = catvec_jax.train(texts, labels, model="cv-dm-neg", **QUICK)
    member = model.members[0]
    ids = Ragged.from_lists([member.vocabulary.ids(text.split()) for text in texts])
    np.testing.assert_allclose(member.from_centre(ids).mean(0), 0, atol=1e-3)
    updated = model.update(*planted(40, range(8, 10), seed=2))
    np.testing.assert_allclose(updated.embed(texts[:8]), model.embed(texts[:8]), atol=1e-4)


def test_whitening_is_chosen_only_where_the_longest_directions_are_noise():
    rng, category = np.random.default_rng(0), np.arange(2000) % 200

    def sample(means, noise):
        return unit(means[category] + rng.normal(size=(2000, 24)) * noise)

    means, noise = rng.normal(size=(200, 24)), np.where(np.arange(24) < 4, 8, 0.5)
    items, queries = sample(means, noise), sample(means, noise)[:500]
    matrix = _whitening(items, queries, category)
    assert np.diag(matrix)[:4].max() < np.diag(matrix)[4:].min() / 2

    def accuracy(matrix):
        nearest = (sample(means, noise) @ matrix @ unit(items @ matrix).T).argmax(1)
        return np.mean(category[nearest] == category)

    assert accuracy(matrix) > accuracy(np.eye(24)) + 0.3
    means *= np.where(np.arange(24) < 8, 3, 0)
    assert _whitening(sample(means, 1.0), sample(means, 1.0)[:500], category) is None


def test_refiling_a_whole_category_leaves_the_other_categories_still():
    texts, labels = planted()
    model = catvec_jax.train(texts, labels, ids=range(320), model="cv-dbow-neg", **QUICK)
    rows = [*range(0, 320, 8), *range(5, 320, 8)][:60]  # all of the first, and some of a later one
    updated = model.update([texts[i] for i in rows], [labels[i] for i in rows], ids=rows)
    old, new = model.tables()["category"], updated.tables()["category"]
    np.testing.assert_array_equal(new[1:], old[1:])
    assert (new[0] != old[0]).any()
