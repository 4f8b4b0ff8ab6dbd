"""Whatever is written reads back the same, and columns that are not used pass through."""

import csv
import json
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from catvec_jax.files.columns import Columns
from catvec_jax.files.reading import read_tables
from catvec_jax.files.records import read_records
from catvec_jax.files.table import Table
from catvec_jax.files.writing import write_tables

TEXT_ENDINGS = ["csv", "tsv", "jsonl", "json"]
ENDINGS = [*TEXT_ENDINGS, *(f"{ending}.gz" for ending in TEXT_ENDINGS), "parquet", "xlsx"]
AWKWARD = [
    *"\"',;|\t\n\r =+-@[]\\\0\x1b\x1f\x85\ufeff\uffffé鍋😀a1",
    *("007", "=1+1", "#12", "_x000D_", "_x005F", "[misc]", '["a"]', "['a']", "[1]", "[]", "\\,"),
    *("id", "text", "category", "<r>", "</r>", "\x1b$", "null", "1e3", "\r\n"),
]
strings = st.lists(st.sampled_from(AWKWARD), max_size=4).map("".join) | st.text(max_size=5)
labels = strings | st.integers(2, 99) | st.integers(10**14, 10**20)
rows = st.fixed_dictionaries(
    {
        "id": strings.map("{}7".format) | st.sampled_from(["007", "'x", "id"]) | st.integers(),
        "text": strings | st.lists(strings, max_size=3) | st.none(),
        "category": labels | st.lists(labels, max_size=3) | st.none(),
    }
)
HEADER = {"id": "id", "text": "text", "category": "category"}


def meaning(source, separator=None):
    """Each row's id, text and categories. The categories 7 and "7" are one."""
    return [
        (id, text, list(dict.fromkeys(map(str, categories))))
        for block in read_records(source, Columns(category_separator=separator))
        for id, text, categories in zip(block.ids, block.texts, block.categories, strict=True)
    ]


def table_of(rows):
    return Table({name: [row[name] for row in rows] for name in HEADER})


@pytest.mark.parametrize("ending", ENDINGS)
@settings(max_examples=30)
@given(
    blocks=st.lists(st.lists(rows, min_size=1, max_size=4), min_size=1, max_size=2),
    separator=st.sampled_from([None, ",", "|"]),
    last=st.sampled_from(ENDINGS),
)
@example([[HEADER, HEADER | {"id": "'id"}, HEADER | {"id": "\ufeffid"}]], None, "xlsx")
@example([[{"id": "[1]x", "text": "pan,a,b\nc,pot,b\n1,24", "category": "c"}]], None, "tsv")
@example([[HEADER | {"category": c} for c in (["a,b"], "ab", [], "[1]", [1], "'[1]")]], ",", "csv")
def test_any_table_reads_back_the_same(tmp_path_factory, ending, blocks, separator, last):
    folder = tmp_path_factory.getbasetemp()
    expected = meaning([row for block in blocks for row in block], separator)
    write_tables(map(table_of, blocks), folder / f"first.{ending}")
    assert meaning(folder / f"first.{ending}", separator) == expected
    again = Table.concatenate(block.table for block in read_records(folder / f"first.{ending}"))
    write_tables([again], folder / f"second.{last}")
    assert meaning(folder / f"second.{last}", separator) == expected


@pytest.mark.parametrize("ending", ENDINGS)
def test_lists_keep_their_integers(tmp_path, ending):
    path = tmp_path / f"out.{ending}"
    write_tables([Table({"text": ["a", "b", "c"], "category": [[0, 1], [3], []]})], path)
    assert next(read_records(path)).categories == [(0, 1), (3,), ()]


