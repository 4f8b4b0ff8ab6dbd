"""How the nearest training items vote, alone and beside a classifier."""

from dataclasses import replace

import numpy as np
import pytest
from planted_data import muddled

from catvec_jax.files.records import read_records
from catvec_jax.inference import ranking
from catvec_jax.inference.ranking import Rule


def test_the_nearest_items_vote_by_weight_and_cosine():
    cosines, weights = np.float32([[0.5, 0.9, 0.8, 0.7]]), np.float32([[9, 2, 1, 3]])
    expected = [[0, 2, np.exp(-1.5), 3 * np.exp(-3)]]
    np.testing.assert_allclose(ranking.votes(cosines, weights, 3), expected, rtol=1e-5)


@pytest.fixture(scope="module")
def weighted(unsure_model):
    """The model with uneven weights, some texts, and their cosines with every item."""
    weights = np.random.default_rng(0).choice(np.float32([0.1, 1, 10]), len(unsure_model.items))
    model = replace(unsure_model, items=replace(unsure_model.items, weights=weights))
    texts = model.reader.texts(next(read_records(muddled(60, seed=9)[0])))
    items = ranking.item_vectors(model.members, np.arange(len(model.items)))
    return model, texts, ranking.embed(model.members, texts) @ items.T


def shares_by_hand(model, cosines, among, voters):
    totals = np.zeros(len(model.categories))
    for item in sorted(among, key=lambda item: -cosines[item])[:voters]:
        totals[model.items.categories.values[item]] += model.items.weights[item] * np.exp(
            15 * cosines[item]
        )
    return totals / totals.sum()


@pytest.mark.parametrize("voters", [1, 5, 20])
def test_a_vector_model_answers_by_the_vote(weighted, voters):
    model, texts, cosines = weighted
    found = replace(model, members=model.members[1:], rule=Rule(voters)).rank(texts)
    every = range(len(model.items))
    expected = [shares_by_hand(model, row, every, voters).argmax() for row in cosines]
    assert found.ids[:, 0].tolist() == expected


def test_beside_a_classifier_the_same_vote_adds_to_close_logits(weighted):
    model, texts, cosines = weighted
    logits, voted = model.first_rankings(texts, [Rule(20, 0.0), Rule(20, 1.0)])
    searched = 0
    for ids, scores, row, *after in zip(
        logits.ids, logits.scores, cosines, voted.ids, voted.scores, strict=True
    ):
        close = ids[:3][scores[:3] > scores[0] - 4]
        among = np.flatnonzero(np.isin(model.items.categories.values, close))
        expected = scores + np.log(0.02 + shares_by_hand(model, row, among, 20)[ids])
        np.testing.assert_allclose(
            after[1][np.argsort(after[0])], expected[np.argsort(ids)], atol=0.01
        )
        searched += len(close) > 1
    assert 5 < searched < 60
