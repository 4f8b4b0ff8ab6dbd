import json
import os
import subprocess
import sys

import numpy as np
import pytest
from planted_data import label, planted, read_csv, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError, WordVectors

TEXTS, LABELS = planted()


def test_help_imports_nothing_heavy():
    script = (
        "import sys, catvec_jax.cli.main; print({'jax', 'numpy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_model_remembers_its_columns(catvec, tmp_path):
    halves = [text.split(" ", 1) for text in TEXTS]
    data = write_csv(
        tmp_path / "shop.csv",
        Title=[first for first, _ in halves],
        Body=[rest for _, rest in halves],
        Shelf=LABELS,
        predicted=["mine"] * 320,
    )
    columns = "--text", "title", "--text", "body", "--category", "shelf"
    trained = catvec("train", data, "-o", tmp_path / "m", *columns, "--json")
    assert [trained[key] for key in ("rows", "skipped", "categories", "tokens")] == [
        320,
        0,
        8,
        3200,
    ]
    scores = catvec("evaluate", tmp_path / "m", data, "--json")
    assert [scores[key] for key in ("rows", "accuracy", "top5", "macro_f1")] == [320, 1, 1, 1]
    catvec("predict", tmp_path / "m", data, "-o", tmp_path / "out.csv", "--top", 2, "--explain")
    rows = read_csv(tmp_path / "out.csv")
    assert [{key: row[key] for key in list(row)[:4]} for row in rows] == read_csv(data)
    assert [list(row.values())[4] for row in rows] == LABELS
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "out.csv", "shop.csv"]


def test_predict_pools_and_cuts_to_a_level(catvec, saved, tmp_path):
    texts = [" ".join(topic(2)), "", "", " ".join(topic(7))]
    data = write_csv(tmp_path / "posts.csv", user=["ann", "ann", "", ""], text=texts, n=range(4))
    rows = catvec("predict", saved, data, "--pool", "user", "--level", 1, "--json")["predictions"]
    assert [row["predicted"] for row in rows] == ["group 1", "group 1", None, "group 3"]


def test_evaluate_compares_two_models_and_shows_text_as_text(catvec, saved, model, tmp_path):
    texts, labels = planted(40, range(10), seed=1)
    labels = [name.replace("kind 9", "[bold]\x1b[31m9") for name in labels]
    data = write_csv(tmp_path / "test.csv", text=texts, category=labels)
    catvec("update", saved, data, "-o", tmp_path / "more")
    assert len(catvec_jax.load(saved).categories) == 8
    against = catvec("evaluate", tmp_path / "more", data, "--against", saved, "--json")["against"]
    assert [row["difference"] for row in against["categories"]] == [1, 1] + [0] * 8
    shown = catvec("evaluate", saved, data, "--precision", 0.9, "--against", tmp_path / "more")
    assert "[bold]\\x1b[31m9" in shown


def test_embed_similar_and_join(catvec, saved, model, new_file, tmp_path):
    catvec("embed", saved, new_file, "-o", tmp_path / "v.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy"), model.embed(new_file))
    assert catvec("similar", saved, TEXTS[9], "--json")["similar"][0]["name"] == "item9"
    words = catvec("similar", saved, "--category", label(3), "--among", "words", "--json")[
        "similar"
    ]
    assert {row["name"] for row in words} <= set(topic(3))
    catvec("join", saved, saved, "-o", tmp_path / "joint", "--calibrate", new_file)
    assert catvec("evaluate", tmp_path / "joint", new_file, "--json")["accuracy"] == 1


def test_an_audit_file_corrects_a_model_trained_without_ids(catvec, tmp_path):
    data = write_csv(tmp_path / "shop.csv", text=TEXTS, category=[label(5), *LABELS[1:]])
    catvec("train", data, "-o", tmp_path / "m")
    assert catvec("audit", data, "-o", tmp_path / "audit.csv", "--json")["rows"] == 320
    worst = read_csv(tmp_path / "audit.csv")[0]
    assert (worst["text"], worst["suggested"], worst["id"]) == (TEXTS[0], label(0), "#1")
    fixed = write_csv(tmp_path / "fixed.csv", **{key: [cell] for key, cell in worst.items()})
    catvec("update", tmp_path / "m", fixed, "--category", "suggested")
    assert catvec_jax.load(tmp_path / "m").categories.counts.tolist() == [40] * 8


