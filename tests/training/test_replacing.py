"""An update replaces the rows that its ids were made for, and no others."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from planted_data import label, planted, read_csv, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError

RELEASED = Path(__file__).parents[1] / "released"
JANUARY, FEBRUARY = planted(), planted(seed=5)
QUICK = {"model": "classifier", "validation": 0}


def filing(model):
    named = ([str(model.categories.labels[i]) for i in row] for row in model.items.categories)
    return dict(zip(model.items.ids.tolist(), map(sorted, named), strict=True))


@pytest.fixture(scope="module")
def january():
    return catvec_jax.train(*JANUARY, **QUICK)


def audited(catvec, folder, rows):
    write_csv(folder / "rows.csv", text=rows[0], category=rows[1])
    catvec("audit", folder / "rows.csv", "-o", folder / "audit.csv")
    return folder / "audit.csv"


def test_the_audit_of_another_file_replaces_nothing(january, catvec, tmp_path):
    audit = audited(catvec, tmp_path, FEBRUARY)
    both = january.update(audit)
    assert (both.summary.replaced, len(set(both.items.ids))) == (0, 640)
    assert filing(january).items() <= filing(both).items()
    again = both.update(audit)
    assert (again.summary.replaced, filing(again)) == (320, filing(both))


def test_an_audited_row_may_be_edited_and_given_alone(january, catvec, tmp_path):
    row = next(r for r in read_csv(audited(catvec, tmp_path, JANUARY)) if r["id"] == "#7")
    updated = january.update([row | {"text": "redacted", "category": label(0)}])
    assert filing(updated) == filing(january) | {"#7": [label(0)]}


def test_a_bare_generated_id_needs_its_text(january):
    updated = january.update([JANUARY[0][6], "other words"], [label(0)] * 2, ids=["#7", "#8"])
    assert filing(updated) == filing(january) | {"#7": [label(0)], "#322": [label(0)]}


def test_the_users_own_ids_may_look_generated_or_like_floats():
    model = catvec_jax.train(*JANUARY, ids=[f"#{n}" for n in range(1, 320)] + [12], **QUICK)
    updated = model.update(["new words", "more words"], [label(0)] * 2, ids=["#3", "12.0"])
    assert (updated.summary.replaced, len(updated.items)) == (2, 320)


@pytest.mark.parametrize("name", ["format-1-no-ids", "format-1-no-ids-classifier"])
def test_a_format_1_model_tells_its_own_rows_too(name):
    """Never regenerate these: 0.1.0 trained them on `planted(48)`."""
    model, ids = catvec_jax.load(RELEASED / name), [f"#{row}" for row in range(1, 49)]
    assert model.update(*planted(48, seed=5), ids=ids).summary.replaced == 0
    own = model.update(planted(48)[0][:10], [label(0)] * 10, ids=ids[:10])
    assert filing(own) == filing(model) | {name: [label(0)] for name in ids[:10]}


def test_repeated_ids_are_named_and_not_replaced_by_fewer_rows(caplog):
    model = catvec_jax.train(*JANUARY, ids=["n/a"] * 100 + list(range(220)), **QUICK)
    assert "'n/a' (100 rows)" in caplog.text
    with pytest.raises(CatvecError, match="100 rows with the id 'n/a', and the update has 1"):
        model.update(["other words"], [label(0)], ids=["n/a"])
    assert model.update([JANUARY[0][3]], [label(0)], ids=["n/a"]).summary.replaced == 1
    assert model.update(*planted(100, seed=1), ids=["n/a"] * 100).summary.replaced == 100


NAMES = st.sampled_from(
    ["a, b", 'say "x"', "=1+1", "[misc]", "007", "12", "台所 > 鍋", "a|b", "'q"]
)


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "jsonl", "json", "parquet", "xlsx"])
@settings(max_examples=2, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_an_unedited_audit_changes_no_category(catvec, tmp_path_factory, ending, data):
    folder = tmp_path_factory.mktemp("loop")
    names = data.draw(st.lists(NAMES, min_size=4, max_size=4, unique=True))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    rows = [
        {"text": text, "category": [names[row % 4], names[row % 3]] if row % 2 else names[row % 4]}
        | ({"id": f"00{row}"} if rng.random() < 0.3 else {})
        for row, text in enumerate(planted(40)[0])
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = catvec_jax.train(folder / "rows.jsonl", **QUICK)
    catvec("audit", folder / "rows.jsonl", "-o", folder / f"audit.{ending}")
    assert filing(model.update(folder / f"audit.{ending}")) == filing(model)


def test_new_categories_are_listed_with_their_lookalikes(january, catvec, tmp_path):
    january.save(tmp_path / "model")
    typed = ["gruop 1 > kind 3", "Garden"]
    rows = write_csv(tmp_path / "new.csv", text=["some words", "a rake"], category=typed)
    assert sorted(january.update(rows).summary.new_categories) == [
        ["Garden", None],
        ["gruop 1 > kind 3", label(3)],
    ]
    said = catvec("update", tmp_path / "model", rows)
    assert all(name in said for name in [*typed, label(3)])


def test_a_category_with_no_rows_left_is_gone(model):
    rows = np.flatnonzero(np.array(JANUARY[1]) == label(2))
    texts, ids = [JANUARY[0][row] for row in rows], [f"item{row}" for row in rows]
    moved = model.update(texts, [label(5)] * len(rows), ids=ids)
    assert label(2) not in moved.categories.labels + moved.vectors("categories").keys
    assert len(moved.similar(category=label(5))) == 6
    later = moved.update(*planted(40, [9], seed=3))
    answers = later.predict([" ".join(topic(n)[:6]) for n in (2, 3, 5, 7, 9)], precision=0.9)
    assert [one.category for one in answers] == [label(n) for n in (5, 3, 5, 7, 9)]


def test_an_update_uses_the_users_optimiser_or_asks_for_it(tmp_path):
    import optax

    still = optax.scale(0.0)
    model = catvec_jax.train(*JANUARY, optimizer=still, **QUICK)
    model.save(tmp_path / "model")
    loaded = catvec_jax.load(tmp_path / "model")
    with pytest.raises(CatvecError, match="your own optimiser"):
        loaded.update(*FEBRUARY)
    for updated in (model.update(*FEBRUARY), loaded.update(*FEBRUARY, optimizer=still)):
        old = model.members[0].table
        np.testing.assert_array_equal(updated.members[0].table[: len(old)], old)
