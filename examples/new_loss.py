"""Write a new loss against the core, and train with it."""

from pathlib import Path

import jax
from jaxtyping import Array, Float

import catvec_jax
from catvec_jax import core

HERE = Path(__file__).parent


def squared_hinge(
    take: core.Take, task: core.Task, batch: core.Batch, config: core.Config
) -> Float[Array, ""]:
    """Push each target's score above 1, and each negative's below -1.

    Rows that are read through `take` get their gradients and sparse updates from the step.
    """
    scores = task.hidden @ take("output", task.targets).mT
    noise, shares = core.negative_scores(take, task, batch)  # shared or not
    from_noise = config.negatives * (shares * jax.nn.relu(1 + noise) ** 2).sum(-1)
    return (task.weights * (jax.nn.relu(1 - scores) ** 2 + from_noise)).sum()


member = catvec_jax.Custom("cv-dbow-hinge", model="cv-dbow", output=squared_hinge)
model = catvec_jax.train(HERE / "catalogue.csv", model=member, rate=0.3, epochs=30, validation=0)

(losses,) = model.history
print(f"Loss: {losses[0]:.2f} in the first epoch, {losses[-1]:.2f} in the last")
print(f"Accuracy on new items: {model.evaluate(HERE / 'new-items.csv').accuracy:.2f}")
