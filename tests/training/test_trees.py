"""Categories with names: `--tree`, with rows and without."""

import gzip

import numpy as np
import pytest
from planted_data import label, planted, read_csv, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError
from catvec_jax.text.trees import read_tree

PATHS = ["Food", "Food > Nuts, Seeds & Grains", "Kitchen", "Kitchen > Frying Pans"]
CODES = ["1", "20", "3", "40"]
PAIRS = list(zip(CODES, PATHS, strict=True))
FILES = {
    "paths": "\n".join(PATHS),
    "saved by a spreadsheet": 'Category\r\nFood\r\n"Food > Nuts, Seeds & Grains"\r\n\r\n'
    + "\r\n".join(PATHS[2:]),
    "google": "# Google_Product_Taxonomy_Version: 1\n" + "".join(f"{c} - {p}\n" for c, p in PAIRS),
    "shopify": "# Format: {GID} : {Name}\n\n"
    + "".join(f"gid://a/b{c:6} : {p}\n" for c, p in PAIRS),
    "no header": "".join(f'{c},"{p}"\n' for c, p in PAIRS),
    "table": "Our tree\n\nCODE;Name\n" + "".join(f"{c};{p}\n" for c, p in PAIRS),
    "one other column": "id\ten\n" + "".join(f"{c}\t{p}\n" for c, p in PAIRS),
    "parents": 'id,name,parent\n1,Food,\n20,"Nuts, Seeds & Grains",1\n'
    "3,Kitchen,0\n40,Frying Pans,3\n",
    "levels": 'Level 1,Level 2\nFood,\nFood,"Nuts, Seeds & Grains"\n'
    "Kitchen,\nKitchen,Frying Pans\n",
    "json lines": "".join(f'{{"code": {c}, "path": "{p}"}}\n' for c, p in PAIRS),
    "labelled rows": "id,text,category\n"
    + "".join(f'{n},pan,"{p}"\n' for n, p in enumerate(PATHS * 2)),
}


def name(number):
    return f"{topic(number // 2 + 100)[0]} > {topic(number)[0]} {topic(number)[1]}"


def named(*arguments, **options):
    texts, labels = planted(*arguments, **options)
    return texts, [name(int(own.split()[-1])) for own in labels]


@pytest.mark.parametrize("form", FILES)
def test_every_form_of_a_tree_reads_alike(form, tmp_path):
    for content in (FILES[form].encode("utf-16"), gzip.compress(FILES[form].encode("utf-8-sig"))):
        (tmp_path / "tree").write_bytes(content)
        tree = read_tree(tmp_path / "tree", ">")
        assert tree.labels == PATHS
    if form in ("google", "table", "parents", "json lines"):
        assert tree.ids([40, "20.0"]).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "no category in"),
        ("id,en,ja\n1,Food,食品\n", "Call that one 'name'"),
        ("id,name,parent\n1,Food,9\n", "line 2: the parent '9' is not in"),
        ("id,name,parent\n1,Food,2\n2,Nuts,1\n", "leads back to itself"),
        ("1 - Food\n1 - Toys\n2 - Pans\n", "line 2: the code '1' is that of 'Food' too"),
        ("".join(f"{n} - Food {n}\n" for n in range(20)) + "Toys\n", "line 21: 'Toys' has no code"),
        ("Art;Text\nFood;nuts\n", "looks like a row of a table"),
        ("C17\nC18\n", "only codes"),
    ],
)
def test_a_bad_tree_is_named(content, message, tmp_path):
    (tmp_path / "tree.txt").write_text(content, encoding="utf-8")
    with pytest.raises(CatvecError, match=message):
        catvec_jax.train(tree=tmp_path / "tree.txt")


