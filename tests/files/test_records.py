import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.columns import Columns
from catvec_jax.files.markup import strip_markup
from catvec_jax.files.records import read_records
from catvec_jax.text.categories import Categories
from catvec_jax.text.ingest import read_corpus
from catvec_jax.text.reader import Reader


def field(name, *args, **options):
    return [value for block in read_records(*args, **options) for value in getattr(block, name)]


def saved(folder, content, name="shop.csv"):
    (folder / name).write_text(content, "utf-8")
    return folder / name


def test_every_column_of_a_file(tmp_path):
    path = saved(
        tmp_path,
        " ID ,TITLE,Long Text,Kind,Shop,LANG,W\n"
        '007,Pan,<p>Iron&nbsp;pan</p>, a | b|a ,s1,en,"0,5"\n'
        "008,,,,,ja,2\n",
    )
    columns = Columns(("title", "long_text"), "kind", None, "shop", "lang", "w", "|")
    (block,) = read_records(path, columns, need_category=True)
    assert [text.split() for text in block.texts] == [["Pan", "Iron", "pan"], []]
    assert block.texts[0].startswith("Pan\n")
    assert block.categories == [("a", "b"), ()]
    assert (block.ids, block.entities) == (["007", "008"], ["s1", ""])
    assert (block.langs, block.weights) == (["en", "ja"], [0.5, 2.0])
    assert block.table.columns["Long Text"][0] == "<p>Iron&nbsp;pan</p>"
    assert block.place(1) == f"{path}, line 3"


def test_several_files_may_differ_in_format_and_spelling(tmp_path):
    paths = [saved(tmp_path, "Text\npan\n"), saved(tmp_path, '{"text":"pot"}\n{"TEXT":"mug"}', "b")]
    assert field("texts", paths) == ["pan", "pot", "mug"]


@pytest.mark.parametrize("rows", ["pan,a\n", ""])
def test_a_missing_column_gets_the_closest(tmp_path, rows):
    path = saved(tmp_path, "text,categroy\n" + rows)
    assert len(field("categories", path)) == len(rows.splitlines())
    with pytest.raises(CatvecError, match=r"shop.csv.*Did you mean 'categroy'.*'text', 'categroy'"):
        field("texts", path, need_category=True)


def test_a_key_may_first_appear_in_a_later_block(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_ROWS", 100)
    rows = [{"text": "pan"}] * 300
    late = field("categories", iter([*rows, {"category": 1}]), need_category=True)
    assert late == [()] * 300 + [(1,)]
    with pytest.raises(CatvecError, match="no column 'category'"):
        field("texts", rows, need_category=True)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        lambda d: pd.DataFrame(d).convert_dtypes(),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
    ],
)
def test_frames(frame):
    (block,) = read_records(frame({"text": ["pan", None, "pot"], "category": [7.0, 8.0, None]}))
    assert block.texts == ["pan", "", "pot"]
    assert repr(block.categories) == "[(7,), (8,), ()]"


@pytest.mark.parametrize(
    "kind", [list, iter, np.array, pd.Series, pl.Series, pa.array, lambda x: np.array(x)[:, None]]
)
def test_texts_with_lists_beside_them(kind):
    (block,) = read_records(
        kind(["iron pan", "pot"]), categories=kind([7, 8]), ids=kind([1, 2]), weights=kind([1, 0])
    )
    assert (block.texts, block.ids, block.weights) == (["iron pan", "pot"], ["1", "2"], [1.0, 0.0])
    assert repr(block.categories) == "[(7,), (8,)]"


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series])
def test_token_lists(kind):
    assert field("texts", kind([["<b>", "iron pan"], []])) == [("<b>", "iron pan"), ""]


def test_categories_are_kept_as_given():
    given = ["007", 7, np.int64(8), 9.0, 1.5, " a ", ["a", 1, "a", None], "", None, math.nan, pd.NA]
    found = field("categories", ["pan"] * len(given), categories=given)
    assert repr(found) == repr([("007",), (7,), (8,), (9,), ("1.5",), ("a",), ("a", 1), *[()] * 4])


@pytest.mark.parametrize("rows", [[[0, 1], [1, 0]], [[0, 1, 0], [1, 0, 1]]])
@pytest.mark.parametrize(
    "kind",
    [
        list,
        np.array,
        lambda rows: np.array(rows, bool),
        lambda rows: np.array(rows, np.float32),
        lambda rows: np.array(rows) * 0.8 + 0.1,
        lambda rows: [",".join(map(str, row)) for row in rows],
        sparse.csr_array,
        sparse.coo_matrix,
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: pa.table(pd.DataFrame(rows)),
    ],
)
def test_one_hot_categories_are_refused(rows, kind):
    given = kind(rows) if kind is not pl.DataFrame else kind(rows, orient="row")
    with pytest.raises(CatvecError, match="one-hot"):
        field("texts", ["pan", "pot"], Columns(category_separator=","), categories=given)


@pytest.mark.parametrize(
    "rows", [[(0, 1), (3,)], [(0, 1), (0,)], [(0, 1), (1, 2)], [(0, 1), ()], [("1.1", "1.2")] * 2]
)
def test_small_numbers_can_be_categories(rows):
    assert field("categories", ["pan", "pot"], categories=list(map(list, rows))) == rows


def test_a_backslash_keeps_a_separator_in_the_name():
    given = [r"Home > Pots\, pans & woks, Sale", r"A\B,C"]
    found = field("categories", ["pan", "pot"], Columns(category_separator=","), categories=given)
    assert found == [("Home > Pots, pans & woks", "Sale"), (r"A\B", "C")]


