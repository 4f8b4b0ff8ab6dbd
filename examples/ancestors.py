"""A category as the sum of its ancestors' rows and its own, beside `cv-dbow-neg`."""

from pathlib import Path

import catvec_jax
from catvec_jax import core

HERE = Path(__file__).parent


def ancestors_sum(take: core.Take, batch: core.Batch, config: core.Config) -> core.Task:
    """The text's entity and every node above its category predict its words."""
    nodes = core.category_nodes(batch)  # texts, categories of each, levels
    total = (take("node", nodes) * (nodes != core.PAD)[..., None]).sum((1, 2))
    count = (batch.categories != core.PAD).sum(1, keepdims=True)
    hidden = take("entity", batch.entity) + total / count.clip(1)
    weights = batch.weights * batch.importance[:, None] * (batch.words != core.PAD)
    return core.Task(hidden[:, None], batch.words, weights[:, None])


ANCESTORS = catvec_jax.Custom(
    "ancestors", core.Architecture(ancestors_sum, tables=[core.Table("node", rows="nodes")])
)

if __name__ == "__main__":
    for member in (ANCESTORS, "cv-dbow-neg"):
        model = catvec_jax.train(HERE / "catalogue.csv", model=member, validation=0)
        print(f"{model.members[0].name}: {model.evaluate(HERE / 'new-items.csv').accuracy:.2f}")
