import gzip
import io
import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats import streams
from catvec_jax.files.formats.streams import read_pieces
from catvec_jax.files.reading import read_tables
from catvec_jax.files.table import Table

WANTED = ("text", "category")
CLEAN = 'text,category\n"Crème brûlée dish, größe 2",007\n"two\nlines",Küche\n'
ROWS = [
    {"text": "Crème brûlée dish, größe 2", "category": "007"},
    {"text": "two\nlines", "category": "Küche"},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def rows_of(tables):
    return [
        dict(zip(table.columns, row, strict=True))
        for table in tables
        for row in zip(*table.columns.values(), strict=True)
    ]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="shop.csv", wanted=WANTED, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_tables(name, wanted, **options))

    return read


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for y, row in enumerate(rows):
                sheet.write_row(y, 0, row)
    return file.getvalue()


def parquet(rows, **options):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file, **options)
    return file.getvalue()


SAME_ROWS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.rstrip(),
    "title": "Stock list, May\n\n" + CLEAN,
    "blank rows": CLEAN.replace("007\n", "007\n\n , \n,\n") + "\n\n",
    "trailing separators": CLEAN.replace("007", "007,,").replace("category", "category,"),
    "spaces after separators": CLEAN.replace('",', '", ').replace("text,", "text, "),
    "semicolons": 'sep=;\ntext;category\nCrème brûlée dish, größe 2;007\n"two\nlines";Küche\n',
    "tabs": 'text\tcategory\r\nCrème brûlée dish, größe 2\t007\r\n"two\nlines"\tKüche\r\n',
    "bars": 'text|category\rCrème brûlée dish, größe 2|007\r"two\nlines"|Küche\r',
    "json lines": "\n" + LINES + " \n",
    "json array": json.dumps(ROWS, indent=2),
    "json objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped json": json.dumps({"count": 2, "products": ROWS}),
    "parquet": parquet(ROWS, row_group_size=1),
    "xlsx": workbook(Notes=[["read me"]], Stock=[["May"], [], WANTED, *map(dict.values, ROWS)]),
}


@pytest.mark.parametrize("kind", SAME_ROWS)
def test_every_way_of_saving_gives_the_same_rows(read, kind):
    assert rows_of(read(SAME_ROWS[kind], "data")) == ROWS


