"""The optimised step at the sizes that training uses.

XLA has miscompiled some products that are followed by sums on a CPU, and only in large arrays
(jax-ml/jax#39103). The kit's small cases would not show that.
"""

import re
from functools import partial

import jax
import numpy as np
import pytest
from core.speed import unchecked

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import to_core
from catvec_jax.training.devices import compiler_options

WORDS, DIM = 1200, 128
OPTIMISED = {
    "xla_backend_optimization_level": 3,
    "xla_llvm_disable_expensive_passes": False,
}
"""XLA's defaults, which conftest.py turns off for the other tests."""


@pytest.mark.parametrize(
    ("model", "output", "strips", "width"),
    [("cv-dbow", "neg", 100, 16), ("cv-dm", "hs", 32, 16), ("classifier", "softmax", 40, 8)],
)
@unchecked()
def test_the_step_is_the_references_and_copies_no_table(model, output, strips, width):
    rng, counts = np.random.default_rng(0), 10**5 // np.arange(1, WORDS + 1)
    twin = reference.Config(model, output, DIM, "mean", shared=(1, 32))
    shapes = reference.table_shapes(twin, reference.Sizes(WORDS, WORDS, 1000))
    params = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    words = rng.choice(WORDS, (strips, width), p=counts / counts.sum())
    chunk = reference.make_chunk(words.tolist(), rng.integers(1000, size=(strips, 1)).tolist())
    counts = counts[: len(params["output"])]
    tree = reference.Tree(*core.huffman(counts))
    batch = reference.sample(rng, chunk, reference.make_noise(counts, tree=tree), twin)
    grads = reference.gradients(params, batch, twin)

    config = core.Config(**twin._asdict(), dense_nodes=16)
    rule, start = (
        reference.row_adagrad(0.5),
        partial(core.init_state, optimizer=core.row_adagrad(0.5)),
    )
    step = core.make_step(config, core.row_adagrad(0.5))
    state = jax.tree.map(
        lambda leaf: np.ones(leaf.shape, leaf.dtype), jax.eval_shape(start, params)
    )
    state = state._replace(params=params)
    with jax.default_matmul_precision("highest"):
        lowered = jax.jit(step, donate_argnums=0).lower(state, to_core(batch))
    for options in ({}, compiler_options()):
        compiled = lowered.compile(OPTIMISED | options)
        after = compiled(jax.tree.map(np.copy, state), to_core(batch))[0].params
        for name, table in params.items():
            slots = rule.init(*table.shape)
            expected, _ = reference.optimizers.update_rows(rule, table, slots, grads[name], 1)
            np.testing.assert_allclose(after[name], expected, rtol=0, atol=5e-6)
        assert not re.search(rf"f32\[{WORDS},{DIM}\]\S* copy\(", compiled.as_text())
