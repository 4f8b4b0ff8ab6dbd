"""Input that means the same gives the same model and the same answers."""

import pytest
from planted_data import label, planted, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError

TEXTS, LABELS = planted()
QUICK = {"model": "classifier", "validation": 0}


def test_several_category_columns_are_the_levels_of_one_path(catvec, tmp_path):
    top, leaf = zip(*(name.split(" > ") for name in LABELS), strict=True)
    rows = write_csv(tmp_path / "rows.csv", text=TEXTS, L1=top, L2=leaf)
    levels = "--category", "L1", "--category", "L2"
    catvec(
        "train", rows, "-o", tmp_path / "model", *levels, "--model", "classifier", "--validation", 0
    )
    assert set(catvec_jax.load(tmp_path / "model").categories.labels) == set(LABELS)
    assert catvec("evaluate", tmp_path / "model", rows, "--json")["accuracy"] > 0.99
    slashed = catvec_jax.train(rows, category=["L1", "L2"], level_separator="/", **QUICK)
    assert slashed.predict(TEXTS[2], level=1)[0].category == "group 1"


def test_each_model_of_a_comparison_reads_its_own_columns(catvec, tmp_path):
    rows = write_csv(tmp_path / "rows.csv", title=["same words"] * 320, body=TEXTS, category=LABELS)
    for column in ("title", "body"):
        catvec_jax.train(rows, text=column, **QUICK).save(tmp_path / column)
    scores = catvec("evaluate", tmp_path / "title", rows, "--against", tmp_path / "body", "--json")
    assert scores["accuracy"] == 1 / 8
    assert scores["against"]["accuracy"] > 0.99


def test_codes_that_pandas_wrote_as_floats_are_the_same_codes():
    codes = [str(12 + row % 8) for row in range(320)]
    model = catvec_jax.train(TEXTS, [f"{code}.0" for code in codes], **QUICK)
    assert model.evaluate(TEXTS, codes).accuracy > 0.99
    assert len(model.update(TEXTS[:8], codes[:8]).categories) == 8


def test_lists_of_columns_are_not_taken_for_tokens(model):
    rows = [[text[:23].title(), text[24:]] for text in TEXTS[:20]]
    assert model.predict(rows) == model.predict(TEXTS[:20])
    with pytest.raises(CatvecError, match="looks like a row of columns"):
        catvec_jax.train(rows, LABELS[:20])


def test_emoji_signed_names_and_plain_spellings_are_answered():
    marks = ["😍", "😡", "C++", "C#", "🇯🇵", "café", "حَقِيبَة", "Acme™"]
    texts = [f"{topic(50)[row % 11]} {marks[row % 8]}" for row in range(320)]
    model = catvec_jax.train(texts, LABELS, validation=0)
    asked = [*marks[:5], "CAFE", "حقيبه", "acme"]
    assert [p.category for p in model.predict(asked)] == list(map(label, range(8)))
    assert [model.similar(mark, among="categories")[0][0] for mark in marks[2:4]] == [
        label(2),
        label(3),
    ]
