"""`pick`."""

from planted_data import label, planted, read_csv, topic, write_csv

import catvec_jax

SKEWED = [0] * 20 + list(range(1, 8))


def test_picks_are_spread_over_what_is_not_yet_known(model):
    texts, labels = planted(540, SKEWED, purity=0.9)
    bare = catvec_jax.train(tree=["pots", "pans"])
    assert len({labels[one.row] for one in catvec_jax.pick(bare, texts, 16)}) >= 7
    texts, labels = planted(400, range(10), seed=1, purity=0.9)
    assert {labels[one.row] for one in catvec_jax.pick(model, texts, 6)} == {label(8), label(9)}


def test_learnt_repeated_empty_and_labelled_rows_are_passed_over(model):
    rows = [planted()[0][0], "new words", "New  words!", "", "other words", "filed words"]
    picks = catvec_jax.pick(model, rows, 6, categories=[None] * 5 + [label(0)])
    assert sorted(one.row for one in picks) == [1, 4]


def test_update_takes_the_file_back(catvec, tmp_path):
    names, texts = [f"shop > {topic(n)[0]}" for n in range(8)], planted(80, length=30)[0]
    (tmp_path / "tree.txt").write_text("\n".join(names))
    data = write_csv(tmp_path / "data.csv", Title=texts, price=range(80))
    columns = "--text", "title", "--category", "top", "--category", "kind"
    catvec("train", "--tree", tmp_path / "tree.txt", "-o", tmp_path / "m", *columns)
    catvec("pick", tmp_path / "m", data, "--rows", 16, "-o", tmp_path / "picked.csv")
    rows = read_csv(tmp_path / "picked.csv")
    named = [row for row in rows if topic(int(row["price"]) % 8)[0] in row["Title"]]
    assert len(rows) == 16 and len(named) >= 4
    assert all(f"{r['top']} > {r['kind']}" == names[int(r["price"]) % 8] for r in named)
    assert catvec("update", tmp_path / "m", tmp_path / "picked.csv", "--json")["rows"] == 16
    catvec("pick", tmp_path / "m", data, "--rows", 100, "-o", tmp_path / "rest.csv")
    assert len(read_csv(tmp_path / "rest.csv")) == 80 - sum(bool(row["kind"]) for row in rows)
