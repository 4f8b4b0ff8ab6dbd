"""The output layers. Each turns a model's task into a loss, summed over the targets."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from catvec_jax.core.products import score
from catvec_jax.core.records import Output
from catvec_jax.core.types import PAD, BaseConfig, Batch, Take, Task


@jax.custom_jvp
def softplus(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """`log(1 + exp(x))`. Its derivative is one sigmoid, a third of what autodiff would cost."""
    return jnp.maximum(x, 0) + jnp.log(1 + jnp.exp(-jnp.abs(x)))


softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def negative_sampling(take: Take, task: Task, batch: Batch, config: BaseConfig) -> Float[Array, ""]:
    """`softplus(-u_t·h) + sum_j softplus(u_j·h)` for each target, over `k` negatives.

    Shared negatives stand in for every target's own, each counting `k / draws` times. The
    expected loss is the same, and the work is one matrix product.
    """
    negatives = _draws(task, batch)
    groups, draws = negatives.shape[0], negatives.shape[-1]
    if negatives.ndim == 2:
        hidden = task.hidden.reshape(groups, -1, task.hidden.shape[-1])
        weights = task.weights.sum(-1).reshape(groups, -1, 1)
        false = hidden @ take("output", negatives).mT
    else:
        weights = jnp.repeat(task.weights, draws, axis=-1)
        false = score(take, "output", negatives.reshape(groups, -1), task.hidden)
    true = score(take, "output", _predicted(task), task.hidden)
    noise = (weights * softplus(false)).sum() * (config.negatives / draws)
    return (task.weights * softplus(-true)).sum() + noise


def hierarchical_softmax(
    take: Take, task: Task, batch: Batch, config: BaseConfig
) -> Float[Array, ""]:
    """`sum_n softplus(-s_n u_n·h)` over the inner nodes on each target's path.

    Nearly every path shares the nodes by the root, so those are scored as one matrix product.
    """
    if batch.tree is None:
        raise ValueError("Hierarchical softmax needs batch.tree. Give make_noise(..., tree=...).")
    nodes, signs = (jnp.take(part, task.targets, axis=0, mode="clip") for part in batch.tree)
    nodes = jnp.where((_predicted(task) != PAD)[..., None], nodes, PAD)
    signs = signs.astype(task.hidden.dtype)
    rest = jnp.where(nodes < config.dense_nodes, PAD, nodes).reshape(len(nodes), -1)
    logits = score(take, "output", rest, task.hidden)
    weights = jnp.repeat(task.weights, nodes.shape[-1], axis=-1) * (rest != PAD)[:, None]
    below = (weights * softplus(-signs.reshape(len(nodes), 1, -1) * logits)).sum()
    if not config.dense_nodes:
        return below
    return below + _top_of_paths(take, task, nodes, signs, config.dense_nodes)


def softmax(take: Take, task: Task, batch: Batch, config: BaseConfig) -> Float[Array, ""]:
    """Cross-entropy of each target against the candidates that are no target of its group.

    `softplus(logsumexp_c(u_c·h) - u_t·h + margin)`: with one target and every category a
    candidate, the usual softmax with `margin` taken off the true logit.
    """
    barred = _barred(task, batch)
    logits = jnp.einsum("gvd,cd->gvc", task.hidden, take("output", batch.negatives))
    rivals = jax.nn.logsumexp(jnp.where(barred[:, None], -1e30, logits), axis=-1, keepdims=True)
    true = score(take, "output", task.targets, task.hidden)
    return (task.weights * softplus(rivals - true + config.margin)).sum()


OUTPUTS: dict[str, Output] = {
    "neg": Output(negative_sampling, "noise", inputs=()),
    "hs": Output(hierarchical_softmax, "tree", inputs=()),
    "softmax": Output(softmax, "candidates", inputs=()),
}


def negative_scores(
    take: Take, task: Task, batch: Batch
) -> tuple[Float[Array, "groups vectors #targets draws"], Float[Array, "#groups 1 1 draws"]]:
    """`u·h` for each target's negatives, in any layout, and their shares, which add up to 1.

    Both broadcast against `task.weights[..., None]`. Among candidates, padding and a group's own
    targets have a share of 0.
    """
    if batch.negatives is not None and batch.negatives.ndim == 1:
        rivals = ~_barred(task, batch)[:, None, None]
        scores = jnp.einsum("gvd,nd->gvn", task.hidden, take("output", batch.negatives))
        return scores[:, :, None], rivals / jnp.maximum(rivals.sum(-1, keepdims=True), 1)
    negatives = _draws(task, batch)
    rows, draws = take("output", negatives), negatives.shape[-1]
    if negatives.ndim == 2:
        hidden = task.hidden.reshape(len(rows), -1, task.hidden.shape[-1])
        scores = (hidden @ rows.mT).reshape(*task.hidden.shape[:2], 1, draws)
    else:
        scores = jnp.einsum("gvd,gtnd->gvtn", task.hidden, rows)
    return scores, jnp.full((1, 1, 1, draws), 1 / draws)


def _draws(task: Task, batch: Batch) -> Int[Array, "*runs draws"]:
    """The noise draws: `(runs, draws)` for equal runs of groups, or `(groups, targets, k)`."""
    negatives, groups, texts = batch.negatives, len(task.hidden), len(batch.categories)
    if negatives is None or negatives.ndim not in (2, 3):
        raise ValueError("This loss needs noise draws in batch.negatives, with two or three axes.")
    if negatives.ndim == 3:
        if negatives.size != task.targets.size * negatives.shape[-1]:
            raise ValueError(
                f"The model has {task.targets.size} targets, and the batch has negatives for "
                f"{negatives.size // negatives.shape[-1]}. Share them: Config(shared=(1, 128))."
            )
        return negatives.reshape(*task.targets.shape, -1)
    if texts % len(negatives) or groups % len(negatives):
        # The runs that share draws are uneven, so each text gets a copy of its run's.
        runs = groups if groups % texts else texts
        return negatives[np.arange(runs) * len(negatives) // runs]
    return negatives


def _barred(task: Task, batch: Batch) -> Bool[Array, "groups candidates"]:
    """The candidates that are no rivals for a group: padding, and its own targets."""
    if batch.negatives is None or batch.negatives.ndim != 1:
        raise ValueError("The softmax needs its candidates in batch.negatives, with one axis.")
    candidates = batch.negatives[None]
    return (candidates == PAD) | (candidates[:, None] == task.targets[..., None]).any(1)


def _predicted(task: Task) -> Int[Array, "groups targets"]:
    """The targets, and `PAD` for those of no weight, so that their rows are not read."""
    return jnp.where((task.weights != 0).any(1), task.targets, PAD)


def _top_of_paths(
    take: Take,
    task: Task,
    nodes: Int[Array, "groups targets depth"],
    signs: Float[Array, "groups targets depth"],
    count: int,
) -> Float[Array, ""]:
    """The first `count` nodes. `turns` sums the weight that goes each way at each of them."""
    groups, vectors, _ = task.weights.shape
    way = 2 * jnp.arange(groups)[:, None, None] + (signs > 0)
    place = jnp.where(nodes < count, way * count + nodes, PAD)
    weights = jnp.broadcast_to(task.weights.mT[:, :, None], (*nodes.shape, vectors))
    turns = jnp.zeros((groups * 2 * count, vectors))
    turns = turns.at[place].add(weights, mode="drop", wrap_negative_indices=False)
    turns = turns.reshape(groups, 2, count, vectors).mT
    logits = jnp.einsum("gvd,nd->gvn", task.hidden, take("output", jnp.arange(count)))
    # softplus(|x|) = |x| + softplus(-|x|), so one softplus serves both ways. The way that goes
    # against the logit's sign pays |x| more.
    size = jnp.where(logits > 0, logits, -logits)
    against = jnp.where(logits > 0, turns[:, 0], turns[:, 1])
    return (against * size + turns.sum(1) * softplus(-size)).sum()
