import csv
import datetime
import io
import json
import math
import os
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import atomic
from catvec_jax.files.formats import sheet_writing
from catvec_jax.files.formats.formulas import guard, may_be_guarded, unguard
from catvec_jax.files.printable import printable
from catvec_jax.files.reading import read_tables
from catvec_jax.files.table import Table
from catvec_jax.files.writing import check_output, write_tables

ENDINGS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz", "jsonl.gz"]
TEXTS = [
    "007",
    "鉄の鍋",
    '24" a,b;c\td',
    "two\r\nlines\r",
    "=1+1",
    "'=1",
    "-5",
    "- pan",
    "@x",
    " =x",
]
TEXTS += [
    "\x1b[2Jpan",
    "<r><f>1</f></r>",
    "_x000D_",
    "<r>\r</r>",
    "_x005F\r\n",
    " _x0041_x0042_ ",
    "{=A1}",
]


def column(path, name):
    return [cell for table in read_tables(path, [name]) for cell in table.columns[name]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_is_written_reads_back_the_same(tmp_path, ending):
    path = tmp_path / f"out.{ending}"
    table = Table({"=text": TEXTS, "n": list(range(len(TEXTS)))})
    assert write_tables(iter([table, table]), path) == 2 * len(TEXTS)
    assert column(path, "=text") == TEXTS * 2
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
def test_columns_that_appear_late_lose_nothing(tmp_path, ending):
    blocks = [Table({"text": ["pan"]}), Table({"text": ["pot"], "predicted": ["given"]})]
    path = tmp_path / f"out.{ending}"
    write_tables((block.with_columns({"predicted": ["ours"]}) for block in blocks), path)
    assert list(next(read_tables(path)).columns) == ["text", "predicted", "new_predicted"]
    assert column(path, "predicted")[1] == "given"
    assert column(path, "new_predicted") == ["ours", "ours"]


def test_csv_is_ready_for_excel(tmp_path):
    cells = ["=1+1", "+A1", "-A1", "@A1", "\t=1", "-5", "-0,5", -1.5, None, math.nan, ["鍋", 1]]
    write_tables([Table({"a": cells, "b": cells})], tmp_path / "out.csv")
    content = (tmp_path / "out.csv").read_bytes().decode()
    assert content.startswith("\ufeffa,b\r\n")
    written = [row[0] for row in csv.reader(io.StringIO(content, newline=""))][1:]
    assert written[:5] == ["'=1+1", "'+A1", "'-A1", "'@A1", "'\t=1"]
    assert written[5:] == ["-5", "-0,5", "-1.5", "", "", '["鍋", 1]']


@given(st.text("'=-+@ \t1.a", max_size=6))
def test_the_guard_against_formulas_can_be_undone(cell):
    (guarded,) = guard([cell])
    assert unguard([guarded]) == [cell]
    assert guarded == cell or may_be_guarded(guarded)


def test_a_workbook_has_no_formula_and_keeps_types(tmp_path):
    path = tmp_path / "out.xlsx"
    cells = [*TEXTS, -1.5, True, datetime.date(2024, 5, 1), np.int64(3), 10**17 + 1]
    write_tables([Table({"a": cells})], path)
    with zipfile.ZipFile(path) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    assert column(path, "a") == [*cells[:-1], "100000000000000001"]


def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet_writing, "MAX_ROWS", 2)
    with pytest.raises(CatvecError, match=r"holds 2 rows.*\.csv"):
        write_tables([Table({"a": [1, 2, 3]})], tmp_path / "out.xlsx")
    with pytest.raises(CatvecError, match="row 2: 'a' is longer than the 32,767"):
        write_tables([Table({"a": ["", "x" * 32_768]})], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_parquet_finds_a_type_for_every_column(tmp_path):
    path = tmp_path / "out.parquet"
    first = Table({"late": [None], "number": [1], "mixed": [1], "wide": [2**60 + 1], "odd": [{}]})
    second = Table({"late": [["a"]], "number": [0.5], "mixed": ["a"], "wide": [0.5], "odd": [None]})
    write_tables([first, second], path)
    assert {name: column(path, name) for name in first.columns} == {
        "late": [None, ["a"]],
        "number": [1.0, 0.5],
        "mixed": ["1", "a"],
        "wide": [str(2**60 + 1), "0.5"],
        "odd": ["{}", None],
    }


def test_json_is_strict_and_has_no_control_characters(tmp_path):
    cells = [math.nan, np.float32(0.5), datetime.date(2024, 5, 1), "\x9b\x1b\ud83d"]
    write_tables([Table({"a": cells})], tmp_path / "out.json")
    out = (tmp_path / "out.json").read_text("utf-8")
    assert out.isascii()
    assert [row["a"] for row in json.loads(out)] == [None, 0.5, "2024-05-01", cells[-1]]


def test_a_terminal_is_shown_control_characters(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_tables([Table({"a": ["\x1b[2J鍋\r"], "b": [1]})], None)
    assert capsys.readouterr().out == "a,b\n\\x1b[2J鍋\\r,1\n"
    assert printable("a\n\u202e\x9b") == "a\\n\\u202e\\x9b"


def test_a_failure_leaves_the_previous_file(tmp_path):
    def failing():
        yield Table({"a": [1]})
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("before")
    with pytest.raises(KeyboardInterrupt):
        write_tables(failing(), path)
    assert path.read_text() == "before"
    assert list(tmp_path.iterdir()) == [path]


def test_atomic_keeps_links_and_permissions(tmp_path):
    plain, new, link = tmp_path / "plain", tmp_path / "new", tmp_path / "link"
    plain.touch()
    with atomic(new) as temporary:
        temporary.write_text("one")
    assert new.stat().st_mode == plain.stat().st_mode
    new.chmod(0o640)
    link.symlink_to(new)
    with atomic(link) as temporary:
        temporary.write_text("two")
    assert (new.read_text(), new.stat().st_mode & 0o777, link.is_symlink()) == ("two", 0o640, True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("in.csv", "also an input"),
        ("soft.csv", "also an input"),
        ("hard.csv", "also an input"),
        ("absent/out.csv", "no folder"),
        ("out.xls", "does not say what to write"),
        (".", "is a folder"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(tmp_path, name, message):
    source = tmp_path / "in.csv"
    source.touch()
    (tmp_path / "soft.csv").symlink_to(source)
    os.link(source, tmp_path / "hard.csv")
    check_output(tmp_path / "out.CSV", [source])
    with pytest.raises(CatvecError, match=message):
        check_output(tmp_path / name, [source])
