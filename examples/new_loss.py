"""Write a new loss against the core, and train with it."""

from pathlib import Path

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

import catvec_jax
from catvec_jax import core

HERE = Path(__file__).parent


def squared_hinge(
    take: core.Take, task: core.Task, batch: core.Batch, config: core.Config
) -> Float[Array, ""]:
    """Push each target's score above 1, and each shared negative's below -1.

    Rows that are read through `take` get their gradients and sparse updates from the step.
    """
    scores = jnp.einsum("gvd,gtd->gvt", task.hidden, take("output", task.targets))
    groups, draws = batch.negatives.shape
    hidden = task.hidden.reshape(groups, -1, task.hidden.shape[-1])
    noise = jnp.einsum("gvd,gnd->gvn", hidden, take("output", batch.negatives))
    noise_weights = task.weights.sum(-1).reshape(groups, -1, 1) * config.negatives / draws
    targets = (task.weights * jax.nn.relu(1 - scores) ** 2).sum()
    return targets + (noise_weights * jax.nn.relu(1 + noise) ** 2).sum()


member = catvec_jax.Custom("cv-dbow-hinge", model="cv-dbow", output=squared_hinge)
model = catvec_jax.train(HERE / "catalogue.csv", model=member, rate=0.3, epochs=30, validation=0)

(losses,) = model.history
print(f"Loss: {losses[0]:.2f} in the first epoch, {losses[-1]:.2f} in the last")
print(f"Accuracy on new items: {model.evaluate(HERE / 'new-items.csv').accuracy:.2f}")