@pytest.mark.parametrize("kind", ["clean", "gzip", "json lines", "parquet", "xlsx"])
def test_standard_input(monkeypatch, kind):
    content = SAME_ROWS[kind]
    pipe = io.BytesIO(content.encode() if isinstance(content, str) else content)
    monkeypatch.setattr(pipe, "seekable", lambda: False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    assert rows_of(read_tables("-", WANTED)) == ROWS


@pytest.mark.parametrize("piece", [23, 31, 64, 101])
@pytest.mark.parametrize("kind", ["csv", "lines", "array"])
def test_where_the_pieces_end_changes_nothing(read, monkeypatch, kind, piece):
    monkeypatch.setattr(streams, "PIECE", piece)
    monkeypatch.setattr(limits, "BLOCK_ROWS", 7)
    rows = [{"text": f"鍋 {i}\r\n" * (i % 3), "category": str(i)} for i in range(150)]
    content = {
        "csv": "text,category\r\n" + "".join('"{text}",{category}\r\n'.format(**r) for r in rows),
        "lines": "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
        "array": json.dumps(rows, indent=1),
    }[kind]
    tables = read(content, "data", format={"csv": "csv", "lines": "jsonl", "array": "json"}[kind])
    assert rows_of(tables) == rows
    assert max(map(len, tables)) <= 7
    last = {"csv": 299, "lines": 150, "array": 598}[kind]
    assert tables[-1].place(len(tables[-1]) - 1) == f"data, line {last}"


def test_a_large_file_is_not_read_to_its_end_for_the_first_block(monkeypatch):
    pipe = io.BytesIO(b"text,category\n" + b"iron pan,a\n" * 1_000_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    assert len(next(read_tables("-", WANTED))) == limits.BLOCK_ROWS
    assert pipe.tell() < 3_000_000


def test_an_encoding_that_shows_late_is_still_found(read, monkeypatch):
    monkeypatch.setattr(streams, "PIECE", 1000)
    content = "text,category\n" + "pan,a\n" * 500 + "鉄のフライパンと両手鍋,台所用品\n"
    assert rows_of(read(content.encode("cp932")))[-1]["category"] == "台所用品"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("before", range(995, 1001))
def test_a_first_accent_at_the_end_of_a_piece(read, monkeypatch, encoding, before):
    monkeypatch.setattr(streams, "PIECE", 1000)
    text = "iron pan " * 200
    text = text[: before - 5] + "égal größe Küche crème"
    assert rows_of(read(f"text\n{text}\n".encode(encoding))) == [{"text": text}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "iso2022_jp"])
@pytest.mark.parametrize("text", ["鍋", "pan", "~{ab~}"])
def test_short_files_need_no_warning(read, caplog, encoding, text):
    assert rows_of(read(f"text\n{text}\n".encode(encoding))) == [{"text": text}]
    assert not caplog.text


def test_a_named_encoding_wins(read):
    assert rows_of(read("text\n鍋\n".encode("cp932"), encoding="cp932")) == [{"text": "鍋"}]


def test_no_cell_is_lost_to_odd_headers_or_rows(read):
    assert rows_of(read("text,,text,category\na,b,c,d,e\nf\ng,,,d\n")) == [
        {"text": "a", "column_2": "b", "text_2": "c", "category": "d", "column_5": "e"},
        {"text": "f", "column_2": "", "text_2": "", "category": "", "column_5": ""},
        {"text": "g", "column_2": "", "text_2": "", "category": "d", "column_5": ""},
    ]
    (table,) = read("text,category\npan,a,note\npot,b,more\n")
    assert table.columns["category"] == ["a", "b"]


@pytest.mark.parametrize(
    "content",
    [
        "text,category\npan, large,a\nmug,a\n",
        "text,category\npan,large,a\nmug,b\n",
        "category,text\na,pan, large\na,mug\n",
        "text,category,price\npan 1,5 l,a,9\nmug,a,9\n",
        "text,category\npan, large,a\npot, small,b\n",
        '"text"\t"category"\n"1"\t"pan"\t"a"\n"2"\t"pot"\t"b"\n',
    ],
)
def test_a_row_whose_cells_have_shifted_is_refused(read, content):
    with pytest.raises(CatvecError, match=r"line 2 has \d cells under a header of"):
        read(content)


@pytest.mark.parametrize("header", ["text,category", '"text","category"'])
def test_files_joined_end_to_end_have_one_header(tmp_path, header):
    (tmp_path / "all.csv").write_bytes(f"\ufeff{header}\ntext,a\npan,category\n".encode() * 2)
    (table,) = read_tables(tmp_path / "all.csv", ["text"])
    assert table.columns == {"text": ["text", "pan"] * 2, "category": ["a", "category"] * 2}


def test_one_column_keeps_its_commas(read):
    assert read('text\npan, large\n"pot, small"\n')[0].columns == {
        "text": ["pan, large", "pot, small"]
    }


def test_quotes_that_belong_to_the_text_stay(read):
    (table,) = read('text,category\n"Best" pan,a\n24" screen,b\n')
    assert table.columns["text"] == ['"Best" pan', '24" screen']


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ('text,category\n"pan,a\npot,b\nscreen 24",c\n', 4),
        ('text,category\n"pan,a\nscreen 24",c\n', 3),
        ('category,text\na,"pan\nc,screen 24"\n', 3),
        ('text,category\n"pan,a\npot\nscreen 24",c\n', 4),
        ('text,category\n"pan,a\nscreen 24",c\n"two\nlines",a\n', 3),
        ('text,id\n"pan,1\npot,2\nscreen 24",3\n"two\nlines",4\n', 4),
        ('text;category;note\n"pan;a\npot;b;sale\nscreen 24";c\nrake;d\n', 4),
        ('text,category,note\n"pan,a\npot,b,sale\nscreen 24",c\n', 4),
        ('text\tcategory\tnote\n"pan\ta\npot\tb\tsale\nscreen 24"\tc\nrake\td\n', 4),
    ],
)
def test_stray_quotes_that_pair_up_are_refused(read, content, last):
    with pytest.raises(CatvecError, match=f"lines 2 to {last} look like separate rows"):
        read(content)


@pytest.mark.parametrize("text", ["pan, large\nwith lid", "価格1,000円\n送料無料", 'a,b\n24" c'])
def test_a_text_of_several_lines_is_one_row(read, text):
    quoted = text.replace('"', '""')
    assert read(f'text,category\n"{quoted}",a\n')[0].columns["text"] == [text]


def test_a_header_alone_names_the_columns(read):
    assert [table.columns for table in read("text,category\n")] == [{"text": [], "category": []}]
    assert read("") == []


def test_fasttext(read):
    content = "__label__007 iron pan\n\n__label__a pot __label__b\nno label\n"
    (table,) = read(content, "train.txt")
    assert table.columns == {
        "text": ["iron pan", "pot", "no label"],
        "category": ["007", ["a", "b"], None],
    }
    assert table.place(1) == "train.txt, line 3"


def test_fasttext_splits_at_ascii_spaces_alone(read):
    (table,) = read(
        "__label__家電\u3000調理 鍋\n__label__a\xa0b\t__label__c pot\u3000lid\n", "a.txt"
    )
    assert table.columns["category"] == ["家電\u3000調理", ["a\xa0b", "c"]]
    assert table.columns["text"] == ["鍋", "pot\u3000lid"]


def test_category2vec(read):
    assert rows_of(read("pans\te1\tiron\tfrying pan\n", format="category2vec")) == [
        {"category": "pans", "entity": "e1", "text": ["iron", "frying pan"]}
    ]


