"""Vectors for new texts, with every table frozen (3.3.3)."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from catvec_jax.core.config import Config, forward
from catvec_jax.core.identity import builtin_model
from catvec_jax.core.optimizers import row_adagrad
from catvec_jax.core.reader import read
from catvec_jax.core.records import Table, declarations
from catvec_jax.core.sparse import gather
from catvec_jax.core.step import State, init_state, make_step
from catvec_jax.core.tracing import has_own_rows
from catvec_jax.core.types import PAD, Batch, Chunk, Params, Tree


def infer(
    params: Params,
    chunk: Chunk,
    negatives: Int[Array, "iterations draws"],
    tree: Tree | None,
    config: Config,
    texts: int,
    rate: Float[Array, ""] | float = 1.0,
) -> Float[Array, "texts vector"]:
    """The vectors of new texts: the `item_vectors` of the rows that `fit_rows` gives them."""
    fitted = params | fit_rows(params, chunk, negatives, tree, config, texts, rate)
    text = jnp.arange(texts)
    return item_vectors(fitted, text, text[:, None], text[:, None], config)


def fit_rows(
    params: Params,
    chunk: Chunk,
    negatives: Int[Array, "iterations draws"],
    tree: Tree | None,
    config: Config,
    texts: int,
    rate: Float[Array, ""] | float = 1.0,
) -> Params:
    """The thesis's iterated fit. `chunk.entity` gives each strip's text, from 0 to `texts`.

    A new text's categories are unknown. So it is given an entity, a category and a node of its
    own, whose rows start at zero, while everything else is frozen. An iteration is one step of
    `row_adagrad` over the whole text, with full windows and a linearly falling rate. All texts
    share its row of `negatives`, so a text's rows do not depend on the rest of the chunk. With
    `empty_windows`, iteration `i` has the reach `i mod (window + 1)`.
    """
    declared, layer = declarations(config.architecture, config.output_layer), config.output_layer
    own = {*_own_tables(config), *(n for n in layer.inputs or () if has_own_rows(declared[n]))}
    rows = {name: jnp.zeros((texts, *declared[name].lengths(config))) for name in sorted(own)}
    words, weights, text = map(jnp.asarray, chunk[:3])
    reach, nodes = jnp.full_like(words, config.window), jnp.arange(texts)[:, None]
    batch = Batch(
        words, weights, text, text[:, None], jnp.ones(len(text)), reach, None, tree, nodes
    )
    optimizer = row_adagrad(rate)
    step = make_step(config, optimizer)

    def iterate(state: State, draws: Int[Array, " draws"]) -> tuple[State, None]:
        now = batch._replace(
            negatives=draws if "candidates" in (layer.needs or ()) else draws[None]
        )
        if config.empty_windows:
            now = now._replace(reach=jnp.full_like(reach, state.step % (config.window + 1)))
        return step(state, now, 1 - state.step / len(negatives))[0], None

    start = init_state(params | rows, optimizer, tuple(params.keys() - own))
    fitted = jax.lax.scan(iterate, start, negatives)[0].params
    return {name: fitted[name] for name in rows}


def item_vectors(
    params: Params,
    entity: Int[ArrayLike, " items"],
    categories: Int[ArrayLike, "items slots"],
    ancestors: Int[ArrayLike, "categories levels"] | None,
    config: Config,
) -> Float[Array, "items vector"]:
    """The vectors of items, from their own rows, in the space of `infer`'s results.

    For a built-in model that is entity plus mean category, or `[entity; category]` under `concat`.
    For another, it is the hidden vector of a text of one word whose rows are zero.
    """
    own = _own_tables(config)
    if builtin_model(config):
        pooling: Any = "concat" if config.pooling == "concat" else "sum"
        config = replace(
            config, model="cv-dbow" if "category" in own else "ev-dbow", pooling=pooling
        )
    declared = declarations(config.architecture)

    def take(name: str, ids: Any = None) -> Array:
        part = declared.get(name)
        if isinstance(part, Table) and part.rows == "words":
            return jnp.zeros((*jnp.shape(ids), *part.lengths(config)))
        return read(params, name, ids)

    entity, categories, ancestors = jax.tree.map(jnp.asarray, (entity, categories, ancestors))
    ones = jnp.ones((jnp.size(entity), 1))
    zeros = jnp.zeros(ones.shape, jnp.int32)
    fields: Any = (zeros, ones, entity, categories, ones[:, 0], zeros, None, None, ancestors)
    hidden = forward(take, Batch(*fields), config).hidden
    each = len(hidden) * hidden.shape[1] // max(len(ones), 1)
    return hidden.reshape(len(ones), each, hidden.shape[-1]).mean(1)


def _own_tables(config: Config) -> tuple[str, ...]:
    model = config.architecture
    if not model.own or model.predicts != "words":
        raise ValueError(f"{config.model!r} has no entity row to fit. Use an ev- or cv- model.")
    return tuple(model.own)


@jax.default_matmul_precision("highest")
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
