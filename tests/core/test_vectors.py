"""Initial tables, the closed form, and nearest neighbours."""

from functools import partial

import jax
import numpy as np
import pytest
from core.examples import SEEDS, fixed
from hypothesis import given, settings

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import Core, to_core
from catvec_reference import PAD, Config
from catvec_reference.conform.cases import infer_arguments, make_config
from catvec_reference.conform.inputs import random_tree

closed_form = jax.jit(core.closed_form, static_argnums=4)
nearest = jax.jit(core.nearest, static_argnums=2)


def both_inits(config, sizes):
    ours = jax.jit(partial(core.init, config=to_core(config), sizes=core.Sizes(*sizes)))
    theirs = reference.init(np.random.default_rng(0), config, reference.Sizes(*sizes))
    return jax.device_get(ours(jax.random.key(0))), theirs


def test_inputs_start_uniform_and_outputs_at_zero():
    for params in both_inits(Config("cv-dbow", dim=16), (5, 200, 200)):
        assert not params.pop("output").any()
        assert not np.array_equal(params["entity"], params["category"])
        for table in params.values():
            quantiles = np.quantile(table * 4, [0, 0.25, 0.5, 0.75, 1])
            assert quantiles == pytest.approx([-0.5, -0.25, 0, 0.25, 0.5], abs=0.03)


def test_the_classifier_starts_at_zero_with_unit_codes():
    for params in both_inits(Config("classifier", "softmax", dim=16), (5, 1, 30)):
        assert not params["word"].any()
        assert np.array_equal(params["output"][:16], np.eye(16))
        assert np.allclose(np.abs(params["output"][16:]), 0.25)
        assert len(np.unique(params["output"], axis=0)) == 30


@pytest.mark.parametrize("output", ["neg", "hs"])
@settings(max_examples=8)
@given(seed=SEEDS)
def test_closed_form(output, seed):
    rng, config = np.random.default_rng(seed), Config(output=output, dim=4)
    rows, centre = rng.normal(size=(12, 4)), rng.normal(size=4)
    counts, tree = 1.0 * rng.integers(0, 50, 12), random_tree(rng, 12) if output == "hs" else None
    expected = reference.closed_form(rows, centre, counts, tree, config)
    found = closed_form(rows, centre, counts, to_core(tree), to_core(config))
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("output", ["neg", "hs"])
def test_the_closed_form_is_a_newton_step_on_the_loss(output):
    """Its gradients and Hessian come from `gradients` here, not from its own formulas."""
    rng, config = np.random.default_rng(1), Config("ev-dbow", output, dim=3)
    rows, centre, counts = rng.normal(size=(3, 3)), rng.normal(size=3), np.array([16, 1, 81])
    tree = reference.huffman(counts) if output == "hs" else None
    negatives = np.repeat([0, 1, 2], [8, 1, 27])[None]

    def slopes(h):
        params, reach = {"entity": h[None], "output": rows}, np.ones((1, 1), int)
        texts = [reference.make_chunk([[word]]) for word in range(3)]
        batches = [reference.Batch(*text, reach, negatives, tree) for text in texts]
        return np.array([reference.gradients(params, b, config)["entity"][0] for b in batches])

    change = [(slopes(centre + step) - slopes(centre - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    hessian = counts / counts.sum() @ np.array(change)
    hessian += 0.01 * np.diag(hessian).mean() * np.eye(3)
    offsets = reference.closed_form(rows, centre, counts, tree, config)
    np.testing.assert_allclose(offsets @ hessian, -slopes(centre), atol=1e-7)


def test_the_closed_form_multiplies_in_full_precision_whatever_the_default():
    with jax.default_matmul_precision("bfloat16"):
        program = closed_form.lower(np.ones((5, 3)), np.ones(3), np.ones(5), None, core.Config())
    products = [line for line in program.as_text().splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_an_inferred_vector_does_not_depend_on_the_other_texts():
    config = make_config("cv-dm", "mean", "neg-shared", dim=3)
    arguments = infer_arguments(np.random.default_rng(0), *fixed(config), config)
    together = Core().infer(**arguments)
    arguments["chunk"].words[2:] = PAD
    alone = Core().infer(**arguments)
    assert together[0].any() and together[2].any() and not alone[2].any()
    np.testing.assert_allclose(alone[0], together[0], atol=1e-6)


def test_a_word_model_has_nothing_to_infer():
    config = make_config("cbow", "mean", "hs")
    arguments = infer_arguments(np.random.default_rng(0), *fixed(config), config)
    for infer in (Core().infer, reference.infer):
        with pytest.raises(ValueError, match="'cbow' has no entity row"):
            infer(**arguments)


@pytest.mark.parametrize(("queries", "items", "k"), [(3, 5, 5), (515, 2100, 70)])
def test_nearest(queries, items, k):
    rng = np.random.default_rng(0)
    asked, known = rng.normal(size=(queries, 6)), rng.normal(size=(items, 6))
    asked[0], known[1], known[2] = 0, 0, known[3]
    cosines, ids = jax.device_get(nearest(asked, known, k))
    np.testing.assert_allclose(cosines, reference.nearest(asked, known, k)[0], atol=1e-6)
    exact = reference.normalise(asked) @ reference.normalise(known).T
    np.testing.assert_allclose(cosines, np.take_along_axis(exact, ids, 1), atol=1e-6)
    assert all(len(set(row)) == k for row in ids.tolist())


@pytest.mark.parametrize("output", ["neg", "hs"])
def test_empty_windows_are_drawn_and_inferred_as_in_the_reference(output):
    config = make_config("cv-dm", "mean", output)._replace(empty_windows=True)
    arguments = infer_arguments(np.random.default_rng(0), *fixed(config), config)
    expected = reference.infer(**arguments)
    np.testing.assert_allclose(Core().infer(**arguments), expected, atol=1e-4)
    full = reference.infer(**arguments | {"config": config._replace(empty_windows=False)})
    assert np.abs(full - expected).max() > 0.01

    words = np.zeros((50, 8), np.int32)
    chunk = words, words + 1.0, words[:, 0], words[:, :1], words[:, 0] + 1.0
    ours = jax.jit(core.sample, static_argnums=3)(
        jax.random.key(0), core.Chunk(*chunk), core.make_noise(np.ones(3)), to_core(config)
    )
    theirs = reference.sample(
        np.random.default_rng(0), reference.Chunk(*chunk), reference.make_noise(np.ones(3)), config
    )
    for batch in (ours, theirs):
        assert np.unique(batch.reach).tolist() == list(range(config.window + 1))
