"""Keywords, and the array routines under the analyses."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from catvec_jax import CatvecError, analysis
from catvec_jax.analysis import find_keywords
from catvec_jax.analysis.arrays import strongest
from catvec_jax.analysis.keywords import _soft_frequency


def words_of(*arguments, **options):
    return {one.category: one.words for one in find_keywords(*arguments, **options)}


def test_plain_scores_are_count_times_log_idf():
    # x: 3 log 1.5 = 1.22, y: log 3 = 1.10, z: 2 log 1.5 = 0.81, the: 0
    texts = ["the the z z y x x x !", "the x z", "the"]
    assert words_of(texts, ["a", "b", "c"], plain=True)["a"] == ["x", "y", "z"]


def test_one_stray_use_elsewhere_does_not_hide_a_keyword():
    texts = ["the puck"] * 30 + ["the orbit"] * 29 + ["the puck"]
    labels = ["hockey"] * 30 + ["space"] * 30
    assert words_of(texts, labels) == {"hockey": ["puck"], "space": ["orbit"]}
    assert words_of(texts, labels, plain=True)["hockey"] == []


def test_one_row_that_repeats_a_word_does_not_make_it_first():
    texts = ["puck", "puck", "puck " + "spam " * 50, "orbit"]
    assert words_of(texts, [7, 7, 7, "007"], top=1) == {7: ["puck"], "007": ["orbit"]}


def test_soft_frequency_against_its_definition():
    counts = np.random.default_rng(0).poisson(1.0, (6, 40)).astype(float)
    rates, entries = counts / counts.sum(1, keepdims=True), sparse.coo_array(counts)
    places = zip(entries.row, entries.col, strict=True)
    expected = [np.minimum(rates[:, word] / rates[group, word], 1).sum() for group, word in places]
    np.testing.assert_allclose(_soft_frequency(entries), expected)


def test_levels_and_rows_with_several_categories():
    labels = [["A > x", "A > y"], "A > y", "B > z", None]
    found = find_keywords(["pan", "pan pot", "usb", "stray"], labels, level=1)
    assert found == [("A", 2, ["pan", "pot"]), ("B", 1, ["usb"])]


def test_a_single_category_gets_its_commonest_words():
    assert words_of(["pot pan", "pan"], ["a", "a"]) == {"a": ["pan", "pot"]}


def test_bad_input_is_explained():
    with pytest.raises(CatvecError, match="has a category"):
        find_keywords(["pan"], [None])
    with pytest.raises(CatvecError, match="top is 0"):
        find_keywords(["pan"], ["a"], top=0)


def test_the_command(catvec):
    catalogue = Path(__file__).parents[2] / "examples" / "catalogue.csv"
    found = catvec("keywords", catalogue, "--tokenizer", "characters", "--json")["categories"]
    assert "coffee" in next(one["words"] for one in found if one["category"].endswith("Coffee"))
    assert "Kitchen " in catvec("keywords", catalogue, "--tokenizer", "characters", "--level", 1)


def test_a_large_search_is_by_inner_product_and_skips_the_query():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(6000, 4)) * rng.random((6000, 1))).astype(np.float32)
    _, rows = strongest(vectors, vectors, 3, np.arange(6000))
    products = vectors[:50] @ vectors.T
    np.fill_diagonal(products, -np.inf)
    np.testing.assert_array_equal(rows[:50], np.argsort(-products)[:, :3])


def test_every_export_is_a_function_or_a_class():
    assert all(callable(getattr(analysis, name)) for name in analysis.__all__)


def test_the_commands_load_nothing_heavy_until_they_run():
    code = "import sys, catvec_jax.cli.analyse, catvec_jax.analysis; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "numpy", "sklearn", "graspologic_native"} & set(loaded)
