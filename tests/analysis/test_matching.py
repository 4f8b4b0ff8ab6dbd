"""`match`, and the correspondence table that it writes."""

import pytest
from planted_data import label, planted, read_csv, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError

THEIRS = [
    "Pet Supplies",
    "Pet Supplies > Bird Toys",
    "Pet Supplies > Accessories",
    "Home Decor",
    "Home Decor > Mirrors",
    "Cameras",
    "Cameras > Accessories",
]
WANTED = {
    "Camera & Photo": "Cameras",
    "Camera & Photo > Accessories": "Cameras > Accessories",
    "Pets Supply > Accessories": "Pet Supplies > Accessories",
    "Pets Supply > Bird Toy": "Pet Supplies > Bird Toys",
    "Pets Supply > Bird Toy > Swings": "Pet Supplies > Bird Toys",
    "Mirrors": "Home Decor > Mirrors",
    "Wall Mirrors": "Home Decor > Mirrors",
    "Yoghurt": None,
}


def test_names_and_the_trees_shapes_decide():
    found = catvec_jax.match(WANTED, THEIRS)
    assert {one.category: one.shared for one in found} == WANTED
    assert all(0.5 < one.confidence <= 1 and len(one.others) == 2 for one in found)


def test_an_encoder_matches_names_that_share_no_spelling(encoder_folder):
    ours, theirs = (
        [f"{topic(n // 4)[at]} > {topic(n + 4)[at]}" for n in range(12)] for at in (0, 1)
    )
    found = catvec_jax.match(ours, theirs[::-1], pretrained=encoder_folder)
    assert [one.shared for one in found] == theirs
    assert [one.shared for one in catvec_jax.match(ours, theirs)] == [None] * 12


def test_items_match_codes_and_training_takes_the_table(catvec, tmp_path):
    (texts, labels), (others, shared) = planted(), planted(seed=1, categories=range(7))
    ours = write_csv(tmp_path / "a.csv", text=texts, category=[own[-1] for own in labels])
    theirs, table = (
        write_csv(tmp_path / "b.csv", text=others, category=shared),
        tmp_path / "map.csv",
    )
    with pytest.raises(CatvecError, match="only codes"):
        catvec("match", ours, theirs, "-o", table)
    catvec("match", ours, theirs, "-o", table, "--items-a", ours, "--items-b", theirs)
    rows = read_csv(table)
    assert list(rows[0])[:4] == ["category", "shared", "confidence", "shared_2"]
    assert [row["shared"] for row in rows] == [*map(label, range(7)), ""]
    model = catvec_jax.train(ours, correspondence=table)
    assert model.categories.labels == ["7", *map(label, range(7))]


def test_items_of_one_side_are_refused():
    with pytest.raises(CatvecError, match="both trees"):
        catvec_jax.match(THEIRS, THEIRS, items=([{"text": "a", "category": "b"}], None))
