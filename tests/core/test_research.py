"""New models, sweeps and derivatives of training, on the core's public names."""

from dataclasses import replace

import chex
import jax
import numpy as np
import optax
import pytest
from core.examples import fixed
from core.own import ANCESTORS, ATTENTION, wrapped

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import to_core
from catvec_jax.core import PAD
from catvec_reference.conform.cases import make_config
from catvec_reference.conform.nested import cast
from catvec_reference.optimizers import update_whole

KEY, LABELS = jax.random.key(0), np.arange(16) % 4
WORDS = 3 * LABELS[:, None] + np.random.default_rng(0).integers(3, size=(16, 5))
CHUNK = core.Chunk(WORDS[:12], np.ones((12, 5)), np.arange(12), LABELS[:12, None], np.ones(12))
NEW = core.Chunk(WORDS[12:], np.ones((4, 5)), np.arange(4), np.full((4, 1), PAD), np.ones(4))
TREE = np.array([[4, 0], [4, 1], [4, 2], [3, PAD]])
COUNTS, SIZES = np.bincount(WORDS.ravel()), core.Sizes(12, 12, 4, 5)
NOISE = core.make_noise(COUNTS, tree=core.huffman(COUNTS), ancestors=TREE)


def train(config, optimizer, scales, key=KEY, params=None, noise=NOISE):
    state = core.init_state(params or core.init(key, config, SIZES), optimizer)
    chunks = jax.tree.map(lambda part: np.stack([part] * len(scales)), CHUNK)
    return core.run(core.make_step(config, optimizer), state, key, chunks, scales, noise, config)


def test_a_category_as_the_sum_of_its_ancestors():
    config = core.Config(ANCESTORS, dim=8, shared=(1, 8))
    rules = {"entity": optax.sgd(0.0), "node": core.row_adagrad(0.5), "output": optax.adam(0.1)}

    @jax.jit
    def learn():
        params = train(config, rules, np.ones(40))[0].params
        new = core.infer(params, NEW, core.draw_negatives(KEY, NOISE, (20, 8)), None, config, 4)
        items = core.item_vectors(params, CHUNK.entity, CHUNK.categories, TREE, config)
        return core.init(KEY, config, SIZES), params, new, items

    start, params, new, items = jax.device_get(learn())
    np.testing.assert_allclose(params["entity"], start["entity"], atol=1e-7)
    categories = params["node"][:4] + np.array([[1], [1], [1], [0]]) * params["node"][4:]
    np.testing.assert_allclose(items, params["entity"] + categories[LABELS[:12]], atol=1e-6)
    assert LABELS[reference.nearest(new, items, 1)[1][:, 0]].tolist() == LABELS[12:].tolist()


def test_attention_pooling_with_a_dense_layer():
    config, noise = core.Config(ATTENTION, "softmax", dim=4), core.make_noise(np.ones(4))

    @jax.jit
    def learn():
        params = train(config, core.row_adagrad(0.5), np.ones(30), noise=noise)[0].params
        batch = core.sample(KEY, NEW, noise, config)

        def take(name, ids=None):
            return params[name] if ids is None else params[name][ids]

        scores = core.forward(take, batch, config).hidden[:, 0] @ params["output"].T
        return core.init(KEY, config, SIZES), params, scores

    start, params, scores = jax.device_get(learn())
    assert scores.argmax(1).tolist() == LABELS[12:].tolist()
    assert all(np.abs(params[name] - start[name]).max() > 1e-3 for name in start)


def test_dense_parameters_are_updated_whole_by_their_own_optimisers():
    config = core.Config(ATTENTION, "softmax", dim=3)
    names = {"gain": "row-adagrad", "query": "adagrad", "layer": "adam"}
    rules = {name: core.OPTIMIZERS[rule](0.25) for name, rule in names.items()}
    rng, shapes = np.random.default_rng(0), core.table_shapes(config, core.Sizes(12, 1, 7))
    params = {name: np.array(rng.normal(size=shape), np.float32) for name, shape in shapes.items()}
    batch = to_core(fixed(make_config("classifier", "sum", "softmax"))[1])

    @jax.jit
    def step(params):
        state = core.init_state(params, rules, frozen=("word", "output"))
        after = core.make_step(config, rules, {"layer": 1})(state, batch, 0.5)[0]
        return after.params, jax.grad(core.loss)(params, batch, config)

    after, grads = jax.device_get(step(params))
    for name, rule in names.items():
        rule = reference.OPTIMIZERS[rule](0.25)
        slots = rule.init(*np.atleast_2d(params[name]).shape)
        expected, _ = update_whole(rule, params[name], slots, grads[name], 1, 0.5)
        if name == "layer":
            expected[0] = params[name][0]
        np.testing.assert_allclose(after[name], expected, atol=1e-5)


