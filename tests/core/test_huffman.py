"""The tree, and the distribution that it defines."""

import numpy as np
import pytest
from core.examples import SEEDS, fixed
from hypothesis import example, given, settings
from hypothesis import strategies as st

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import Core
from catvec_reference import PAD
from catvec_reference.conform.cases import make_config
from catvec_reference.huffman import tree_of

COUNTS = st.lists(st.integers(0, 9) | st.integers(0, 10**12), min_size=1, max_size=30)


def paths(tree):
    tree = reference.Tree(*tree)
    assert not tree.signs[tree.nodes == PAD].any()
    return [tree.path(word) for word in range(len(tree.nodes))]


@settings(max_examples=60)
@given(COUNTS, st.lists(COUNTS | st.just([]), max_size=2))
@example([5], [[1], [1]])
def test_huffman_and_graft_are_the_references(counts, additions):
    ours, theirs = core.huffman(np.array(counts)), reference.huffman(np.array(counts))
    for more in additions:
        ours, theirs = core.graft(ours, np.array(more)), reference.graft(theirs, np.array(more))
    assert paths(ours) == paths(theirs)
    nodes = [[node for node, _ in path] for path in paths(ours)]
    assert all(path == sorted(path, reverse=True) for path in nodes)
    assert {node for path in nodes for node in path} == set(range(len(nodes) - 1))


def test_powers_of_two_get_their_information_as_depth():
    tree = core.huffman(np.array([4, 1, 16, 8, 2, 1]))
    assert [len(path) for path in paths(tree)] == [3, 5, 1, 2, 4, 5]


@settings(max_examples=5)
@given(SEEDS, st.integers(1, 12))
def test_hierarchical_probabilities_sum_to_one(seed, old):
    config, counts = (
        make_config("cv-dbow", "sum", "hs", dim=3),
        np.random.default_rng(seed).zipf(1.5, 12),
    )
    tree = tree_of(paths(core.graft(core.huffman(counts[:old]), counts[old:])), depth=11)
    params, batch = fixed(config, seed=seed)
    batch.weights[:], batch.importance[:], batch.words[:] = 1, 1, PAD
    batch = batch._replace(tree=tree)
    for loss, error in ((reference.loss, 1e-12), (Core().loss, 1e-5)):
        total = 0
        for word in range(12):
            batch.words[0, 0] = word
            total += np.exp(-loss(params, batch, config))
        assert total == pytest.approx(1, abs=error)