def test_a_tree_alone_files_by_names_and_promises_nothing(catvec, tmp_path, caplog):
    tree = write_csv(
        tmp_path / "tree.csv", code=CODES, name=PATHS, description=["", "almonds, rice", "", ""]
    )
    new = write_csv(tmp_path / "new.csv", text=["iron frying pan", "salted almonds", "zzz"])
    catvec("train", "--tree", tree, "-o", tmp_path / "m")
    catvec("predict", tmp_path / "m", new, "-o", tmp_path / "out.csv", "--explain")
    rows = read_csv(tmp_path / "out.csv")
    assert [(row["predicted"], row["predicted_code"]) for row in rows] == [
        (PATHS[3], "40"),
        (PATHS[1], "20"),
        ("", ""),
    ]
    assert "frying" in rows[0]["words"] and "iron" not in rows[0]["words"]
    assert "names, and no vectors" in catvec("similar", tmp_path / "m", "pan", fails=True)
    assert "--tree" in catvec("train", "-o", tmp_path / "n", fails=True)
    model = catvec_jax.load(tmp_path / "m")
    assert model.predict("frying pan", precision=0.5)[0].category is None
    assert "it has no labelled rows" in caplog.text
    assert model.probabilities("frying pan").min() > 0


def test_rows_may_name_their_categories_by_code(caplog):
    tree = [{"code": 100 + n, "name": name(n)} for n in range(10)]
    texts, labels = planted()
    codes = [100 + int(own.split()[-1]) for own in labels]
    model = catvec_jax.train([*texts, "stray row"], [*codes, 7], tree=tree)
    assert "not in the tree, such as 7" in caplog.text
    assert [one.category for one in model.predict([texts[3], " ".join(topic(9)[:2])])] == [103, 109]
    assert model.evaluate(*named(40, seed=1)).accuracy > 0.95


def test_a_large_tree_costs_the_rows_nothing(model, tmp_path):
    tree = [*map(label, range(8)), *map(name, range(8, 300))]
    listed = catvec_jax.train(*planted(), tree=tree)
    np.testing.assert_array_equal(listed.members[0].table, model.members[0].table)
    listed.save(tmp_path)
    listed = catvec_jax.load(tmp_path)
    assert listed.evaluate(*planted(200, seed=1)).accuracy > 0.97
    assert listed.predict(" ".join(topic(200)[:3]))[0].category == name(200)
    assert listed.similar(category=label(0), top=1)[0][1] > -1


def test_a_tree_gains_rows_update_by_update(encoder_folder):
    tree = list(map(name, range(12)))
    for options in ({}, {"pretrained": encoder_folder}, {"model": "cv-dbow-neg"}):
        model = catvec_jax.train(tree=tree, **options).update(*named(4, categories=range(4, 8)))
        assert model.calibration.held_out is None
        model = model.update(*named(320, categories=range(8), seed=1))
        assert sorted(model.categories.labels) == sorted(tree)
        assert model.evaluate(*named(80, seed=2), precision=0.9).at_precision.leaf_coverage > 0.8
        assert model.predict(" ".join(topic(11)[:2]))[0].category == name(11)


def test_names_help_the_default_model_and_codes_do_no_harm(encoder_folder):
    (texts, names), asked = named(8, length=3), [" ".join(topic(n)[:2]) for n in range(8)]
    codes = [f"class {n}" for n in range(8)]
    by_code = catvec_jax.train(texts, codes)
    assert by_code.blend is None and by_code.evaluate(asked, codes).accuracy < 0.7
    assert catvec_jax.train(texts, names).evaluate(asked, names).accuracy == 1
    # Names that the encoder knows, but which belong to other topics.
    texts, _ = planted(12, categories=range(12))
    wrong = [topic((n + 1) % 12)[0] for n in range(12)]
    misled = catvec_jax.train(texts, wrong, pretrained=encoder_folder)
    assert misled.evaluate([" ".join(topic(n)[2:]) for n in range(12)], wrong).accuracy > 0.9


def test_a_code_with_no_name_among_parents_is_refused():
    rows = [{"code": "1", "name": "Kitchen", "parent": ""}, {"code": "Total", "parent": "1"}]
    with pytest.raises(catvec_jax.CatvecError, match="row 2: 'Total' has no name"):
        catvec_jax.train(tree=rows)