def test_several_category_columns_are_the_levels_of_a_path(tmp_path):
    path = saved(tmp_path, "text,L1,L2,L3\na,Home, Pots ,Woks\nb,Home,,\nc,,,\nd,Home,A|B,\n")
    levels = ("l1", "l2", "l3")
    assert field("categories", path, Columns(category=levels, category_separator="|")) == [
        ("Home > Pots > Woks",), ("Home",), (), ("Home > A", "Home > B")
    ]  # fmt: skip
    with pytest.raises(CatvecError, match="line 3: level 1 of the category is blank"):
        field("categories", path, Columns(category=("l2", "l1")))
    with pytest.raises(CatvecError, match="no column 'l4'"):
        field("categories", path, Columns(category=("l1", "l4")))


def test_lists_as_people_and_pandas_write_them(tmp_path):
    path = saved(tmp_path, """text\tcategory\na\t["x","y"]\nb\t['x', "it's"]\nc\t[misc]\n""")
    assert field("categories", path) == [("x", "y"), ("x", "it's"), ("[misc]",)]
    frame = pd.DataFrame({"text": ["a", "b", "c"], "category": ['["x", "y"]', '["x"]', None]})
    assert field("categories", frame) == [("x", "y"), ("x",), ()]


def test_a_string_is_one_text_and_one_category():
    (block,) = read_records("shop.csv", categories="pans")
    assert (block.texts, block.categories) == (["shop.csv"], [("pans",)])
    assert field("categories", "pan", categories=["a", "b"]) == [("a", "b")]


def test_records_pass_through():
    blocks = list(read_records(["pan"], categories=["a"]))
    assert next(read_records(iter(blocks))) is blocks[0]


def test_long_texts_make_short_blocks():
    assert max(map(len, read_records("a" * 100_000 for _ in range(300)))) <= 100


def test_half_a_character_is_replaced():
    assert field("texts", ["pan \ud83d"]) == ["pan \ufffd"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categories": ["a"]}, "more texts than the 1 categories"),
        ({"categories": "ab"}, "more texts than the 1 categories"),
        ({"ids": range(3)}, "more ids than the 2 texts"),
        ({"categories": ["a", {"b": 1}]}, "text 2: the category is"),
        ({"weights": [1, 1e39]}, "text 2: the weight '1e.39' is not 0 or a number from"),
        ({"weights": [0, 1e-50]}, "text 2: the weight '1e-50'"),
        ({"weights": ["0.0", "1e-400"]}, "text 2: the weight '1e-400'"),
        ({"weights": [1, -1]}, "text 2: the weight '-1'"),
        ({"weights": [math.nan, 1]}, "text 1: the weight 'nan'"),
        ({"weights": ["1", "heavy"]}, "text 2: the weight 'heavy'"),
        ({"weights": ["1", None]}, "text 2: the weight 'None'"),
        ({"weights": ["1", "1,234"]}, "text 2.*could be 1234 or 1.234"),
    ],
)
def test_bad_values_are_refused_with_their_place(options, message):
    with pytest.raises(CatvecError, match=message):
        field("texts", ["pan", "pot"], **options)


def test_a_text_over_the_limit_is_refused():
    with pytest.raises(CatvecError, match="text 2: the text has 10,000,001 characters"):
        field("texts", ["pan", "a" * 10_000_001])


@pytest.mark.parametrize(
    ("html", "words"),
    [
        ("<ul><li>iron</li><li>pan</li></ul>", "iron pan"),
        ('<P CLASS="a b">iron<BR/>pan<img src=x.png alt="pot">', "iron pan"),
        ("<b>I</b>ron <span>frying</span><span>pan</span>", "Iron frying pan"),
        ("<style>p {color: red}</style>pan<script>if (a<b) go()</script><!-- x -->", "pan"),
        ('<shop-badge data-id="1">pan</shop-badge><o:p></o:p>', "pan"),
        ("caf&eacute;&nbsp;&#x934B; &amp;amp; R&amp;D", "café 鍋 & R&D"),
        ("&lt;p&gt;escaped&amp;nbsp;twice&lt;/p&gt;", "escaped twice"),
        ("iron\n\\npan<br>\\n\\n<video controls>C:\\new", "iron pan C:\\new"),
        ("\x1b[32mpan\x1b[0m", "pan"),
    ],
)
def test_markup_is_removed(html, words):
    assert strip_markup(html).split() == words.split()


@pytest.mark.parametrize(
    "text",
    ["a < b", "<5 kg and >2 kg", "x<a and y>b", "<me@example.com>", "<新品>鍋", "R&D; ?a=1&copy=2"],
)
def test_what_only_looks_like_markup_stays(text):
    assert strip_markup(text) == text


@pytest.mark.parametrize("start", ["<", "<a ", '<x b="', "<!--", "<x b=c "])
def test_markup_that_never_closes_takes_linear_time(start):
    assert strip_markup(start * 100_000) == start * 100_000


@pytest.mark.parametrize("other", ["CAFÉ", "cafe\u0301", "ｃａｆé", "café.", "tea"])
def test_categories_that_look_alike_are_named(caplog, other):
    corpus = read_corpus(
        read_records(["a", "b"], categories=["café", other]), Reader(), Categories()
    )
    assert corpus.labels == ["café", other]
    assert (repr(other) in caplog.text) == (other != "tea")