def test_json_in_a_column_that_is_not_used_gets_no_apostrophe(tmp_path):
    (block,) = read_records([{"text": "pan", "images": '["a.png"]'}])
    write_tables([block.table], tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text("utf-8").endswith('pan\t"[""a.png""]"\n')


@pytest.mark.parametrize("ending", ENDINGS)
def test_strings_in_a_column_that_is_not_used_stay_strings(tmp_path, ending):
    notes = ['["a", "b"]', "['a']", "[1]", "a\\,b", "plain"]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        rows = [("pan", '["x", "y"]', note, "[2]") for note in notes]
        csv.writer(file).writerows([("text", "category", "note", "size"), *rows])
    (block,) = read_records(tmp_path / "in.csv", Columns(category_separator=","))
    write_tables([block.table], tmp_path / f"out.{ending}")
    (again,) = read_records(tmp_path / f"out.{ending}")
    assert (again.table.columns["note"], again.table.columns["size"]) == (notes, ["[2]"] * 5)
    assert again.categories == [("x", "y")] * 5


def test_our_own_lists_pass_through_parquet_unused(tmp_path):
    tags = [["a"], "b", "[1]"]
    write_tables([Table({"text": ["pan"] * 3, "tags": tags})], tmp_path / "in.parquet")
    write_tables([next(read_records(tmp_path / "in.parquet")).table], tmp_path / "out.parquet")
    (block,) = read_records(tmp_path / "out.parquet", Columns(category="tags"))
    assert block.categories == [("a",), ("b",), ("[1]",)]


def test_spellings_of_a_column_are_merged(tmp_path):
    tables = [
        Table({"Long Text": ["pan"], "n": [1]}),
        Table({"long_text": ["pot", None], "LONG TEXT": [None, "mug"]}, keyed=True),
        Table({"n": [2], "N": [3]}),
    ]
    merged = {
        "Long Text": ["pan", "pot", "mug", None],
        "n": [1, None, None, 2],
        "N": [None, None, None, 3],
    }
    assert Table.concatenate(tables).columns == merged
    write_tables(tables, tmp_path / "out.jsonl")
    assert next(read_tables(tmp_path / "out.jsonl")).columns == merged


NANOSECONDS = pa.timestamp("ns")
TYPED = {
    "text": pa.array(["pan", "pot"], pa.large_string()),
    "int32": pa.array([1, None], pa.int32()),
    "float32": pa.array([0.1, float("nan")], pa.float32()),
    "decimal": pa.array([Decimal("1.50"), None], pa.decimal128(10, 2)),
    "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int32())),
    "empty": pa.nulls(2, pa.string()),
    "fine": pa.array([1, None], NANOSECONDS),
    "nested": pa.array([[{"at": 1}], []], pa.list_(pa.struct([("at", NANOSECONDS)]))),
    "clock": pa.array([1, 2], pa.time64("ns")),
    "lasted": pa.array([1, 2], pa.duration("ns")),
    "far": pa.array([300_000_000_000_000, 0], pa.timestamp("ms")),
    "zoned": pa.array([0, 1], pa.timestamp("ms", "Asia/Tokyo")),
    "coded": pa.array(["a", "b"]).dictionary_encode(),
}


def test_parquet_columns_pass_through_without_pandas(tmp_path):
    pq.write_table(pa.table(TYPED), tmp_path / "in.parquet", row_group_size=1)
    script = """if True:
        import sys
        from pathlib import Path
        class NoPandas:
            def find_spec(self, name, *_):
                if name == "pandas":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, NoPandas())
        from catvec_jax.files.records import Table, read_records
        from catvec_jax.files.writing import write_tables
        whole = Table.concatenate(block.table for block in read_records(Path("in.parquet")))
        for ending in ("parquet", "csv", "jsonl", "xlsx"):
            write_tables([whole.take([1, 0]).with_columns({"n": [1, 2]})], Path("out." + ending))
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    before = pq.read_table(tmp_path / "in.parquet").take([1, 0])
    after = pq.read_table(tmp_path / "out.parquet").drop_columns("n")
    assert after.schema.types == before.schema.types
    assert after.drop_columns(["float32", "coded"]) == before.drop_columns(["float32", "coded"])
    assert (after["float32"].null_count, after["coded"].to_pylist()) == (0, ["b", "a"])
    row = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[1])
    assert (row["float32"], row["decimal"], row["map"]) == (0.1, "1.50", {"a": 1})
    assert row["nested"] == [{"at": "1970-01-01 00:00:00.000000001"}]
    assert (row["clock"], row["far"][:5]) == ("00:00:00.000000001", "11476")
    row = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))[1]
    assert row["fine"] == "1970-01-01 00:00:00.000000001"


@pytest.mark.skipif(sys.platform != "linux", reason="caps the size of files")
def test_a_full_disk_is_named(tmp_path):
    script = """if True:
        import io, resource, sys
        from pathlib import Path
        import numpy as np
        from catvec_jax.core import ragged
        from catvec_jax.text import spill
        from catvec_jax.files import reading as tables
        from catvec_jax.files import writing
        import pyarrow.parquet, python_calamine, xlsxwriter
        def table(rows):
            return [tables.Table({"a": [np.random.bytes(50).hex() for _ in range(rows)]})]
        def store():
            texts = spill.TokenStore()
            texts.append(ragged.Ragged(np.zeros(2000, np.int32), np.array([0, 2000])))
            texts.finish()
        def spooled():
            writing._IN_MEMORY = 1
            writing.write_tables(table(500), None)
        spill.BUDGET, sys.stdin = 0, io.TextIOWrapper(io.BufferedReader(io.BytesIO(bytes(9000))))
        sys.stdin.buffer.seekable = lambda: False
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        for attempt in (
            *(lambda e=e: writing.write_tables(table(500), "a." + e) for e in ("csv", "parquet")),
            *(lambda n=n: writing.write_tables(table(n), "a.xlsx") for n in (1, 500)),
            store,
            lambda: spill.Shards().append(np.zeros(2000)),
            lambda: list(tables.read_tables("-", format="xlsx")),
            spooled,
        ):
            try:
                attempt()
            except tables.CatvecError as error:
                print(error)
    """
    result = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stderr == ""
    lines = result.stdout.splitlines()
    assert [line.split(":")[0] for line in lines[:2]] == [
        "Cannot write a.csv",
        "Cannot write a.parquet",
    ]
    assert [("temporary file in /" in line, "TMPDIR" in line) for line in lines[2:]] == [
        (True, True)
    ] * 6
    assert not list(tmp_path.iterdir())
