"""Each text column counts for what it is worth."""

import numpy as np
import pytest
from planted_data import WORDS, label, planted, read_csv, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError
from catvec_jax.text.columns import number

COLUMNS = ["noise", "title", "price"]


def rows(count, seed):
    """The title tells a pair of categories, the price which of the two, and the noise nothing."""
    rng = np.random.default_rng(seed)
    return [
        {
            "noise": " ".join(rng.choice(WORDS[1000:1300], 30)),
            "title": planted(1, [n % 8 // 2], seed=seed * count + n, purity=0.2, length=4)[0][0],
            "price": round(float(rng.lognormal(2 + 1.5 * (n % 2), 0.5)), 2),
            "category": label(n % 8),
        }
        for n in range(count)
    ]


@pytest.fixture(scope="module")
def weighed():
    return catvec_jax.train(rows(1200, 0), text=COLUMNS)


def test_noise_costs_nothing_and_a_number_helps(weighed, tmp_path):
    weights = dict(weighed.summary.columns)
    assert weights["noise"] < 0.3 < min(weights["title"], weights["price"])
    weighed.save(tmp_path)
    test = rows(800, 1)
    accuracy = catvec_jax.load(tmp_path).evaluate(test).accuracy
    assert accuracy > 0.9  # the prices overlap by 7 %
    assert (
        accuracy > catvec_jax.train(rows(1200, 0), text=COLUMNS[1:]).evaluate(test).accuracy - 0.01
    )
    assert weighed.update(rows(200, 2)).evaluate(test).accuracy > accuracy - 0.02


def test_a_row_may_lack_a_field_or_be_one_text(weighed, catvec, tmp_path, caplog):
    title = " ".join(topic(1)[:3])
    given = [{"title": title, "price": "$40.00"}, {"title": title, "price": 7}, {"title": title}]
    answers = [one.category for one in weighed.predict(given)]
    assert answers[:2] == [label(3), label(2)] and answers[2] in answers[:2]
    assert weighed.predict([["anything", title, "40"]])[0].category == label(3)
    answer = weighed.predict(title, explain=True)[0]
    assert answer.category in answers and answer.words[0] in topic(1)
    assert weighed.predict([{"title": title}, {"price": 40}], pool=[1, 1])[0].category == label(3)
    assert "no column 'noise'" in caplog.text
    with pytest.raises(CatvecError, match="no column"):
        weighed.predict([{"name": title}])


def test_training_says_which_helped(catvec, tmp_path):
    table = {name: [row[name] for row in rows(400, 0)] for name in (*COLUMNS, "category")}
    data = write_csv(tmp_path / "data.csv", **table)
    said = catvec("train", data, "-o", tmp_path / "m", "--text", "title", "--text", "price")
    assert "The columns' weights: title " in said
    catvec(
        "predict",
        tmp_path / "m",
        write_csv(tmp_path / "new.csv", title=table["title"]),
        "-o",
        tmp_path / "out.csv",
    )
    assert all(row["predicted"] for row in read_csv(tmp_path / "out.csv"))


def test_numbers_as_people_write_them():
    spellings = [
        "1299.5",
        "1,299.50",
        "1.299,50 €",
        "$1299.50",
        "1 299,5",
        "USD 1,299.50",
        "1'299.50",
    ]
    assert set(map(number, spellings)) == {1299.5}
    assert list(map(number, ["1,299", "1,234,567", "0,125", "1.299", "-3"])) == [
        1299,
        1234567,
        0.125,
        1.299,
        -3,
    ]
    assert set(map(number, ["", "12 pcs", "1.2.3", "A12"])) == {None}
