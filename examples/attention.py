"""A classifier that pools a text's features by attention, and then applies a dense layer."""

from pathlib import Path

import jax
import jax.numpy as jnp
import optax

import catvec_jax
from catvec_jax import core

HERE = Path(__file__).parent


def attention(take: core.Take, batch: core.Batch, config: core.Config) -> core.Task:
    """A text fills several strips, and `batch.entity` gives each strip's text."""
    rows, texts = take("word", batch.words), len(batch.categories)
    scores = jnp.exp(jnp.tanh(rows @ take("query"))) * batch.weights * (batch.words != core.PAD)
    total = jax.ops.segment_sum(jnp.einsum("sw,swd->sd", scores, rows), batch.entity, texts)
    mass = jax.ops.segment_sum(scores.sum(1), batch.entity, texts)
    hidden = (total / (mass[:, None] + 1e-3)) @ take("layer")  # a spare text has no mass
    weights = (batch.categories != core.PAD) * batch.importance[:, None]
    return core.Task(hidden[:, None], batch.categories, weights[:, None])


DENSE = [
    core.Dense("query", ["dim"]),
    core.Dense("layer", ["dim", "dim"], jax.nn.initializers.orthogonal(8.0)),
]
ATTENTION = catvec_jax.Custom("attention", core.Architecture(attention, dense=DENSE))

if __name__ == "__main__":
    optimizers = {"query": optax.adam(1e-3), "layer": optax.adam(1e-3)}  # `word` keeps the default
    model = catvec_jax.train(
        HERE / "catalogue.csv", model=ATTENTION, optimizer=optimizers, dim=32, validation=0
    )
    model.save("attention-model")
    loaded = catvec_jax.load("attention-model", members=[ATTENTION])
    print(f"Accuracy on new items: {loaded.evaluate(HERE / 'new-items.csv').accuracy:.2f}")
