"""What a step leaves alone, a user's own parts, and many steps in a row."""

from dataclasses import replace
from functools import partial

import chex
import jax
import numpy as np
import optax
import pytest
from core.examples import agreed, fixed

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import Core, to_core
from catvec_reference import PAD
from catvec_reference.conform.cases import make_config
from catvec_reference.conform.inputs import random_state
from catvec_reference.conform.nested import cast

CONFIG = make_config("ev-dbow", "sum", "neg-shared", dim=3)


def stepped(config, optimizer, params, batch, steps=1, frozen=(), frozen_rows=None):
    step = jax.jit(core.make_step(config, optimizer, frozen_rows))
    state = jax.jit(lambda tables: core.init_state(tables, optimizer, frozen))(params)
    for _ in range(steps):
        state, info = step(state, to_core(batch), 0.5)
    return jax.device_get((state, info))


def test_untouched_rows_and_their_momentum_do_not_move():
    params, batch = fixed(CONFIG, "repeats")
    batch.words[:, -1], batch.entity[-1] = PAD, PAD
    before = cast(random_state(np.random.default_rng(0), params, "adam", "plain"), "float32")
    after = Core().update(before, batch, CONFIG, "adam", 0.25, 1.0)
    for name, table in params.items():
        slots = [(before.optimizer[name][slot], after["optimizer"][name][slot]) for slot in "mv"]
        for old, new in [(table, after["params"][name]), *slots]:
            assert np.array_equal(old[2:], new[2:])
            assert (old[:2] != new[:2]).any()


@pytest.mark.parametrize("masked", [False, True])
def test_frozen_tables_and_rows(masked):
    config = make_config("cv-dbow", "sum", "neg-shared", dim=3)
    params, batch = fixed(config)
    still = {"output": np.arange(len(params["output"])) < 6 if masked else 6}
    rule = reference.OPTIMIZERS["adam"](0.1)
    state, _ = stepped(
        to_core(config), core.OPTIMIZERS["adam"](0.1), params, batch, 3, ("category",), still
    )
    expected = reference.init_state(params, rule, ("category",))
    for _ in range(3):
        expected, _ = reference.make_step(config, rule, still)(expected, batch, 0.5)
    chex.assert_trees_all_close(state.params, expected.params, atol=1e-4)
    assert np.array_equal(state.params["category"], params["category"])
    assert np.array_equal(state.params["output"][:6], params["output"][:6])
    assert not np.array_equal(state.params["output"][6:], params["output"][6:])


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.chain(optax.clip(0.5), optax.sgd(optax.linear_schedule(0.2, 0.1, 2), momentum=0.9)),
        optax.adafactor(0.1, min_dim_size_to_factor=2),
    ],
    ids=["by-row", "dense"],
)
def test_own_optax_transformation_is_optax_on_the_touched_rows(optimizer):
    params, batch = fixed(CONFIG)
    state, _ = stepped(to_core(CONFIG), optimizer, params, batch, steps=2)
    inner, update = jax.jit(optimizer.init)(params), jax.jit(optimizer.update)
    for _ in range(2):
        grads = cast(reference.gradients(params, batch, CONFIG), "float32")
        changes, inner = jax.device_get(update(grads, inner, params))
        params = {
            name: table + 0.5 * changes[name] * grads[name].any(1, keepdims=True)
            for name, table in params.items()
        }
    chex.assert_trees_all_close(state.params, params, atol=1e-5)


