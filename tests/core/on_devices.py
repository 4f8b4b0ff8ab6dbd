"""Run with four devices: a dealt step is one device's step on all four batches together."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from catvec_jax import core
from catvec_jax.core import PAD
from catvec_jax.core.dealing import Deal

DEVICES, ROWS, STRIPS = 4, 24, 3
MESH = jax.sharding.Mesh(np.array(jax.devices()[:DEVICES]), ("rows",))
ORDER = np.arange(ROWS).reshape(-1, DEVICES).T.ravel()


def layered(take, batch, config):
    task = core.MODELS["cv-dbow"](take, batch, config)
    return task._replace(hidden=jnp.tanh(task.hidden @ take("layer")))


def check(config, optimizer):
    rng, shape = np.random.default_rng(0), (DEVICES * STRIPS, 5)
    shapes = core.table_shapes(config, core.Sizes(ROWS, ROWS, ROWS))
    params = {name: rng.normal(size=size).astype(np.float32) / 2 for name, size in shapes.items()}
    classifies = config.architecture.predicts == "categories"
    own = rng.integers(STRIPS if classifies else ROWS, size=shape[0])
    batch = core.Batch(
        rng.choice([*range(ROWS), PAD], shape),
        rng.random(shape),
        np.where(np.arange(shape[0]) == 4, PAD, own),
        rng.choice([*range(ROWS), PAD], (shape[0], 2)),
        rng.random(shape[0]),
        rng.integers(3, size=shape),
        np.arange(ROWS) if classifies else rng.integers(ROWS, size=(DEVICES, 6)),
        core.huffman(np.arange(1, ROWS + 1)),
    )
    batch = jax.tree.map(jnp.asarray, batch)
    frozen = {"output": np.arange(ROWS) % 5 == 0, "word": 3}
    first_text = np.arange(shape[0]) // STRIPS * STRIPS * classifies * (batch.entity != PAD)
    together = batch._replace(entity=batch.entity + first_text)

    def two_steps(deal, params, batch):
        step = core.make_step(config, optimizer, frozen, deal)
        state, _ = step(core.init_state(params, optimizer), batch)
        state, info = step(state, batch, 0.5)
        return state.params, deal.total(info)

    expected = jax.jit(two_steps, static_argnums=0)(Deal(), params, together)
    deal = Deal("rows", frozenset(params) - {"category", "layer"})
    split, whole = PartitionSpec("rows"), PartitionSpec()
    tables = {name: split if name in deal.tables else whole for name in params}
    parts = core.Batch(*[split] * 6, whole if classifies else split, whole)
    mapped = jax.shard_map(
        lambda *arguments: two_steps(deal, *arguments),
        mesh=MESH,
        in_specs=(tables, parts),
        out_specs=(tables, whole),
        check_vma=False,
    )

    def dealt(params):
        return {name: t[ORDER] if name in deal.tables else t for name, t in params.items()}

    found, info = jax.device_get(jax.jit(mapped)(dealt(params), batch))
    chex.assert_trees_all_close(
        (found, info), (dealt(expected[0]), expected[1]), rtol=1e-4, atol=1e-5
    )
    assert not any(np.allclose(expected[0][name], params[name]) for name in params)


own_model = core.Architecture(layered, dense=[core.Dense("layer", ("dim", "dim"))])
check(core.Config(own_model, "neg", dim=3), core.row_adagrad(0.5))
check(core.Config("cv-dm", "hs", dim=3, dense_nodes=2), core.OPTIMIZERS["adagrad"](0.1))
check(core.Config("classifier", "softmax", dim=3), core.row_adagrad(0.5))