READ_IN_GENSIM = """import json, sys; from gensim.models import KeyedVectors
read = (KeyedVectors.load_word2vec_format(f, binary=f.endswith("bin")) for f in sys.argv[1:])
print(json.dumps([(one.index_to_key, one.vectors.tolist()) for one in read]))"""


@pytest.mark.parametrize("reader", ["catvec", "gensim"])
def test_exports_load(catvec, saved, model, tmp_path, reader):
    if reader == "gensim" and "GENSIM_PYTHON" not in os.environ:
        pytest.skip("GENSIM_PYTHON does not name a Python that has gensim")
    kinds = "words", "entities", "categories"
    files = [tmp_path / f"{kind}.{ending}" for kind in kinds for ending in ("txt", "bin")]
    for file in files:
        catvec("export", saved, "--vectors", file.stem, "-o", file)
    if reader == "gensim":
        command = os.environ["GENSIM_PYTHON"], "-c", READ_IN_GENSIM, *files
        read = json.loads(subprocess.check_output(command))
    else:
        read = [(one.keys, one.vectors) for one in map(WordVectors.load, files)]
    for file, (keys, vectors) in zip(files, read, strict=True):
        expected = model.vectors(file.stem)
        assert keys == [key.replace(" ", "_") for key in expected.keys]
        np.testing.assert_allclose(vectors, expected.vectors, rtol=1e-5)


def test_exports_for_numpy_and_the_projector(catvec, saved, model, tmp_path):
    expected = model.vectors("categories")
    for name in ("v.npz", "v.tsv"):
        catvec("export", saved, "--vectors", "categories", "-o", tmp_path / name)
    with np.load(tmp_path / "v.npz") as arrays:
        assert arrays["keys"].tolist() == expected.keys
    np.testing.assert_allclose(np.loadtxt(tmp_path / "v.tsv"), expected.vectors, rtol=1e-5)
    lines = (tmp_path / "v.metadata.tsv").read_text(encoding="utf-8-sig").splitlines()
    assert lines[1:] == [f"{key}\t{row}" for row, key in enumerate(expected.keys)]


def test_keys_stay_distinct_and_cut_files_are_refused(tmp_path):
    WordVectors(["a b", "a_b", "a\tb"], np.eye(3)).save(tmp_path / "v.bin", binary=True)
    assert WordVectors.load(tmp_path / "v.bin").keys == ["a_b_2", "a_b", "a_b_3"]
    (tmp_path / "v.bin").write_bytes((tmp_path / "v.bin").read_bytes()[:-5])
    with pytest.raises(CatvecError, match="vector 3 of"):
        WordVectors.load(tmp_path / "v.bin")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train new.csv -o new.csv", "not a catvec model"),
        ("train missing.csv -o m", "missing.csv"),
        ("train new.csv -o m --text txet", "Did you mean 'text'"),
        ("train new.csv -o m --model cv-dbow --optimizer sgd --rate 50 --dim 16", "diverged"),
        (
            "train new.csv -o m --dim 16384 --model cv-dm --pooling concat --window 250",
            "GB is free",
        ),
        ("predict model new.csv -o new.csv", "also an input"),
        ("predict model new.csv -o model/model.json", "part of the model"),
        ("predict model new.csv --top 0", "top is 0"),
        ("predict model new.csv --precision 95", "such as 0.95"),
        ("predict model new.csv --pool user", "no column 'user'"),
        ("predict . new.csv", "not a catvec model"),
        ("embed model new.csv -o v.csv", ".npy"),
        ("similar model --word unheard", "no word 'unheard'"),
        ("similar model", "Give one of"),
        ("export model -o v.doc", "does not say what to write"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(
    catvec, saved, new_file, monkeypatch, command, message
):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in saved.parent.rglob("*")}

    monkeypatch.chdir(saved.parent)
    before = files()
    assert message in catvec(*command.split(), fails=True)
    assert files() == before
