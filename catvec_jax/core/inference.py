"""Vectors for new texts, with every table frozen (3.3.3)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from catvec_jax.core.optimizers import gather, row_adagrad
from catvec_jax.core.step import State, init_state, make_step
from catvec_jax.core.types import PAD, Batch, Chunk, Config, Params, Tree


def infer(
    params: Params,
    chunk: Chunk,
    negatives: Int[Array, "iterations draws"],
    tree: Tree | None,
    config: Config,
    texts: int,
    rate: Float[Array, ""] | float = 1.0,
) -> Float[Array, "texts vector"]:
    """The thesis's iterated fit, for any model that has an entity table.

    `chunk.entity` gives each strip's text, from 0 to `texts`. Each text gets an entity row and,
    if the model has categories, a category row, both from zero. An iteration is one step of
    `row_adagrad` over the whole text, with full windows and a linearly falling rate. All texts
    share its row of `negatives`, so a vector does not depend on the rest of the chunk. With
    `empty_windows`, iteration `i` has the reach `i mod (window + 1)`.

    Returns entity plus category, or `[entity; category]` under `concat`.
    """
    if "entity" not in params:
        raise ValueError(f"{config.model!r} has no entity row to fit. Use an ev- or cv- model.")
    own = [name for name in ("entity", "category") if name in params]
    frozen = tuple(name for name in params if name not in own)
    words, weights, text = map(jnp.asarray, chunk[:3])
    reach = jnp.full_like(words, config.window)
    batch = Batch(words, weights, text, text[:, None], jnp.ones(len(text)), reach, None, tree)
    optimizer = row_adagrad(rate)
    step = make_step(config, optimizer)
    start = init_state(
        params | {name: jnp.zeros((texts, config.dim)) for name in own}, optimizer, frozen
    )

    def iterate(state: State, draws: Int[Array, " draws"]) -> tuple[State, None]:
        scale = 1 - state.step / len(negatives)
        shared = draws if config.output == "softmax" else draws[None]
        now = (
            jnp.full_like(reach, state.step % (config.window + 1))
            if config.empty_windows
            else reach
        )
        return step(state, batch._replace(negatives=shared, reach=now), scale)[0], None

    fitted = jax.lax.scan(iterate, start, negatives)[0].params
    parts = jnp.stack([fitted[name] for name in own], axis=1)
    return parts.reshape(texts, -1) if config.pooling == "concat" else parts.sum(1)


def closed_form(
    output: Float[Array, "words hidden"],
    centre: Float[Array, " hidden"],
    counts: Float[Array, " words"],
    tree: Tree | None,
    config: Config,
) -> Float[Array, "words hidden"]:
    """Each word's offset `A_w`: a DBOW text's hidden vector is `centre` plus their mean.

    That is one Newton step from `centre`, the mean training vector, with the Hessian of an
    average text plus 1 % of its mean diagonal. With `s = sigmoid(u·centre)` for each output row
    `u`, word frequencies `p` and noise `q`:

        H   = sum_n m_n s_n (1 - s_n) u_n u_nᵀ
        neg:  m = p + k q,                   H A_w = (1 - s_w) u_w - k sum_v q_v s_v u_v
        hs:   m = the mass of words below n, H A_w = sum_{n on w's path} ([sign > 0] - s_n) u_n
    """
    p, s = counts / counts.sum(), jax.nn.sigmoid(output @ centre)
    if tree is None:
        noise = config.negatives * counts**0.75 / (counts**0.75).sum()
        mass, pull = p + noise, (1 - s)[:, None] * output - ((noise * s) @ output)[None]
    else:
        nodes, signs = map(jnp.asarray, tree)
        mass = jnp.zeros_like(p).at[nodes].add(p[:, None], mode="drop")
        error = jnp.where(nodes == PAD, 0, (signs > 0) - gather(s, nodes))
        pull, _ = jax.lax.scan(
            lambda total, level: (total + level[0][:, None] * gather(output, level[1]), None),
            jnp.zeros_like(output),
            (error.T, nodes.T),
        )
    hessian = (output * (mass * s * (1 - s))[:, None]).T @ output
    ridge = 0.01 * jnp.diag(hessian).mean() + 1e-12
    return pull @ jnp.linalg.inv(hessian + ridge * jnp.eye(len(centre)))
