"""The output layers. Each turns a model's task into a loss, summed over the targets."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from catvec_jax.core.records import Output
from catvec_jax.core.trees import TILE, path_tiles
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
    else:
        hidden, weights = task.hidden, jnp.repeat(task.weights, draws, axis=-1)
        negatives = negatives.reshape(groups, -1)
    noise = _logistic(hidden, take("output", negatives), -1, weights * (config.negatives / draws))
    return _logistic(task.hidden, take("output", task.targets), 1, task.weights) + noise


def hierarchical_softmax(
    take: Take, task: Task, batch: Batch, config: BaseConfig
) -> Float[Array, ""]:
    """`sum_n softplus(-s_n u_n·h)` over the inner nodes on each target's path.

    Nearly every path shares the nodes by the root, so those are scored as one matrix product.
    What is left of the paths is short and uneven. It is cut into tiles, and scored as one list.
    """
    if batch.tree is None:
        raise ValueError("Hierarchical softmax needs batch.tree. Give make_noise(..., tree=...).")
    nodes, signs = (jnp.take(part, task.targets, axis=0, mode="clip") for part in batch.tree)
    nodes = jnp.where((task.weights != 0).any(1)[..., None], nodes, PAD)
    signs = signs.astype(task.hidden.dtype)
    if config.tiles is not None and not (config.tiles and config.on_overflow):
        # Nobody would redo a batch that needs more tiles, so use none.
        return _whole_paths(take, task, nodes, signs)
    top = _top_of_paths(take, task, nodes, signs, config.dense_nodes)
    return top + _rest_of_paths(take, task, nodes, signs, config)


def softmax(take: Take, task: Task, batch: Batch, config: BaseConfig) -> Float[Array, ""]:
    """Cross-entropy of each target against the candidates that are no target of its group.

    `softplus(logsumexp_c(u_c·h) - u_t·h + margin)`: with one target and every category a
    candidate, the usual softmax with `margin` taken off the true logit.
    """
    barred = _barred(task, batch)
    logits = jnp.einsum("gvd,cd->gvc", task.hidden, take("output", batch.negatives))
    rivals = jax.nn.logsumexp(jnp.where(barred[:, None], -1e30, logits), axis=-1, keepdims=True)
    true = task.hidden @ take("output", task.targets).mT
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


def _rest_of_paths(
    take: Take,
    task: Task,
    nodes: Int[Array, "groups targets depth"],
    signs: Float[Array, "groups targets depth"],
    config: BaseConfig,
) -> Float[Array, ""]:
    """The other nodes, as a list of `budget` tiles. Tile `i` is number `tile[i]` of `path[i]`."""
    groups, targets, depth = nodes.shape
    nodes, signs = nodes.reshape(-1, depth), signs.reshape(-1, depth)
    needed = path_tiles(nodes, config.dense_nodes)
    budget = config.tiles or groups * targets * -(-depth // TILE)
    if config.tiles and config.on_overflow:
        config.on_overflow(needed.sum() > budget)
    path = jnp.repeat(jnp.arange(len(nodes)), needed, total_repeat_length=budget)
    tile = jnp.arange(budget) - (jnp.cumsum(needed) - needed)[path]
    place = (path[:, None], tile[:, None] * TILE + jnp.arange(TILE)[None])
    ids = nodes.at[place].get(mode="fill", fill_value=PAD)
    ids = jnp.where(ids < config.dense_nodes, PAD, ids)
    group, target = jnp.divmod(path, targets)
    weights = task.weights[group, :, target][..., None] * (ids != PAD)[:, None]
    turns = signs.at[place].get(mode="clip")[:, None]
    return _logistic(task.hidden[group], take("output", ids), turns, weights)


def _whole_paths(
    take: Take,
    task: Task,
    nodes: Int[Array, "groups targets depth"],
    signs: Float[Array, "groups targets depth"],
) -> Float[Array, ""]:
    """Every node of every path, padding too. It is slow to run, but quick to compile."""
    logits = jnp.einsum("gvd,gtnd->gvtn", task.hidden, take("output", nodes))
    weights = task.weights[..., None] * (nodes != PAD)[:, None]
    return (weights * softplus(-signs[:, None] * logits)).sum()
