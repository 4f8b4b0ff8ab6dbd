"""`update --rename`, `--forget`, `--tree` and `--dry-run`."""

import numpy as np
import pytest
from planted_data import label, muddled, planted, topic, write_csv
from training.test_trees import name, named

import catvec_jax
from catvec_jax import CatvecError

SECRET = "zqxwvu"


@pytest.mark.parametrize("encoder", [False, True])
def test_a_pure_rename_changes_no_answer(encoder, encoder_folder, tmp_path):
    tree, texts = list(map(name, range(10))), planted(100, range(10), seed=1, length=3)[0]
    model = catvec_jax.train(*named(8), tree=tree, pretrained=encoder_folder if encoder else None)
    new = {
        tree[0]: tree[1],
        tree[1]: tree[0],
        tree[2]: "Other > Place",
        tree[9]: "Empty",
        tree[3]: None,
    }
    model.update(rename=new).save(tmp_path)
    for before, after in zip(
        model.predict(texts, top=3), catvec_jax.load(tmp_path).predict(texts, top=3), strict=True
    ):
        assert after.top == [(new.get(own) or own, chance) for own, chance in before.top]


def test_a_parent_moves_with_its_branch(model):
    moved = model.update(rename={"group 0": "top > zero", label(1): "apart"})
    assert moved.summary.renamed == [[label(0), "top > zero > kind 0"], [label(1), "apart"]]
    assert moved.predict(" ".join(topic(0)), level=1)[0].category == "top"


@pytest.mark.parametrize("options", [{}, {"model": "cv-dbow-neg"}, {"pretrained": True}])
def test_a_merge_is_as_good_as_training_again_and_can_be_split(options, encoder_folder):
    options = {"pretrained": encoder_folder} if "pretrained" in options else options
    (texts, labels), (asked, truth) = planted(), planted(400, seed=1)
    new, ids = {label(1): label(0), label(4): "both", label(7): "both"}, list(map(str, range(320)))
    merged = catvec_jax.train(texts, labels, ids=ids, **options).update(rename=new)
    assert len(merged.categories) == 6 and merged.categories.counts.max() == 80
    scores = merged.evaluate(asked, [new.get(own, own) for own in truth])
    assert scores.accuracy > 0.98 and scores.ece < 0.1
    split = merged.update(texts[1::8], labels[1::8], ids=ids[1::8])
    del new[label(1)]
    assert split.evaluate(asked, [new.get(own, own) for own in truth]).accuracy > 0.95


def test_merged_categories_that_were_confused_become_sure(unsure_model):
    merged = unsure_model.update(rename={label(n): f"group {n // 2}" for n in range(8)})
    texts, labels = muddled(2000, seed=1)
    scores = merged.evaluate(texts, [own.split(" > ")[0] for own in labels])
    assert scores.accuracy > unsure_model.evaluate(texts, labels).levels[0] - 0.01
    assert scores.ece < 0.04


def test_the_command_protects_the_model(catvec, saved, tmp_path):
    table, before = tmp_path / "names.csv", (saved / "model.json").read_bytes()
    table.write_text(f"{label(0)};(Delete)\n{label(2)};{label(3)}\n{label(4)};\n")  # no header
    plan = catvec("update", saved, "--rename", table, "--dry-run", "--json")
    assert (plan["removed"], plan["merged"], plan["categories"]) == (
        [label(0)],
        [[label(2), label(3)]],
        6,
    )
    assert "need -o" in catvec("update", saved, "--rename", table, fails=True)
    (tmp_path / "ids.txt").write_text("item0\nitem1\n")
    assert "need -o" in catvec("update", saved, "--forget", tmp_path / "ids.txt", fails=True)
    assert "nothing to update" in catvec("update", saved, fails=True)
    assert (saved / "model.json").read_bytes() == before
    said = catvec(
        "update", saved, "--rename", table, "--forget", tmp_path / "ids.txt", "-o", tmp_path / "new"
    )
    assert "Took out 2 rows" in said and "train again" in said
    changed = catvec_jax.load(tmp_path / "new")
    assert len(changed.items) == 318 and label(0) not in changed.vectors("categories").keys
    write_csv(table, old=[label(5)], new=["five"])
    catvec("update", saved, "--rename", table)
    assert catvec_jax.load(saved).predict(" ".join(topic(5)))[0].category == "five"


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"group 0 > knid 0": "x"}, "Did you mean 'group 0 > kind 0'"),
        ([(label(0), "x"), (label(0), "y")], "two new names"),
        ({f"group {n}": "(delete)" for n in range(4)}, "every category"),
        ([{"old": label(0)}], "two columns"),
    ],
)
def test_a_bad_table_is_refused(model, rename, message):
    with pytest.raises(CatvecError, match=message):
        model.update(rename=rename)


