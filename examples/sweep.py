"""Train with three rates and two seeds at once, under one `vmap`."""

from itertools import product
from pathlib import Path

import jax
import jax.numpy as jnp

import catvec_jax
from catvec_jax import core

HERE = Path(__file__).parent

data = catvec_jax.encode(HERE / "catalogue.csv")
config = core.Config("cv-dbow", "neg", dim=32, shared=(1, 32))
trials = list(product([0.002, 0.2, 2.0], [0, 1]))
rates, seeds = map(jnp.array, zip(*trials, strict=True))


def start(rate: jax.Array, seed: jax.Array) -> core.State:
    params = core.init(jax.random.key(seed), config, data.sizes)
    return core.init_state(params, core.row_adagrad(rate))


def advance(
    state: core.State, rate: jax.Array, seed: jax.Array, chunks: core.Chunk, scales: jax.Array
) -> tuple[core.State, core.Info]:
    step = core.make_step(config, core.row_adagrad(rate))
    return core.run(step, state, jax.random.key(seed), chunks, scales, data.noise, config)


states = jax.jit(jax.vmap(start))(rates, seeds)
advance_all = jax.jit(jax.vmap(advance, in_axes=(0, 0, 0, None, None)))
for chunks, scales in core.batches(data, config, epochs=20):
    states, info = advance_all(states, rates, seeds, chunks, scales)

for number, (rate, seed) in enumerate(trials):
    tables = {name: table[number] for name, table in states.params.items()}
    scores = catvec_jax.Model.from_tables(tables, data, config).evaluate(HERE / "new-items.csv")
    loss = info.loss[number] / info.weight[number]
    print(f"rate {rate}, seed {seed}: loss {loss:.3f}, accuracy {scores.accuracy:.2f}")
