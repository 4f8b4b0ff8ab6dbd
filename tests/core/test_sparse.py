"""The sparse products and the update, as loops and as array operations."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from core.examples import SEEDS, fixed
from hypothesis import given, settings

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import to_core
from catvec_jax.core import PAD, kernels
from catvec_jax.core.dealing import Deal
from catvec_jax.core.optimizers import treats_rows_alike
from catvec_jax.core.reader import Reader, read
from catvec_reference.conform.cases import make_config


@jax.jit
def products(table, ids, weights, texts, hidden):
    return [
        (
            core.pool(take, "word", ids, weights),
            core.pool(take, "word", ids, weights, (texts, 2)),
            core.score(take, "word", ids, hidden) * (ids != PAD)[:, None],
        )
        for take in (partial(read, {"word": table}), Reader({"word": table}, Deal()))
    ]


@pytest.mark.parametrize("shape", [(7, 3, 4, 5), (1, 1, 1, 1)], ids=["usual", "least"])
@settings(max_examples=10)
@given(seed=SEEDS)
def test_pool_and_score(shape, seed):
    (rows, strips, width, dim), rng = shape, np.random.default_rng(seed)
    table, hidden = (rng.normal(size=s).astype("f4") for s in ((rows, dim), (strips, 1, dim)))
    ids = rng.choice([*range(rows), PAD], (strips, width)).astype(np.int32)
    weights = rng.choice(np.float32([0, 1, -0.5, 3]), ids.shape)
    texts = rng.choice([0, 1, PAD], strips).astype(np.int32)
    expected = (
        reference.pool(table, ids, weights),
        reference.pool(table, ids, weights, (texts, 2)),
        reference.score(table, ids, hidden),
    )
    for found in products(table, ids, weights, texts, hidden):
        chex.assert_trees_all_close(found, expected, atol=1e-5)


def stepped(config, optimizer, params, batch):
    step = core.make_step(config, optimizer)

    def twice(params, batch):
        return step(step(core.init_state(params, optimizer), batch)[0], batch, 0.5)[0].params

    return jax.jit(twice)(params, to_core(batch))


@pytest.mark.parametrize("cell", ["cv-dm mean hs", "classifier sum softmax"])
def test_an_accelerators_array_operations_take_the_same_step_as_the_loops(cell, monkeypatch):
    config = make_config(*cell.split(), dim=3)
    arguments = to_core(config), optax.adamw(0.1), *fixed(config, "repeats")
    loops = stepped(*arguments)
    monkeypatch.setattr(kernels, "on_cpu", lambda: False)
    chex.assert_trees_all_close(stepped(*arguments), loops, atol=1e-5)


def test_the_weights_of_a_pool_can_be_learnt():
    def attending(pool, take, batch, config):
        weights = jnp.tanh(take("category", batch.categories[:, 0]).sum(1, keepdims=True))
        hidden = pool(take, batch.words, weights * (batch.words != PAD))
        return core.Task(hidden[:, None], batch.words, batch.weights[:, None])

    def sparse(take, ids, weights):
        return core.pool(take, "word", ids, weights)

    def gathered(take, ids, weights):
        return (take("word", ids) * weights[..., None]).sum(1)

    params, batch = fixed(make_config("cv-dm", "sum", "neg-shared", dim=3))
    results = [
        stepped(core.Config(partial(attending, way), dim=3), optax.sgd(0.1), params, batch)
        for way in (sparse, gathered)
    ]
    chex.assert_trees_all_close(*results, atol=1e-5)
    assert not np.allclose(results[0]["category"], params["category"])


def test_only_optimisers_that_keep_rows_apart_get_them_one_at_a_time():
    apart = [make(0.1) for make in (*core.OPTIMIZERS.values(), optax.adamw, optax.rmsprop)]
    apart.append(optax.chain(optax.clip(1.0), optax.sgd(optax.linear_schedule(1, 0, 9), 0.9)))
    together = [optax.clip_by_global_norm(1.0), optax.lamb(0.1), optax.adafactor(0.1)]
    together += [optax.add_noise(1.0, 0.5, 0), optax.stateless(lambda grads, _: grads[::-1])]
    assert all(map(treats_rows_alike, apart))
    assert not any(map(treats_rows_alike, together))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the loops are a CPU's")
@pytest.mark.parametrize(
    ("model", "output", "optimizer"),
    [("cv-dbow", "neg", "row-adagrad"), ("cv-dm", "hs", "adam"), ("classifier", "softmax", "sgd")],
)
def test_the_loops_are_compiled_whole_and_copy_no_table(model, output, optimizer):
    config, rule = core.Config(model, output, dim=8), core.OPTIMIZERS[optimizer](0.1)
    key, rows = jax.random.key(0), 777
    state = jax.eval_shape(
        lambda: core.init_state(core.init(key, config, core.Sizes(rows, rows, rows)), rule)
    )
    ids, ones = np.zeros((3, 4, 6), np.int32), np.ones((3, 4, 6), np.float32)
    chunks = core.Chunk(ids, ones, ids[..., 0], ids[..., :1], ones[..., 0])
    noise = core.make_noise(np.ones(rows), tree=core.huffman(np.ones(rows)))
    run = jax.jit(partial(core.run, core.make_step(config, rule), config=config), donate_argnums=0)
    program = run.lower(state, key, chunks, ones[:, 0, 0], noise).compile().as_text()
    assert re.search(r' call\(.*xla_cpu_small_call="true"', program)
    assert not re.findall(rf"[fs]32\[{rows}(?:,8)?\]\S* copy\(.*", program)


def test_xla_keeps_the_loops_whole_on_large_tables():
    """It may decline a marked loop, and says so only in its log. It should decline the control."""
    cases = "cv-dbow neg adam", "cv-dm hs row-adagrad", "classifier softmax row-adagrad"
    logging = {
        "TF_CPP_MIN_LOG_LEVEL": "0",
        "TF_CPP_VMODULE": "thunk_emitter=1",
        "JAX_PLATFORMS": "cpu",
    }
    command = sys.executable, Path(__file__).with_name("whole_loops.py"), *cases, "control"
    done = subprocess.run(
        command, env=os.environ | logging, capture_output=True, text=True, check=True
    )
    ours, _, control = done.stderr.partition("case control")
    assert re.findall("Emitting small call.*", ours) == []
    assert "Emitting small call" in control or os.process_cpu_count() == 1


def test_a_step_on_four_devices_is_one_devices_step_on_their_batches_together():
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run(
        [sys.executable, Path(__file__).with_name("on_devices.py")], env=settings, check=True
    )