def test_workbook_numbers_merged_cells_and_other_sheets(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, WANTED)
        sheet.write_column(3, 1, ["pan", "pot", "mug"])
        sheet.merge_range(3, 2, 4, 2, 7)
        book.add_worksheet("Notes").write_row(0, 0, ["text", "read me"])
        june = book.add_worksheet("June")
        june.write_row(0, 0, WANTED)
        june.write_row(1, 0, ["wok", "a"])
    first, second = read(file.getvalue(), "shop.xlsx")
    assert repr(first.columns["category"]) == "[7, 7, '']"
    assert first.place(0) == "shop.xlsx, sheet 'Sheet1', row 4"
    assert second.columns == {"text": ["wok"], "category": ["a"]}


@pytest.mark.parametrize("far", ["XFD1048576", "XFD5000", "Z1048576"])
@pytest.mark.parametrize("hours", [1e9, -1e12])
def test_a_far_cell_or_a_huge_duration_does_no_harm(read, far, hours):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        notes, sheet = book.add_worksheet(), book.add_worksheet()
        notes.write("A1", "read me")
        notes.write(far, "stray")
        sheet.write_row(0, 0, [*WANTED, "time"])
        sheet.write_row(1, 0, ["pan", "a"])
        sheet.write(1, 2, hours, book.add_format({"num_format": "[h]:mm"}))
    (table,) = read(file.getvalue(), "shop.xlsx")
    assert table.columns == {"text": ["pan"], "category": ["a"], "time": [hours]}
    assert table.place(0) == "shop.xlsx, row 2"


BROKEN = {
    "line 3: a quote opens": 'text,category\npan,a\n"pot,b\nmug,c\n',
    "line 2: a quote opens": 'text,category\n"pot,b\n"mug",c\n',
    "line 3: the byte 0xe9": "text\n鉄のフライパン\n".encode() + b"caf\xe9\n",
    "line 3 is not valid JSON": LINES + '{"text": "pan\n' + LINES,
    "line 2 is not valid JSON": '[{"text": "pan"},\n{"text": pot}]',
    "line 3 is a list": LINES + "[1]\n",
    "array is not closed": json.dumps(ROWS)[:-1],
    "cut off or damaged": gzip.compress(CLEAN.encode())[:-9],
    "not a whole Parquet file": parquet(ROWS)[:-20],
    "cannot be read as a workbook": SAME_ROWS["xlsx"][:-200],
    "does not look like text": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "line 1 is nested": '{"text": ' + "[" * 100_000 + "}\n",
    "line 3 is nested": LINES + '{"text": ' + "[" * 101 + "]" * 101 + "}\n",
    "16,385 columns": "text" + ",x" * 20_000,
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_is_refused_with_its_place(read, message):
    with pytest.raises(CatvecError, match=f"^data.*{message}"):
        read(BROKEN[message], "data")


def test_wrong_names_are_refused(read, tmp_path):
    with pytest.raises(CatvecError, match="Did you mean 'jsonl'"):
        read(CLEAN, format="jsonll")
    with pytest.raises(CatvecError, match="no encoding 'zip'"):
        read(CLEAN, encoding="zip")
    with pytest.raises(CatvecError, match=r"Cannot read .*absent"):
        list(read_tables(tmp_path / "absent"))


def test_a_workbook_that_swells_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 1_000_000)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 2_000_000)
    with pytest.raises(CatvecError, match="500 times its size"):
        read(file.getvalue())


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_limits_hold_under_a_cap_and_without_heavy_libraries(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(b"pan " * 2_500_000) * 100)
    (tmp_path / "cell").write_text("text,category\n" + "a" * 10_000_001 + ",b\n")
    (tmp_path / "line").write_text("a" * 63_000_000)
    (tmp_path / "longest").write_text("text,category\n" + "é" * 10_000_000 + ",b\n", "utf-8")
    script = """if True:
        import resource, sys
        from catvec_jax.files.reading import CatvecError, read_tables
        with open("/proc/self/statm") as status:
            cap = int(status.read().split()[0]) * resource.getpagesize() + 600 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        for name in ("bomb", "cell", "line", "longest"):
            try:
                print(len(next(read_tables(name, ["text"])).columns["text"][0]))
            except CatvecError as error:
                print(error)
        print({"jax", "nagisa", "pandas", "pyarrow"} & set(sys.modules))
    """
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    bomb, cell, line, longest, heavy = result.stdout.splitlines()
    # It is past two limits, and how far gzip reads ahead decides which it meets first.
    assert "500 times its size" in bomb or "line 1 is longer than the limit" in bomb
    assert "line 2: a cell is longer than the limit" in cell
    assert "line 1 is longer than the limit" in line
    assert (longest, heavy) == ("10000000", "set()")


def test_added_columns_never_replace_given_ones():
    table = Table({"Predicted": [1, 2], "predicted_2": [3, 4]}, "shop.csv", [5, 9], "line")
    taken = table.with_columns({"predicted": ["a", "b"]}).take([1])
    assert taken.columns == {"Predicted": [2], "predicted_2": [4], "new_predicted": ["b"]}
    assert taken.place(0) == "shop.csv, line 9"


def test_unpacking_stops_past_the_ratio():
    bomb = io.BytesIO(gzip.compress(b"pan " * 2_500_000) * 100)
    with pytest.raises(CatvecError, match="500 times its size"):
        sum(map(len, read_pieces(bomb, "bomb")))
