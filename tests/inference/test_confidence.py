"""Validation, confidence and the audit, on the catalogues that mislead them."""

import numpy as np
import pytest
from planted_data import COMMON, WORDS, label, muddled, planted, read_csv, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError

TEXTS, LABELS = planted()


def size_variants(rows, lines, seed):
    """Each category has some product lines, whose items differ only in their numbers."""
    rng = np.random.default_rng(seed)
    chosen = rng.integers(8 * lines, size=rows).tolist()
    texts = [f"{' '.join(topic(n)[:2])} {rng.integers(200)}x{rng.integers(50)}" for n in chosen]
    return texts, [label(n % 8) for n in chosen]


@pytest.mark.parametrize("lines", [1, 4])
def test_size_variants_are_validated_as_new_rows_fare(lines):
    rows = size_variants(320, lines, seed=0)
    model = catvec_jax.train(*rows, model="classifier")
    new = model.evaluate(*size_variants(200, lines, seed=1), precision=0.95)
    assert model.summary.validation_accuracy == pytest.approx(new.accuracy, abs=0.05)
    assert min(new.accuracy, new.at_precision.leaf_coverage) > 0.95
    assert new.ece < 0.05
    assert catvec_jax.audit(*rows).findings[0].suspicion < 0.5


def test_one_row_a_category_is_learnt_and_promises_nothing(caplog):
    paths = [f"{WORDS[n // 20]} > {WORDS[100 + n // 2]} > {WORDS[500 + n]}" for n in range(300)]
    paths += sorted({path.rpartition(" > ")[0] for path in paths})
    model = catvec_jax.train(paths, paths, model="classifier")
    assert model.evaluate(paths, paths).accuracy > 0.99
    assert model.summary.validation_accuracy is None
    assert model.predict(WORDS[3])[0].confidence < 0.3
    assert {p.category for p in model.predict(paths, precision=0.9)} == {None}
    assert "No row is answered" in caplog.text
    assert "have one row" in caplog.text
    for step in range(3):
        model = model.update(TEXTS[step::80], paths[step : step + 4])
    assert model.evaluate(paths, paths).accuracy > 0.98


def test_text_from_outside_the_tree_gets_no_parent():
    texts, labels = muddled(1600, seed=0)
    labels = [name if name.startswith("group 3") else f"most > {name[-6:]}" for name in labels]
    model, rng = catvec_jax.train(texts, labels, model="classifier"), np.random.default_rng(0)
    outside = [
        " ".join([*rng.choice(COMMON, 3), *rng.choice(WORDS[999:1999], 5)]) for _ in range(200)
    ]
    own = model.predict(muddled(400, seed=1)[0], precision=0.95)
    assert np.mean([p.fallback for p in own]) > 0.1
    assert np.mean([p.category is not None for p in model.predict(outside, precision=0.95)]) < 0.03
    assert max(p.confidence for p in model.predict(outside, level=1)) < 0.6


@pytest.mark.parametrize("major", [6, 9])
def test_a_text_filed_two_ways_gets_their_shares(major):
    texts = TEXTS + ["Gift voucher card"] * 10
    labels = LABELS + [label(0)] * major + [label(1)] * (10 - major)
    model = catvec_jax.train(texts, labels, model="classifier")
    (found,) = model.predict("gift voucher, card", top=2)
    assert [name for name, _ in found.top] == [label(0), label(1)]
    assert [chance for _, chance in found.top] == pytest.approx(
        [major / 10, 1 - major / 10], abs=0.02
    )
    assert major == 9 or model.predict("gift voucher card 20")[0].confidence < 0.75
    findings = catvec_jax.audit(texts, labels).findings
    assert {finding.row for finding in findings[: 10 - major]} == set(range(320 + major, 330))
    assert {finding.suggested for finding in findings if finding.row >= 320} == {label(0)}


def test_a_row_may_have_more_than_twenty_categories():
    texts, _ = planted(90, range(3))
    labels = [[f"tag {row % 3}-{n}" for n in range(25)] for row in range(90)]
    model = catvec_jax.train(texts, labels, model="classifier")
    for top in (1, 30):
        assert sorted(model.predict(texts[1], top=top)[0].categories) == sorted(labels[1])
    assert (model.probabilities(texts[:3]) > 0).all()


@pytest.mark.parametrize("member", ["classifier", "cv-dbow-neg"])
def test_no_category_has_no_chance_for_its_rank(member):
    texts, labels = planted(320, range(40))
    model = catvec_jax.train(texts, labels, model=member, validation=0)
    chances = model.probabilities([*texts[:20], ""])
    assert (chances[:20] > 0).all()
    assert (chances.sum(1) <= 1 + 1e-3).all()
    assert not chances[20].any()
    few, many = (model.predict(texts[0], top=top)[0].top for top in (3, 30))
    assert dict(many[:3]) == pytest.approx(dict(few))


def test_a_reviewer_gets_every_guess_of_an_unanswered_row(unsure_model, catvec, tmp_path):
    unsure_model.save(tmp_path / "model")
    texts = muddled(100, seed=1)[0]
    rows, out = write_csv(tmp_path / "rows.csv", text=texts), tmp_path / "out.csv"
    catvec("predict", tmp_path / "model", rows, "--precision", 0.95, "--top", 3, "-o", out)
    written = read_csv(out)
    assert "none" in {row["answer"] for row in written}
    assert [[row[f"predicted_{n}"] for n in (1, 2, 3)] for row in written] == [
        [name for name, _ in one.top] for one in unsure_model.predict(texts, top=3)
    ]


def test_a_precision_is_not_promised_for_pooled_texts(model):
    with pytest.raises(CatvecError, match="Leave out --precision or --pool"):
        model.predict(TEXTS[:2], pool=[1, 1], precision=0.9)
