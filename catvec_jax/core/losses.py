"""The output layers. Each turns a model's task into a loss, summed over the targets."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from catvec_jax.core.trees import TILE, path_tiles
from catvec_jax.core.types import PAD, Batch, Config, LossFn, Take, Task


@jax.custom_jvp
def softplus(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """`log(1 + exp(x))`. Its derivative is one sigmoid, a third of what autodiff would cost."""
    return jnp.maximum(x, 0) + jnp.log(1 + jnp.exp(-jnp.abs(x)))


softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def negative_sampling(take: Take, task: Task, batch: Batch, config: Config) -> Float[Array, ""]:
    """`softplus(-u_t·h) + sum_j softplus(u_j·h)` for each target, over `k` negatives.

    Shared negatives stand in for every target's own, each counting `k / draws` times. The
    expected loss is the same, and the work is one matrix product.
    """
    assert batch.negatives is not None, "negative sampling needs `batch.negatives`"
    groups, draws = batch.negatives.shape[0], batch.negatives.shape[-1]
    if batch.negatives.ndim == 2:
        hidden = task.hidden.reshape(groups, -1, task.hidden.shape[-1])
        weights = task.weights.sum(-1).reshape(groups, -1, 1)
        negatives = batch.negatives
    else:
        hidden, weights = task.hidden, jnp.repeat(task.weights, draws, axis=-1)
        negatives = batch.negatives.reshape(len(hidden), -1)
    noise = _logistic(hidden, take("output", negatives), -1, weights * (config.negatives / draws))
    return _logistic(task.hidden, take("output", task.targets), 1, task.weights) + noise


def hierarchical_softmax(take: Take, task: Task, batch: Batch, config: Config) -> Float[Array, ""]:
    """`sum_n softplus(-s_n u_n·h)` over the inner nodes on each target's path.

    Nearly every path shares the nodes by the root, so those are scored densely. What is left
    of the paths is short and uneven, and is scored as a flat list.
    """
    assert batch.tree is not None, "hierarchical softmax needs `batch.tree`"
    nodes, signs = (jnp.take(part, task.targets, axis=0, mode="clip") for part in batch.tree)
    nodes = jnp.where((task.weights != 0).any(1)[..., None], nodes, PAD)
    signs = signs.astype(task.hidden.dtype)
    top = _top_of_paths(take, task, nodes, signs, config.dense_nodes)
    return top + _rest_of_paths(take, task, nodes, signs, config)


def softmax(take: Take, task: Task, batch: Batch, config: Config) -> Float[Array, ""]:
    """Cross-entropy of each target against the candidates that are no target of its group.

    `softplus(logsumexp_c(u_c·h) - u_t·h + margin)`: with one target and every category a
    candidate, the usual softmax with `margin` taken off the true logit.
    """
    assert batch.negatives is not None, "the softmax needs candidates in `batch.negatives`"
    candidates = batch.negatives[None]
    barred = (candidates == PAD) | (candidates[:, None] == task.targets[..., None]).any(1)
    logits = jnp.einsum("gvd,cd->gvc", task.hidden, take("output", batch.negatives))
    rivals = jax.nn.logsumexp(jnp.where(barred[:, None], -1e30, logits), axis=-1, keepdims=True)
    true = task.hidden @ take("output", task.targets).mT
    return (task.weights * softplus(rivals - true + config.margin)).sum()


OUTPUTS: dict[str, LossFn] = {
    "neg": negative_sampling,
    "hs": hierarchical_softmax,
    "softmax": softmax,
}


def _logistic(
    hidden: Float[Array, "groups vectors dim"],
    rows: Float[Array, "groups targets dim"],
    signs: Float[Array, "groups 1 targets"] | int,
    weights: Float[Array, "groups vectors #targets"],
) -> Float[Array, ""]:
    """The weighted sum of `softplus(-sign u·h)` over the pairs within each group."""
    logits = jax.vmap(lambda h, u: h @ u.T)(hidden, rows)
    return (weights * softplus(-signs * logits)).sum()


def _top_of_paths(
    take: Take,
    task: Task,
    nodes: Int[Array, "groups targets depth"],
    signs: Float[Array, "groups targets depth"],
    count: int,
) -> Float[Array, ""]:
    groups, vectors, _ = task.weights.shape
    place = jnp.arange(groups)[:, None, None], (signs > 0).astype(jnp.int32), nodes
    weights = jnp.broadcast_to(task.weights.mT[:, :, None], (*nodes.shape, vectors))
    turns = jnp.zeros((groups, 2, count, vectors)).at[place].add(weights, mode="drop").mT
    logits = jnp.einsum("gvd,nd->gvn", task.hidden, take("output", jnp.arange(count)))
    # softplus(x) and softplus(-x) differ by |x|, so one of them serves both turns.
    size = jnp.where(logits > 0, logits, -logits)
    against = jnp.where(logits > 0, turns[:, 0], turns[:, 1])
    return (against * size + turns.sum(1) * softplus(-size)).sum()


def _rest_of_paths(
    take: Take,
    task: Task,
    nodes: Int[Array, "groups targets depth"],
    signs: Float[Array, "groups targets depth"],
    config: Config,
) -> Float[Array, ""]:
    groups, targets, depth = nodes.shape
    nodes, signs = nodes.reshape(-1, depth), signs.reshape(-1, depth)
    needed = path_tiles(nodes, config.dense_nodes)
    budget = config.tiles or groups * targets * -(-depth // TILE)
    path = jnp.repeat(jnp.arange(len(nodes)), needed, total_repeat_length=budget)
    tile = jnp.arange(budget) - (jnp.cumsum(needed) - needed)[path]
    place = (path[:, None], tile[:, None] * TILE + jnp.arange(TILE)[None])
    ids = nodes.at[place].get(mode="fill", fill_value=PAD)
    ids = jnp.where(ids < config.dense_nodes, PAD, ids)
    group, target = jnp.divmod(path, targets)
    weights = task.weights[group, :, target][..., None] * (ids != PAD)[:, None]
    turns = signs.at[place].get(mode="clip")[:, None]
    total = _logistic(task.hidden[group], take("output", ids), turns, weights)
    return jnp.where(needed.sum() <= budget, total, jnp.nan)