def test_own_model_and_loss():
    def doubled_entity(take, batch, config):
        hidden = 2 * take("entity", batch.entity)
        return core.Task(hidden[:, None], batch.words, batch.weights[:, None])

    def squared_error(take, task, batch, config):
        logits = task.hidden @ take("output", task.targets).mT
        return (task.weights * (logits - 1) ** 2).sum()

    config = core.Config(doubled_entity, squared_error, dim=3)
    assert core.table_shapes(config, core.Sizes(12, 6)) == {"entity": (6, 3), "output": (12, 3)}
    params, batch = fixed(CONFIG)
    params["unread"] = np.ones((2, 3), np.float32)
    state, info = stepped(config, optax.sgd(0.2), params, batch)
    expected, loss = cast(params, "float64"), 0
    for (strip, place), word in np.ndenumerate(batch.words):
        h, u = 2 * params["entity"][batch.entity[strip]], params["output"][word]
        weight, error = batch.weights[strip, place], u @ h - 1
        loss += weight * error**2
        expected["output"][word] -= 0.1 * weight * 2 * error * h
        expected["entity"][batch.entity[strip]] -= 0.1 * weight * 2 * error * 2 * u
    assert info.loss == pytest.approx(loss, rel=1e-5)
    chex.assert_trees_all_close(state.params, expected, atol=1e-5)


def test_run_is_the_reference_on_its_own_draws_and_can_stop_and_go_on():
    config = make_config("cv-dm", "mean", "neg-shared", dim=3)
    ours, params, key = to_core(config), fixed(config)[0], jax.random.key(7)
    chunks = [core.Chunk(*fixed(config, seed=seed)[1][:5]) for seed in range(3)]
    noise, optimizer = core.make_noise(np.arange(1, 13), 0.02), core.row_adagrad(0.5)
    run = jax.jit(partial(core.run, core.make_step(ours, optimizer), noise=noise, config=ours))

    def go(state, order, scales):
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *(chunks[i] for i in order))
        return run(state, key, stacked, np.array(scales, np.float32))

    start = jax.jit(lambda tables: core.init_state(tables, optimizer))(params)
    whole, info = go(start, [0, 1, 2], [1, 0.5, 0.25])
    stopped, _ = go(start, [0, 1, 2], [1, 0, 0.25])
    resumed, _ = go(stopped, [1, 2, 0], [0.5, 0.25, 0])
    assert (stopped.step, resumed.step, whole.step) == (1, 3, 3)
    chex.assert_trees_all_close(resumed.params, whole.params, atol=1e-6)

    rule, totals = reference.row_adagrad(0.5), np.zeros(2)
    state = reference.init_state(params, rule)
    draw = jax.jit(
        lambda step, chunk: core.sample(jax.random.fold_in(key, step), chunk, noise, ours)
    )
    for step, scale in enumerate([1.0, 0.5, 0.25]):
        batch = reference.Batch(*jax.device_get(draw(step, chunks[step])))
        state, part = reference.make_step(config, rule)(state, batch, scale)
        totals += part
    chex.assert_trees_all_close(whole.params, state.params, atol=1e-5)
    assert tuple(map(float, info)) == pytest.approx(totals, rel=1e-5)


@pytest.mark.parametrize("dense_nodes", [0, 1, 64])
def test_dense_nodes_change_neither_the_loss_nor_the_update(dense_nodes):
    config = make_config("ev-dbow", "sum", "hs", dim=3)
    params, batch = fixed(config)
    ours, rule = (
        replace(to_core(config), dense_nodes=dense_nodes),
        reference.OPTIMIZERS["adam"](0.1),
    )
    after, info = stepped(ours, core.OPTIMIZERS["adam"](0.1), params, batch)
    expected = reference.make_step(config, rule)(reference.init_state(params, rule), batch, 0.5)
    chex.assert_trees_all_close(after.params, expected[0].params, atol=1e-5)
    loss = jax.jit(core.loss, static_argnums=2)(to_core(params), to_core(batch), ours)
    assert [float(loss), float(info.loss)] == pytest.approx([expected[1].loss] * 2, rel=1e-5)
    assert after.step == 1


@pytest.mark.parametrize("model", ["ev-dbow", "cbow"])
def test_groups_of_negatives_need_not_divide_the_texts(model):
    config = make_config(model, "sum", "neg-shared", dim=3)._replace(shared=(5, 3))
    params, batch = fixed(config)
    agreed(Core(), "gradients", params=params, batch=batch, config=config)