def test_a_dry_run_says_what_the_update_does(model):
    texts, labels = planted(48, [1, 9])
    rows = {"ids": [*(f"item{n}" for n in range(0, 320, 8)), *"abcdefgh"], "forget": ["item2"]}
    plan, done = model.dry_run(texts, labels, **rows), model.update(texts, labels, **rows).summary
    assert (plan.rows, plan.replaced, plan.forgotten, plan.removed) == (48, 40, 1, [label(0)])
    for field in ("rows", "replaced", "forgotten", "removed", "new_categories", "categories"):
        assert getattr(plan, field) == getattr(done, field)


def test_an_update_takes_a_tree(model):
    grown = model.update(tree=[label(0), name(20)])
    assert [own for own, _ in grown.summary.new_categories] == [name(20)]
    assert grown.predict(" ".join(topic(20)[:2]))[0].category == name(20)
    assert grown.update(*planted(16, seed=2)).evaluate(*planted(80, seed=1)).accuracy > 0.95


@pytest.mark.parametrize("members", [["classifier", "cv-dbow-neg"], ["cv-dm-hs"]])
def test_forgotten_rows_and_their_own_words_go(members, tmp_path):
    texts, labels = planted()
    texts[:2] = [f"{text} {SECRET}" for text in texts[:2]]
    rows = [
        {
            "id": f"item{n}",
            "text": text,
            "category": own,
            "user": "secretive" if n < 2 else f"user{n % 16}",
        }
        for n, (text, own) in enumerate(zip(texts, labels, strict=True))
    ]
    model = catvec_jax.train(rows, entity="user", model=members)
    assert SECRET in model.vectors("words").keys
    by_entity = model.update(forget=["secretive"])
    assert (by_entity.summary.forgotten, by_entity.summary.subtracted) == (2, 0)
    model.update(forget=rows[:2]).save(tmp_path)
    saved, left = (tmp_path / "model.json").read_text(), catvec_jax.load(tmp_path)
    assert not any(word in saved for word in (SECRET, "secretive", '"item0"', '"item1"'))
    assert left.predict(SECRET)[0].category is None and not left.embed(SECRET).any()
    assert "item0" not in left.predict(texts[0], explain=True)[0].neighbours
    counts = [one.members[0].vocabulary.counts.sum() for one in (model, left)]
    assert counts[0] - counts[1] == 22
    assert len(model.update(forget=rows[2:3]).items) == 319  # its id, and not all of its entity
    assert left.update(rows[2:40]).evaluate(*planted(80, seed=1)).accuracy > 0.9


def test_forgetting_a_categorys_rows_removes_it(encoder_folder, caplog):
    texts, labels = planted()
    model = catvec_jax.train(texts, labels, pretrained=encoder_folder)
    left = model.update(forget=[{"text": text} for text in [*texts[::8], "never seen"]])
    assert left.summary.removed == [label(0)] and "does not have 1 of" in caplog.text
    assert left.evaluate(*planted(70, range(1, 8), seed=1)).accuracy > 0.95
    assert np.isfinite(left.probabilities(texts[:8])).all()
    with pytest.raises(CatvecError, match="none of the rows"):
        model.update(forget=[{"id": "#1", "text": "another file's first row"}])
