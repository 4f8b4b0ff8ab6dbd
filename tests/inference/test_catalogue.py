"""Confidence, trees, several categories, languages, audits and updates."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from planted_data import COMMON, label, muddled, planted, topic

import catvec_jax
from catvec_jax import CatvecError, Control
from catvec_jax.inference import explanation, ranking
from catvec_jax.inference.evaluation import calibration_error
from catvec_jax.training import validation

TEXTS, LABELS = planted()
MUDDLED = muddled(4000, seed=1)


def test_confidence_is_calibrated(unsure_model):
    # On 4,000 rows, chance alone would give a perfect model an error of about 0.02.
    scores = unsure_model.evaluate(*muddled(12_000, seed=1))
    assert 0.6 < scores.accuracy < 0.9
    assert scores.ece < 0.03
    assert scores.levels[0] > scores.levels[1] == scores.accuracy
    assert scores.coverage[0].precision > 0.95 > scores.coverage[-1].precision
    first = scores.confusions[0]
    assert first.category.split(">")[0] == first.predicted.split(">")[0]


def test_calibration_error_by_hand():
    confidence = np.repeat([0.5, 0.9], 50)
    right = np.concatenate([np.tile([True, False], 25), np.ones(50, bool)])
    assert calibration_error(confidence, right) == pytest.approx(0.05)


def test_scores_by_hand(model):
    texts = [
        " ".join(topic(0)),
        " ".join(topic(0)),
        " ".join(topic(1)),
        "",
        " ".join(topic(1)),
        "x",
    ]
    scores = model.evaluate(texts, [label(0), label(1), label(1), label(1), "unseen", None])
    assert (scores.rows, scores.skipped, scores.accuracy) == (5, 1, 0.4)
    assert scores.macro_f1 == pytest.approx((2 / 3 + 2 / 5 + 0) / 3)
    assert (scores.precision, scores.recall) == (0.5, 0.4)


def test_unseen_categories_get_low_confidence(model):
    known, unseen = (planted(80, numbers, seed=1)[0] for numbers in (range(8), range(8, 16)))
    assert np.mean([p.confidence for p in model.predict(known)]) > 0.9
    assert np.mean([p.confidence for p in model.predict(unseen)]) < 0.3


def test_precision_is_kept_with_parents_as_the_fallback(unsure_model):
    predictions = unsure_model.predict(MUDDLED[0], precision=0.95)
    pairs = [(p, true) for p, true in zip(predictions, MUDDLED[1], strict=True) if p.category]
    leaves = [p.category == true for p, true in pairs if not p.fallback]
    parents = [true.startswith(f"{p.category} >") for p, true in pairs if p.fallback]
    assert min(len(leaves), len(parents), len(predictions) - len(pairs)) > 100
    assert min(np.mean(leaves), np.mean(parents)) >= 0.94
    reported = unsure_model.evaluate(*MUDDLED, precision=0.95).at_precision
    assert reported.leaf_coverage == len(leaves) / 4000
    assert reported.parent_precision == np.mean(parents)


def test_a_precision_needs_enough_held_out_rows(model):
    assert {p.category for p in model.predict(TEXTS, precision=0.9999)} == {None}
    with pytest.raises(CatvecError, match="not calibrated"):
        catvec_jax.train(TEXTS, LABELS, validation=0).predict(TEXTS, precision=0.9)


def test_a_level_sums_the_categories_under_it(unsure_model):
    text = " ".join([*topic(2)[:2], *topic(3)[:2]])
    (leaf,), (top,) = unsure_model.predict(text, top=2), unsure_model.predict(text, level=1)
    assert {name for name, _ in leaf.top} == {label(2), label(3)}
    assert top.category == "group 1"
    assert top.confidence == pytest.approx(sum(chance for _, chance in leaf.top))


def test_another_level_separator():
    labels = [name.replace(" > ", "\\") for name in LABELS]
    model = catvec_jax.train(TEXTS, labels, level_separator="\\")
    assert model.predict(TEXTS[2], level=1)[0].category == "group 1"


def test_several_categories_a_row():
    def rows(seed):
        first, second = (
            planted(320, seed=seed, length=6),
            planted(320, range(3, 8), seed + 9, length=6),
        )
        texts = [
            f"{a} {b}" if row % 2 else a
            for row, (a, b) in enumerate(zip(first[0], second[0], strict=True))
        ]
        return texts, [
            [a, b] if row % 2 else [a]
            for row, (a, b) in enumerate(zip(first[1], second[1], strict=True))
        ]

    model = catvec_jax.train(*rows(0))
    scores = model.evaluate(*rows(1))
    assert min(scores.precision, scores.recall) > 0.9
    both = model.predict(" ".join([*topic(1)[:4], *topic(6)[:4]]))[0]
    assert set(both.categories) == {label(1), label(6)}


@pytest.mark.parametrize("options", [{"balance": True}, {"weights": [1] * 300 + [30] * 20}])
def test_weights_and_balancing_favour_a_rare_category(options):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(COMMON, 6)) for _ in range(520)]
    labels = ["common"] * 300 + ["rare"] * 20

    def rare(**options):
        model = catvec_jax.train(texts[:320], labels, model="classifier", validation=0, **options)
        return model.probabilities(texts[320:])[:, 1].mean()

    assert rare(**options) > 1.5 * rare()


def test_pooling_gives_an_entity_one_answer(unsure_model):
    texts, labels = MUDDLED[0][:400], MUDDLED[1][:400]
    pooled = unsure_model.predict(texts, pool=labels)
    assert [p.category for p in pooled] == labels
    assert [p.category for p in unsure_model.predict(texts)] != labels


def test_explanations_name_the_deciding_words_and_neighbours(model):
    text = f"{COMMON[0]} {topic(4)[1]} {COMMON[1]} {topic(4)[7]} unheard"
    found, empty = model.predict([text, ""], explain=True)
    assert set(found.words[:2]) == {topic(4)[1], topic(4)[7]}
    assert model.predict(TEXTS[12], explain=True)[0].neighbours[0] == "item12"
    assert (empty.words, empty.neighbours) == ([], [])


def test_a_large_model_seeks_neighbours_in_the_leading_categories(monkeypatch):
    labels = [[name, label((row + 1) % 8)] for row, name in enumerate(LABELS)]
    model = catvec_jax.train(TEXTS, labels, ids=list(map(str, range(320))), validation=0)
    exact = model.predict([*TEXTS[:40], ""], explain=True)
    monkeypatch.setattr(explanation, "EXACT_BELOW", 0)
    assert model.predict([*TEXTS[:40], ""], explain=True) == exact
    assert len(set(exact[0].neighbours)) == 3


def test_many_threads_may_use_one_model_at_once(unsure_model):
    texts, cold = muddled(320, seed=3)[0], pickle.loads(pickle.dumps(unsure_model))
    parts = [texts[start::16] for start in range(16)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda part: cold.predict(part, precision=0.9, explain=True), parts))
    assert found == [unsure_model.predict(part, precision=0.9, explain=True) for part in parts]


def test_threads_change_no_answer(unsure_model, monkeypatch):
    texts = muddled(300, seed=5)[0]
    alone = unsure_model.predict(texts, top=3, explain=True)
    monkeypatch.setattr(ranking, "THREAD_WORDS", 100)
    monkeypatch.setattr(ranking, "thread_count", lambda: 3)
    monkeypatch.setattr(explanation, "_TEXTS", 64)
    shared = unsure_model.predict(texts, top=3, explain=True)
    assert [(p.category, p.words) for p in shared] == [(p.category, p.words) for p in alone]
    assert [p.confidence for p in shared] == pytest.approx([p.confidence for p in alone], abs=1e-5)


def test_languages_have_their_own_words_and_share_categories():
    # The same words mean another category at the second site, which has a tree of its own.
    sites = ["a"] * 320 + ["B"] * 320
    own = [f"b{row % 8}" for row in range(320)]
    links = [("b", f"b{n}", label(7 - n // 2)) for n in range(6)] + [
        ("b", "b6", label(0)),
        ("b", "b6", label(1)),
    ]
    model = catvec_jax.train(TEXTS * 2, LABELS + own, langs=sites, correspondence=links)
    assert set(model.categories.labels) == {*LABELS, "b7"}
    texts = [" ".join(topic(n)) for n in (0, 1, 7, 6)]
    assert model.predict(texts[0], langs="a")[0].category == label(0)
    answers = [sorted(p.categories) for p in model.predict(texts, langs="b")]
    assert answers == [[label(7)], [label(7)], ["b7"], [label(0), label(1)]]
    assert model.evaluate(TEXTS, own, langs="b").accuracy > 0.95
    with pytest.raises(CatvecError, match="no language 'fr'"):
        model.predict(texts, langs="fr")
    with pytest.raises(CatvecError, match="needs each text's language"):
        model.predict(texts)


def test_validation_is_not_flattered_by_near_duplicates_or_entities():
    rng = np.random.default_rng(0)
    bases = [" ".join(topic(number)[:6]) for number in range(80)]
    labels = np.repeat(rng.choice(["a", "b"], 80), 4)
    variants = [f"{base} {size}ml" for base in bases for size in range(4)]
    assert catvec_jax.train(variants, labels).summary.validation_accuracy < 0.7
    related = [" ".join(rng.choice(topic(row // 4), 5)) for row in range(320)]
    assert catvec_jax.train(related, labels).summary.validation_accuracy > 0.85
    entities = np.arange(320) // 4
    assert catvec_jax.train(related, labels, entities=entities).summary.validation_accuracy < 0.7


@pytest.mark.parametrize("refit_below", [100, 10**6])
def test_held_out_rows_are_learnt_in_the_end(monkeypatch, refit_below):
    monkeypatch.setattr(validation, "REFIT_BELOW", refit_below)
    monkeypatch.setattr(validation, "WANTED", 10)
    texts = [" ".join(topic(100 + row)[:5]) for row in range(320)]
    stages = set()
    control = Control(on_epoch=lambda epoch: stages.add(epoch.stage))
    model = catvec_jax.train(texts, LABELS, control=control)
    assert stages == {"fold 1", "update" if refit_below == 100 else "all rows"}
    assert model.evaluate(texts, LABELS).accuracy > 0.98
    assert len(model.items) == 320
    assert len(model.members[1].vocabulary) == 5 * 320


def test_audit_finds_swapped_rows_and_twin_categories():
    texts, labels = planted(480)
    labels = [
        f"{name} twin" if name == label(0) and row % 16 else name for row, name in enumerate(labels)
    ]
    swapped = {row: labels[row] for row in range(3, 480, 41) if row % 8}
    for row in swapped:
        labels[row] = label(1 + (row + 2) % 8 % 7)
    found = catvec_jax.audit([*texts, ""], [*labels, label(1)])
    assert sorted(finding.row for finding in found.findings) == list(range(481))
    apart = [finding for finding in found.findings if finding.row % 8]  # the twins are coin tosses
    leading = {finding.row: finding.suggested for finding in apart[: 2 * len(swapped)]}
    assert swapped.items() <= leading.items()
    assert [overlap[:2] for overlap in found.overlaps] == [(label(0), f"{label(0)} twin")]


def test_update_adds_categories_and_keeps_the_old(model):
    before = model.embed(TEXTS)
    updated = model.update(*planted(160, range(8, 40), seed=2))
    assert updated.evaluate(*planted(400, range(40), seed=3)).accuracy > 0.97
    assert updated.categories.labels[:8] == model.categories.labels
    assert len(model.categories) == 8
    np.testing.assert_allclose(updated.embed(TEXTS), before, atol=1e-6)
    assert updated.calibration.held_out.truth.values.max() >= 8


def test_a_correction_replaces_the_row_and_takes_hold():
    odd = " ".join(topic(50)[:5])
    model = catvec_jax.train([*TEXTS, odd], [*LABELS, label(1)], ids=range(321))
    assert model.predict(odd)[0].category == label(1)
    corrected = model.update([odd], [label(5)], ids=[320])
    assert corrected.predict(odd)[0].category == label(5)
    assert len(corrected.items) == 321
    assert corrected.categories.counts[[1, 5]].tolist() == [40, 41]
    assert corrected.evaluate(*planted(80, seed=1)).accuracy > 0.97


def test_rows_that_come_again_do_not_flatter_the_calibration(unsure_model):
    ids = [f"#{row}" for row in range(1, 3001)]
    again = unsure_model.update(*muddled(3000, seed=0), ids=ids)
    assert (again.summary.replaced, len(again.items)) == (3000, 3000)
    scores = again.evaluate(*MUDDLED)
    assert again.summary.validation_accuracy == pytest.approx(scores.accuracy, abs=0.03)
    assert scores.ece < 0.05
    texts, labels = muddled(3000, seed=0)
    some = unsure_model.update(texts[:500], labels[:500], ids=ids[:500])
    assert some.summary.validation_accuracy == unsure_model.summary.validation_accuracy
