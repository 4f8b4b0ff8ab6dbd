"""Planted communities are found, described and written out."""

import csv
import random
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from catvec_jax import CatvecError
from catvec_jax.analysis import find_communities
from catvec_jax.analysis.communities.graph import read_graph

SIZES = {"bread": 60, "bike": 40, "star": 25, "moth": 5}
ROWS = [
    {"id": f"{topic}{n}", "text": f"the {topic} and, the rest"}
    for topic, size in SIZES.items()
    for n in range(size)
]


@pytest.fixture(scope="module")
def edges():
    rng = random.Random(0)
    pairs = combinations(ROWS, 2)
    chance = {True: 0.6, False: 0.005}
    edges = [(a["id"], b["id"]) for a, b in pairs if rng.random() < chance[a["text"] == b["text"]]]
    return edges + list(combinations([f"moth{n}" for n in range(5)], 2))


def test_planted_communities_are_found(edges):
    found = find_communities(edges, [*ROWS, {"id": "loner", "text": "the bread"}])
    assert found.labels == [1] * 60 + [2] * 40 + [3] * 25 + [None] * 6
    assert found.communities == [
        (1, 60, 60, ["bread"]),
        (2, 40, 40, ["bike"]),
        (3, 25, 25, ["star"]),
    ]
    assert found.unassigned == {"no edge": 1, "community too small": 5}


def test_modularity_is_newmans():
    triangles = [(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5), (2, 3)]
    found = find_communities(triangles, ["a"] * 6, ids=range(6), min_size=1)
    assert (found.nodes, found.edges) == (6, 7)
    assert found.modularity == pytest.approx(2 * (3 / 7 - 0.25))


def test_a_large_sparse_graph_is_divided_as_well_as_it_was_planted():
    rng = np.random.default_rng(0)
    source, anywhere = rng.integers(10_000, size=(2, 60_000))
    inside = rng.integers(1000, size=60_000) * 10 + source % 10
    graph = read_graph(np.c_[source, np.where(rng.random(60_000) < 0.7, inside, anywhere)])
    planted = np.array([int(name) % 10 for name in graph.nodes])
    found = graph.partition(1.0, seed=0)
    assert graph.modularity(found) > graph.modularity(planted) - 0.001
    assert adjusted_rand_score(planted, found) > 0.98
    assert len(set(graph.partition(20.0, seed=0))) > len(set(found)) == 10


def test_a_sample_counts_members_and_keeps_all_their_rows(edges):
    found = find_communities(edges, ROWS * 2, balance=True)
    assert Counter(found.labels) == {1: 50, 2: 50, 3: 50, None: 110}
    assert found.labels[: len(ROWS)] == found.labels[len(ROWS) :]
    assert [one.rows for one in find_communities(edges, ROWS, sample=30).communities] == [
        30,
        30,
        25,
    ]


def test_the_seed_decides():
    rng = random.Random(1)
    noise = [(rng.randrange(200), rng.randrange(200)) for _ in range(900)]
    runs = [find_communities(noise, ["a"] * 200, ids=range(200), seed=s).labels for s in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]


def test_a_row_with_no_text_keeps_its_place(edges):
    found = find_communities(edges, [{"id": "star0", "text": ""}, *ROWS])
    assert found.labels[:2] == [3, 1]
    assert [one.keywords for one in found.communities] == [["bread"], ["bike"], ["star"]]


def test_mutual_edges_hubs_loops_and_repeats():
    edges = [tuple(pair) for pair in ["ab", "ba", "ab", "bc", "cc", "ha", "hb", "hc", "hd"]]

    def kept(**options):
        graph = read_graph(edges, **options)
        assert set(graph.links.data) == {1}
        names = list(graph.nodes)
        return {
            "".join(sorted(names[a] + names[b]))
            for a, b in zip(*graph.links.nonzero(), strict=True)
        }

    assert kept() == {"ab", "bc", "ah", "bh", "ch", "dh"}
    assert kept(mutual=True) == {"ab"}
    assert kept(max_degree=3) == {"ab", "bc"}


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([], {}, "No edge joins"),
        ([("x", "y")], {}, "No row's id, such as 'bread0'.*--id"),
        ([("bread0", "bread1")], {}, "has 2 members.*--min-size"),
        ([("bread0", "bread1")], {"mutual": True}, "both ways"),
        ([("a", "b"), ("a", "c"), ("b", "c")], {"max_degree": 1}, "--max-degree"),
        ([("a", "b"), ("a", None)], {}, "edge 2: the edge has no target"),
        ([("a", "b", "c")], {}, "Edge 1 is"),
        (pd.DataFrame({"from": ["a"], "to": ["b"]}), {}, "no column 'source'"),
        ([("a", "b")], {"sample": 0}, "sample is 0"),
        ([("a", "b")], {"resolution": float("nan")}, "resolution is nan"),
    ],
)
def test_bad_input_is_explained(edges, options, message):
    with pytest.raises(CatvecError, match=message):
        find_communities(edges, ROWS, **options)


def test_the_command_adds_a_column_and_overwrites_nothing(catvec, edges, tmp_path):
    graph, data, output = (tmp_path / name for name in ("edges.tsv", "users.csv", "out.csv"))
    pd.DataFrame(edges, columns=["from", "to"]).to_csv(graph, sep="\t", index=False)
    users = pd.DataFrame(ROWS).rename(columns={"id": "user"}).assign(community="mine")
    users.to_csv(data, index=False)
    command = ["communities", graph, data, "--id", "user", "--source", "from", "--target", "to"]

    def written():
        return list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))

    printed = catvec(*command, "-o", output)
    assert "bread" in printed
    assert "--category community_2" in printed
    assert [row["user"] for row in written()] == [row["id"] for row in ROWS]
    assert {row["community"] for row in written()} == {"mine"}
    assert Counter(row["community_2"] for row in written()) == {"1": 60, "2": 40, "3": 25, "": 5}

    shown = catvec(*command, "-o", output, "--balance", "--only-members", "--json")
    assert shown["rows"] == len(written()) == 75
    assert shown["communities"][1] == {"community": 2, "size": 40, "rows": 25, "keywords": ["bike"]}
    with pytest.raises(CatvecError, match="also an input"):
        catvec(*command, "-o", graph)
