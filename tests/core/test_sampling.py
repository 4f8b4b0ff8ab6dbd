"""Sampling, beyond the frequencies that the conformance kit checks."""

from functools import partial

import jax
import numpy as np
import pytest
from core.examples import CONFIGS, fixed
from hypothesis import example, given, settings
from hypothesis import strategies as st

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import to_core
from catvec_reference import PAD
from catvec_reference.conform.inputs import SIZES
from catvec_reference.conform.samplers import improbable

COUNTS = st.lists(
    st.sampled_from([0, 1, 16, 81]) | st.integers(0, 10**12), min_size=1, max_size=40
).filter(any)


@settings(max_examples=150)
@given(COUNTS)
@example([7] * 7)
@example([0, 1, 1, 16, 0, 0, 0, 1, 1, 0, 0, 1])
def test_the_alias_table_is_exact(counts):
    counts = np.array(counts)
    noise, expected = core.make_noise(counts), reference.noise_probabilities(counts)
    accept = noise.accept.astype(float).clip(0, 1)
    given_away = np.bincount(noise.alias, 1 - accept, len(counts))
    np.testing.assert_allclose((accept + given_away) / len(counts), expected, rtol=0, atol=1e-7)
    np.testing.assert_allclose(core.noise_probabilities(counts), expected, rtol=1e-12)
    assert not (accept + given_away)[counts == 0].any()


@settings(max_examples=40)
@given(COUNTS, st.floats(1e-6, 1))
def test_keep_probabilities(counts, threshold):
    counts = np.array(counts)
    expected = reference.keep_probabilities(counts, threshold)
    np.testing.assert_allclose(core.keep_probabilities(counts, threshold), expected, rtol=1e-12)


@pytest.mark.parametrize("config", CONFIGS)
def test_sample_and_init_give_the_references_shapes(config):
    params, batch = fixed(config)
    counts, ours, key = np.ones(len(params["output"])), to_core(config), jax.random.key(0)
    noise = core.make_noise(counts, 0.01, core.huffman(counts))
    drawn = jax.eval_shape(lambda: core.sample(key, core.Chunk(*batch[:5]), noise, ours))
    chunk, rng = reference.Chunk(*batch[:5]), np.random.default_rng(0)
    expected = reference.sample(rng, chunk, reference.make_noise(counts, 0.01), config)
    assert drawn.reach.shape == expected.reach.shape
    assert config.output == "hs" or drawn.negatives.shape == expected.negatives.shape
    assert core.table_shapes(ours, core.Sizes(*SIZES)) == reference.table_shapes(config, SIZES)


def test_draws_are_independent_between_steps_and_between_streams():
    chunk = core.Chunk(*reference.make_chunk([[0, 1] * 10_000]))
    noise, config = core.make_noise(np.ones(2)), core.Config(window=2, shared=(1, 20_000))
    keys = partial(jax.random.fold_in, jax.random.key(0))
    draw = jax.jit(lambda step: core.sample(keys(step), chunk, noise, config))
    first, second, again = jax.device_get([draw(0), draw(1), draw(0)])
    assert np.array_equal(first.negatives, again.negatives)
    others = {"step": second.negatives, "reach": first.reach - 1}
    events = [(name, (first.negatives == bits).sum(), 20_000, 0.5) for name, bits in others.items()]
    assert improbable("equal bits", events) is None


def test_subsampling_moves_weights_with_their_words():
    words = np.tile([0, 1, 0, 2, PAD, 3], (2, 1))
    chunk = core.Chunk(words, np.tile(np.arange(6.0), (2, 1)), np.arange(2), words, np.ones(2))
    noise = core.make_noise(np.ones(4))._replace(keep=np.array([0.0, 1.0, 1.0, 1.0]))
    batch = jax.jit(partial(core.sample, config=core.Config()))(jax.random.key(0), chunk, noise)
    assert batch.words.tolist() == [[1, 2, 3, PAD, PAD, PAD]] * 2
    assert batch.weights.tolist() == [[1, 3, 5, 0, 0, 0]] * 2


def test_sampled_candidates_hold_the_targets_and_rivals_once():
    chunk = reference.make_chunk([[0], [1], [2]], [[4000, 7], [7], [12]])
    chunk, noise = core.Chunk(*chunk, np.array([12, 4999, PAD])), core.make_noise(np.ones(5000))
    sample = jax.jit(partial(core.sample, config=core.Config("classifier", "softmax")))
    ids = np.asarray(sample(jax.random.key(0), chunk, noise).negatives)
    real = ids[ids != PAD].tolist()
    assert len(ids) == core.CANDIDATES
    assert len(real) == len(set(real)) > core.CANDIDATES // 2
    assert {7, 12, 4000, 4999} <= set(real)