def test_inference_freezes_dense_parameters_and_gives_the_hidden_vector():
    def turned(take, batch, config):
        task = core.MODELS["cv-dm"](take, batch, config)
        return task._replace(hidden=task.hidden @ take("layer"))

    twin = make_config("cv-dm", "sum", "neg-shared", dim=3)
    model = core.Architecture(turned, dense=[core.Dense("layer", ["dim", "dim"])])
    config, params = replace(to_core(twin), model=model), fixed(twin)[0]
    layer, draws = np.random.default_rng(0).normal(size=(3, 3)), np.arange(12).reshape(4, 3)
    infer = jax.jit(core.infer, static_argnums=(4, 5))
    found = infer(params | {"layer": layer}, NEW, draws, None, config, 4)
    folded = params | {"output": params["output"] @ layer.T}
    expected = reference.infer(folded, reference.Chunk(*NEW[:5]), draws, None, twin, 4) @ layer
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("cell", ["ev-dbow sum", "cv-dbow mean", "cv-dm mean", "cv-dm concat"])
def test_item_vectors_of_a_built_in_model_or_its_wrapper(cell):
    twin = make_config(*cell.split(), "hs", dim=3)
    params, batch = fixed(twin, "padding")
    config = replace(to_core(twin), model=wrapped(core.MODELS[twin.model]))
    arguments = params, batch.entity, batch.categories, None
    found = jax.jit(core.item_vectors, static_argnums=4)(*arguments, config)
    np.testing.assert_allclose(found, reference.item_vectors(*arguments, twin), atol=1e-6)


@pytest.mark.parametrize(
    ("names", "message"), [(["entity"], "'output' has no optimiser"), (["nod"], "for 'nod', but")]
)
def test_a_wrong_name_among_the_optimisers(names, message):
    params = to_core(fixed(make_config("ev-dbow", "sum", "hs"))[0])
    with pytest.raises(ValueError, match=message):
        core.init_state(params, dict.fromkeys(names, optax.sgd(0.1)))


def test_a_sweep_of_rates_and_seeds_in_one_vmap():
    config = core.Config("cv-dbow", dim=4, shared=(1, 8))

    def final(rate, seed):
        state, info = train(config, core.row_adagrad(rate), np.ones(5), jax.random.key(seed))
        return state.params, info.loss

    rates, seeds = np.array([0.01, 0.3, 0.3], np.float32), np.array([0, 0, 1])
    swept, one = jax.device_get(jax.jit(jax.vmap(final))(rates, seeds)), jax.jit(final)
    for index in range(3):
        own = jax.tree.map(lambda part, index=index: part[index], swept)
        chex.assert_trees_all_close(own, one(rates[index], seeds[index]), rtol=1e-4, atol=1e-5)
    assert swept[1][0] > swept[1][1] != swept[1][2]


@pytest.mark.parametrize("output", ["neg", "hs"])
def test_grad_through_run_is_the_finite_difference(output):
    """From output rows of zero, and past a scale of 0."""
    config = core.Config("ev-dbow", output, dim=3, shared=(1, 4), dense_nodes=2)

    @jax.jit
    def total(inputs):
        rule = core.row_adagrad(inputs["rate"])
        scales = inputs["scales"] * np.array([1, 1, 1, 0])
        return train(config, rule, scales, params=inputs["params"])[1].loss

    rng = np.random.default_rng(0)
    params = {"entity": rng.normal(size=(12, 3)), "output": np.zeros((12, 3))}
    inputs = {"rate": np.array(0.5), "scales": np.array([1, 0.7, 0.4, 0.2]), "params": params}
    with jax.enable_x64():
        grads = jax.tree.leaves(jax.device_get(jax.jit(jax.grad(total))(inputs)))
        leaves, structure = jax.tree.flatten(cast(inputs, "float64"))
        for index, grad in enumerate(grads):
            way = rng.normal(size=grad.shape)
            moved = (
                [*leaves[:index], leaves[index] + h * way, *leaves[index + 1 :]]
                for h in (1e-6, -1e-6)
            )
            up, down = (float(total(structure.unflatten(values))) for values in moved)
            assert (grad * way).sum() == pytest.approx((up - down) / 2e-6, rel=1e-4)
            assert grad.any()
