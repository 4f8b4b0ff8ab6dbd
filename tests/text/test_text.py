"""Tokens, features, strips and splits, each against a plain restatement."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from catvec_jax.core import strips
from catvec_jax.core.ragged import Ragged, bag_of_words
from catvec_jax.text import features, split
from catvec_jax.text.categories import Categories
from catvec_jax.text.tokenizer import choose_tokenizer, tokenize

id_lists = st.lists(st.lists(st.integers(0, 9), max_size=40), min_size=1, max_size=6).filter(any)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("USB-C  Cable,\n２ｍ", "usb - c cable , 2m"),
        ("Cafe\u0301 STRASSE Straße İsim", "café strasse strasse isim"),
        ("soft\u00adware \u200b a\u00a0b", "software a b"),
        ("北京大学iPhone", "北 京 大 学 iphone"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("กินข้าว", "กิ น ข้ า ว"),
        ("한국어 단어", "한국어 단어"),
        ("ｺｰﾋｰを飲む 500ml", "コーヒー を 飲む 500ml"),
        (
            "C++11 c# (F#) S9+ A+ salt+pepper a+b x #1",
            "c++ 11 c# ( f# ) s9+ a+ salt + pepper a + b x # 1",
        ),
        ("👍🏽🇯🇵❤️!", "👍 🇯🇵 ❤ !"),
        ("", ""),
    ],
)
def test_words(text, words):
    assert tokenize([text, "next"], "auto").texts() == [words.split(), ["next"]]


@pytest.mark.parametrize(
    "spellings",
    [
        ["حقيبة", "حَقِيبَةٌ", "حقيـــبة", "حقیبه"],
        ["أحمد ٢٠", "احمد 20", "إحمد ۲۰"],
        ["کیک", "كيك"],
        ["שלום", "שָׁלוֹם"],
        ["καφές", "ΚΑΦΕΣ", "Καφές"],
        ["ёлка мой", "ЕЛКА МОЙ", "ёлка\u0301 мой"],
        ["kırmızı", "KIRMIZI"],
        ["ज़रूर", "जरूर"],
        ["Nike", "NIKE™", "Nike®", "Nike℠"],
        ["men's 3-4", "Men’s 3–4", "men´s 3‐4"],
    ],
)
def test_spellings_of_one_word(spellings):
    first, *others = tokenize(spellings, "auto").texts()
    assert others == [first] * len(others)


def test_marks_that_change_a_word_stay():
    words = ["ma", "má", "mà", "мой", "мои", "か", "が", "कल", "काल"]
    assert len(tokenize(words, "characters").words) == len(words)


def test_the_corpus_decides_whether_kanji_are_japanese():
    assert choose_tokenizer(["plain", ("鍋",)]) is None
    assert choose_tokenizer(["東京大学", "鍋を洗う"]) == "nagisa"
    assert choose_tokenizer(["北京大学", "上海", "の"]) == "auto"
    assert tokenize(["東京大学"], "nagisa").texts() == [["東京", "大学"]]
    assert tokenize(["東京大学"], "mecab").texts() == [["東京", "大学"]]


@given(st.lists(st.text(max_size=12), max_size=5))
def test_a_text_has_the_same_tokens_in_any_company(texts):
    alone = [tokenize([text], "characters").texts()[0] for text in texts]
    assert tokenize(texts, "characters").texts() == alone


def spelt_features(words):
    kinds = [Counter() for _ in features.count_features(tokenize(["a"], "auto"), False)]
    weights = [
        1 + features.LEAD_BOOST / (1 + (i / features.LEAD_LENGTH) ** 2) for i in range(len(words))
    ]
    for place, (word, weight) in enumerate(zip(words, weights, strict=True)):
        kinds[0][word] += weight
        kinds[1][(None, *words)[place], word] += weight
        edged = f"<{word}>".replace("1", "0")
        for start in range(max(len(edged) - 3, 1)):
            kinds[-1][edged[start : start + 4]] += weight
    if words:
        kinds[2][None] = 1
        kinds[1][words[-1], None] += weights[-1]
    return kinds


@given(
    st.lists(st.lists(st.text("ab01", min_size=1, max_size=5), max_size=6), min_size=1, max_size=4)
)
def test_hashed_features_are_the_spelt_ones(texts):
    counted = features.count_features(tokenize([" ".join(text) for text in texts], "auto"), False)
    spelt = [spelt_features(text) for text in texts]
    for number, kind in enumerate(counted):
        bags = [text[number] for text in spelt]
        products = [[sum(a[key] * b[key] for key in a) for b in bags] for a in bags]
        np.testing.assert_allclose((kind.matrix @ kind.matrix.T).toarray(), products, rtol=1e-5)


@given(id_lists, st.integers(1, 3), st.integers(1, 6))
def test_each_word_is_predicted_once_with_its_whole_window(texts, halo, body):
    cut = strips.cut_windows(Ragged.from_lists(texts), 2 * halo + body, halo, -1)
    seen = [
        (text, [word for word in ids[max(at - halo, 0) : at + halo + 1] if word >= 0])
        for ids, weights, text in zip(cut.ids.tolist(), cut.weights, cut.text.tolist(), strict=True)
        for at in np.flatnonzero(weights)
    ]
    assert seen == [
        (number, text[max(at - halo, 0) : at + halo + 1])
        for number, text in enumerate(texts)
        for at in range(len(text))
    ]


@given(id_lists, st.integers(1, 6))
def test_strips_of_a_bag_hold_every_count(texts, width):
    cut = strips.cut_bags(bag_of_words(Ragged.from_lists(texts), 10), width, 10)
    totals = np.zeros((len(texts), 11))
    np.add.at(totals, (cut.text[:, None], cut.ids), cut.weights)
    assert totals.tolist() == [[text.count(word) for word in range(11)] for text in texts]


def test_near_duplicates_and_entities_share_a_group():
    texts = [
        "Red mug 300ml",
        "red mug, 450ML",
        "blue towel",
        "green soap",
        "tin whistle",
        "123",
        "456",
    ]
    bands = split.signatures(tokenize(texts, "auto"))
    assert split.group_rows(bands, np.array([0, 1, 2, 2, 3, 4, 5])).tolist() == [
        0,
        0,
        2,
        2,
        4,
        5,
        6,
    ]


@given(st.lists(st.integers(0, 30), min_size=2, max_size=80).filter(lambda g: len(set(g)) > 1))
def test_folds_keep_groups_whole_and_cover_every_row_once(groups):
    groups = np.array(groups)
    held = split.folds(groups, 0.2, 5, seed=0)
    assert sorted(np.concatenate(held)) == list(range(len(groups)))
    assert sum(len(set(groups[rows])) for rows in held) == len(set(groups))


def test_spellings_of_a_path_are_one_category():
    tree = Categories().grown(["A > B", "A>B", 7, "7", "007", ">50K"])
    assert tree.labels == ["007", 7, ">50K", "A > B"]
    codes = Categories().grown(["12.0", 12, "1.1", "1.10", "3.0 > 4", "3 > 4.0"])
    assert codes.labels == ["1.1", "1.10", "12.0", "3.0 > 4"]
    assert Categories(["12", "12.0"]).ids(["12.0", 12]).tolist() == [1, 0]  # as format 1 may have
    assert (tree.ancestor("A > B > C", 2), tree.ancestor(7, 1)) == ("A > B", 7)
