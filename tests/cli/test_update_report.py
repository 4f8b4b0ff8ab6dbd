"""What `catvec update` says about the categories that it added."""

from planted_data import WORDS, write_csv


def test_new_categories_are_listed_with_look_alikes_first(catvec, saved, tmp_path):
    labels = ["\x1b[2Jwiped", *WORDS[1000:1021], "gruop 0 > kind 1"]
    data = write_csv(tmp_path / "more.csv", text=WORDS[2000:2023], category=labels)
    said = catvec("update", saved, data)
    listed = said.partition("New categories:\n")[2].splitlines()
    assert listed[0] == "  gruop 0 > kind 1 (looks like group 0 > kind 1)"
    assert listed[20] == "  and 3 more. --json lists them all."
    assert "\x1b" not in said
    assert "New categories" not in catvec("update", saved, data)
