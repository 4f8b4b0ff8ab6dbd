"""`duplicates`, `similar --rows`, and vectors that tell rare words apart."""

import numpy as np
import pytest
from planted_data import WORDS, planted, read_csv, write_csv

import catvec_jax

PAN = "Acme steel frying pan 24 cm"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (PAN, "FRYING PAN, 24cm - steel (Acme™)"),
        (PAN, "Acme stele fryin pan 24 cm"),
        (PAN, "Acme steel fryingpan 24 cm"),
        ("Crème brûlée", "creme brulle"),
        ("Kettle", "Ketle"),
        ("鉄のフライパン 26cm", "２６ｃｍ 鉄のフライパソ"),
    ],
)
def test_one_item(first, second):
    assert catvec_jax.duplicates([first, "something else", second]) == [1, 2, 1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (PAN, PAN.replace("24", "42")),
        (PAN, PAN + " pro"),
        ("cable 1.5 m", "cable 5.1 m"),
        ("rice 2 kg, 5 bags", "rice 5 kg, 2 bags"),
        ("shirt size S", "shirt size M"),
        ("Galaxy S9", "Galaxy S9+"),
        ("赤いシャツ", "青いシャツ"),
        ("", "?"),
    ],
)
def test_two_items(first, second):
    assert catvec_jax.duplicates([first, second]) == [1, 2]


def test_two_words_in_use_are_not_a_typing_error():
    texts = [f"{word} {other}" for other in WORDS[:6] for word in ("black", "block")]
    assert len(set(catvec_jax.duplicates(texts))) == 12


def test_the_command_finds_planted_copies_among_many(catvec, tmp_path):
    rng = np.random.default_rng(0)
    texts = [list(rng.choice(WORDS[:500], 6)) for _ in range(3000)]
    copies = [[words[0][:3] + words[0][4:], *rng.permutation(words[1:])] for words in texts[:300]]
    data = write_csv(tmp_path / "data.csv", text=list(map(" ".join, texts + copies)))
    catvec("duplicates", data, "-o", tmp_path / "out.csv")
    rows = read_csv(tmp_path / "out.csv")
    assert [int(row["group"]) for row in rows] == [*range(1, 3001), *range(1, 301)]
    assert rows[0]["group_size"] == "2"


def test_each_row_gets_its_neighbours_but_not_itself(catvec, saved, tmp_path):
    texts = planted()[0]
    data = write_csv(
        tmp_path / "data.csv", id=["item3", "new", "blank"], text=[texts[3], texts[3], ""]
    )
    catvec("similar", saved, "--rows", data, "--top", 2, "-o", tmp_path / "out.csv")
    own, new, blank = read_csv(tmp_path / "out.csv")
    assert (new["similar_1"], new["similar_2"], blank["similar_1"]) == (
        "item3",
        own["similar_1"],
        "",
    )
    assert int(own["similar_2"][4:]) % 8 == 3
    with pytest.raises(catvec_jax.CatvecError, match="any other query"):
        catvec("similar", saved, "pan", "--rows", data)


def test_products_that_differ_in_a_dropped_word_have_two_vectors():
    texts, labels = planted()
    texts[:2] = [f"{texts[0]} {code}" for code in ("xr200", "xr300")]
    model = catvec_jax.train(texts, labels, min_count=2)
    (first, same), (second, other) = model.similar(texts[0], top=2)
    assert (first, second) == ("#1", "#2") and same > 0.999 and 0.95 < other < 0.997
