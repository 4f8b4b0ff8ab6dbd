"""Compiles steps on large tables. test_sparse.py reads what XLA logs meanwhile."""

import sys
from functools import partial

import jax
import numpy as np

from catvec_jax import core
from catvec_jax.core.kernels import with_loop
from catvec_jax.training.devices import compiler_options

ROWS = 100_000


def compile_step(model, output, optimizer):
    config, rule = core.Config(model, output), core.OPTIMIZERS[optimizer](0.1)
    key, sizes = jax.random.key(0), core.Sizes(ROWS, ROWS, 1000)
    state = jax.eval_shape(lambda: core.init_state(core.init(key, config, sizes), rule))
    ids, ones = np.zeros((2, 512, 16), np.int32), np.ones((2, 512, 16), np.float32)
    chunks = core.Chunk(ids, ones, ids[..., 0], ids[..., :1], ones[..., 0])
    noise = core.make_noise(np.ones(ROWS), tree=core.huffman(np.ones(ROWS)))
    run = partial(core.run, core.make_step(config, rule), config=config)
    jitted = jax.jit(run, donate_argnums=0, compiler_options=compiler_options())
    jitted.lower(state, key, chunks, ones[:, 0, 0], noise).compile()


def side_by_side(arrays):
    return jax.lax.fori_loop(0, 3, lambda _, own: [one + 1 for one in own], arrays)


for case in sys.argv[1:]:
    print(f"case {case}", file=sys.stderr, flush=True)
    if case == "control":
        arrays = [np.ones(ROWS + n, np.float32) for n in range(10)]
        with_loop(side_by_side, written=1)(side_by_side)(arrays)
    else:
        compile_step(*case.split())
