"""What a person reads: workbooks, neighbours, training's output, comparisons and `info`."""

import sys
from importlib.metadata import version

import openpyxl
import pytest
from planted_data import label, planted, read_csv, write_csv

import catvec_jax
from catvec_jax.cli import terminal
from catvec_jax.cli.main import main
from catvec_jax.files.records import read_records
from catvec_jax.files.table import Table
from catvec_jax.files.writing import write_tables

TEXTS, LABELS = planted()
IDS = [f"item{row}" for row in range(320)]
QUICK = "--model", "classifier", "--epochs", 3, "--validation", 0


@pytest.fixture
def learnt(tmp_path):
    return write_csv(tmp_path / "learnt.csv", id=IDS, text=TEXTS, category=LABELS)


def test_a_workbook_is_ready_for_review(catvec, saved, new_file, learnt, tmp_path):
    options = "--top", 2, "--explain", "--items", learnt
    catvec("predict", saved, new_file, *options, "-o", tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:J41")
    first = dict(zip((cell.value for cell in sheet[1]), sheet[2], strict=True))
    assert {name for name, cell in first.items() if "%" in cell.number_format} == {
        "confidence",
        "confidence_2",
    }
    assert sheet.column_dimensions["A"].width > 50
    assert len(label(0)) < sheet.column_dimensions["B"].width < 25
    assert not any("[" in str(cell) for row in sheet.values for cell in row)
    ids, filed, texts = (
        first[name].value.removeprefix("‣ ").split(" ‣ ")
        for name in ("neighbours", "neighbour_categories", "neighbour_texts")
    )
    assert texts == [TEXTS[IDS.index(id)] for id in ids]
    assert filed == [label(0)] * 3


def test_a_workbooks_lists_have_bullets_and_read_back(tmp_path):
    cells = [["a", "b > c"], ["x ‣ y"], "‣ plain", [], [7, 8]]
    write_tables([Table({"text": ["t"] * 5, "category": cells})], tmp_path / "out.xlsx")
    written = [row[1] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active.values]
    assert written[1:] == ["‣ a ‣ b > c", '["x ‣ y"]', "'‣ plain", None, "‣ 7 ‣ 8"]
    read = next(read_records(tmp_path / "out.xlsx")).categories
    assert read == [("a", "b > c"), ("x ‣ y",), ("‣ plain",), (), (7, 8)]


def test_predicting_again_names_no_column_like_a_rank(catvec, saved, new_file, tmp_path):
    catvec("predict", saved, new_file, "-o", tmp_path / "1.csv")
    catvec("predict", saved, tmp_path / "1.csv", "--top", 2, "-o", tmp_path / "2.csv")
    assert list(read_csv(tmp_path / "2.csv")[0])[2:] == [
        *("predicted", "confidence", "new_predicted", "new_confidence"),
        *("new_predicted_2", "new_confidence_2"),
    ]
    own = write_csv(tmp_path / "own.csv", text=TEXTS[:1], confidence=["high"])
    (row,) = catvec("predict", saved, own, "--json")["predictions"]
    assert list(row) == ["text", "confidence", "predicted", "new_confidence"]


def test_similar_gives_categories_and_the_texts_at_hand(catvec, saved, learnt, new_file, tmp_path):
    best = catvec("similar", saved, TEXTS[9], "--items", learnt, "--json")["similar"][0]
    assert (best["name"], best["categories"], best["text"]) == ("item9", [LABELS[9]], TEXTS[9])
    assert LABELS[9] in catvec("similar", saved, "--entity", "item9")
    catvec("similar", saved, "--rows", learnt, "--top", 1, "-o", tmp_path / "near.csv")
    for row in read_csv(tmp_path / "near.csv"):
        at = IDS.index(row["similar_1"])
        assert (row["similar_category_1"], row["similar_text_1"]) == (LABELS[at], TEXTS[at])
    assert "none of the model's rows" in catvec(
        "similar", saved, "a", "--items", new_file, fails=True
    )


def test_generated_ids_find_their_texts_in_any_order(model):
    more = planted(4, seed=5)
    updated = model.update(*more)
    found = updated.item_texts([*reversed(more[0]), "another text"])
    assert found == dict(zip(updated.items.ids[-4:].tolist(), more[0], strict=True))


def test_training_says_a_few_lines_or_all_or_none(tmp_path, monkeypatch, capsys):
    data = write_csv(tmp_path / "rows.csv", text=[*TEXTS, ""], category=[*LABELS, label(0)])

    def said(*flags):
        arguments = "catvec", "train", data, "-o", tmp_path / "m", *QUICK, *flags
        monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
        with pytest.raises(SystemExit):
            main()
        return capsys.readouterr()

    usual = said()
    assert (usual.err, len(usual.out.splitlines())) == ("", 3)
    assert said("--verbose").err.count("loss") == 3
    quiet = said("--quiet")
    assert (quiet.out, quiet.err.partition(":")[0]) == ("", "Skipped 1 rows")
    monkeypatch.setattr(terminal, "SILENT_SECONDS", 0)
    assert "epoch" in said().err


def test_against_lists_only_what_differs_by_several_rows(catvec, saved, model, tmp_path):
    texts, labels = planted(40, seed=1)
    model.update(rename={label(0): "gone", label(1): "lost"}).save(tmp_path / "other")
    kept = [row for row, name in enumerate(labels) if name != label(1) or row == 1]
    rows = {"text": [texts[r] for r in kept], "category": [labels[r] for r in kept]}
    shown = catvec(
        "evaluate", saved, write_csv(tmp_path / "t.csv", **rows), "--against", tmp_path / "other"
    )
    comparison = shown.partition("Against")[2]
    assert "gets 6 rows right, and only the other 0: more than chance" in comparison
    assert label(0) in comparison
    assert label(1) not in comparison


def test_info_and_the_version(catvec, saved, unsure_model):
    release = version("catvec-jax")
    assert (catvec("--version"), catvec_jax.__version__) == (f"catvec {release}\n", release)
    facts = catvec("info", saved, "--json")
    assert [facts[key] for key in ("release", "rows", "categories", "levels")] == [
        release,
        320,
        8,
        2,
    ]
    assert facts["bytes"] == sum(file.stat().st_size for file in saved.iterdir())
    assert "classifier, cv-dbow-neg" in catvec("info", saved)
    info = unsure_model.info()
    assert info.held_out_accuracy == pytest.approx(unsure_model.summary.validation_accuracy)
    assert 0.1 < info.unattended < info.held_out_accuracy
