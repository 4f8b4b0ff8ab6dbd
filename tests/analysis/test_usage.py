"""A planted second meaning is found, and noise is not."""

import numpy as np
import pandas as pd
import pytest

from catvec_jax import CatvecError, Settings
from catvec_jax.analysis import Usage, word_usage
from catvec_jax.analysis.arrays import presence
from catvec_jax.analysis.inputs import labelled
from catvec_jax.analysis.usage import samples
from catvec_jax.analysis.usage.compare import jaccard

EDGES = [(f"a{n}", f"b{n}") for n in range(90)] + [("a0", "c0"), ("c0", "a0"), ("a1", "nobody")]


@pytest.fixture(scope="module")
def usage(forums):
    tiny = {"id": "t", "text": "birda birdb", "category": "tiny"}
    return word_usage([*forums, tiny], edges=EDGES, dim=32, min_count=5)


def test_the_word_with_two_meanings_comes_first(usage):
    first = usage.ambiguous[0]
    assert first.word == "crane"
    assert first.cosine < 0.7 < 0.9 < first.control
    assert first.second.category == "c"
    assert all(word.startswith(("bird", "heron")) for word in first.first.context)
    assert all(word.startswith("site") for word in first.second.context)
    assert len(first.first.context) == len(first.second.context) == 10


def test_words_with_one_meaning_are_not_listed(usage):
    assert [one.word for one in usage.ambiguous] == ["crane"]


def test_nothing_is_ambiguous_between_categories_that_write_alike(forums):
    assert word_usage(forums, only=["a", "b"], dim=32, min_count=5).ambiguous == []


def test_sim_net_and_its_correlation(usage):
    assert [pair[:2] for pair in usage.pairs] == [("a", "b"), ("a", "c"), ("b", "c")]
    net, word = zip(*((pair.sim_net, pair.sim_word) for pair in usage.pairs), strict=True)
    assert net == pytest.approx((90 / 900**2, 1 / 900**2, 0))
    assert usage.correlation == pytest.approx(pd.Series(net).corr(pd.Series(word)))
    assert usage.left_out == ["tiny"]


def test_sim_word_is_the_controls_where_categories_write_alike(usage):
    assert usage.pairs[0].sim_word == pytest.approx(usage.pairs[0].control, abs=0.05)
    assert jaccard(np.array([[1, 2, 3], [1, 2, 3]]), np.array([[3, 2, 9], [4, 5, 6]])) == 0.25


def test_halves_are_equal_and_apart_and_no_row_swamps_them():
    texts = [[f"a{chr(97 + n)}{chr(97 + k)}" for k in range(10)] for n in range(24)]
    entities = [n % 6 for n in range(25)]
    rows = [*texts, ["log"] * 5000]
    corpus, _ = labelled(rows, {"categories": ["x"] * 25, "entities": entities}, Settings())
    given = samples.shares(corpus, presence(corpus.categories, 1).tocsc())
    assert given.sum() == 250
    ((first, second),) = samples.halves(corpus, given, 150, np.random.default_rng(0))
    assert len(first.values) == len(second.values) == 75

    def authors(half):
        words = [corpus.words[index] for index in half.values]
        return {0 if word == "log" else (ord(word[1]) - 97) % 6 for word in words}

    assert not authors(first) & authors(second)


def test_the_file_round_trips(usage, tmp_path):
    usage.save(tmp_path / "usage.json")
    assert Usage.load(tmp_path / "usage.json") == usage
    (tmp_path / "other.json").write_text('{"rows": 3}')
    with pytest.raises(CatvecError, match="catvec usage -o"):
        Usage.load(tmp_path / "other.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["a"]}, "two or more categories"),
        ({"only": ["a", "z"]}, "no category 'z'"),
        ({"only": ["a", "b"], "size": 10**6}, "'a' has .* tokens"),
        ({"min_count": 10**6}, "Lower --min-count"),
        ({"epochs": 0}, "epochs is 0"),
        ({"edges": [("x", "y")]}, "No row's id"),
    ],
)
def test_bad_input_is_explained(forums, options, message):
    with pytest.raises(CatvecError, match=message):
        word_usage(forums, dim=32, **options)


def test_the_command(catvec, forums, usage, tmp_path):
    data, edges, output = (tmp_path / name for name in ("posts.csv", "edges.csv", "usage.json"))
    pd.DataFrame(forums).to_csv(data, index=False)
    pd.DataFrame(EDGES, columns=["source", "target"]).to_csv(edges, index=False)
    printed = catvec("usage", data, "--edges", edges, "--dim", 32, "-o", output)
    assert all(part in printed for part in ("crane", "c: site", "0.000111", "The correlation"))
    assert Usage.load(output).ambiguous[0].word == "crane"
    with pytest.raises(CatvecError, match="also an input"):
        catvec("usage", data, "-o", data)


def test_the_thesis_s_full_copies_find_it_too(forums):
    found = word_usage(forums, only=["a", "c"], dim=32, full_copies=True)
    assert found.ambiguous[0].word == "crane"
