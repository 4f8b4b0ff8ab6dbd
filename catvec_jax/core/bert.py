"""A BERT encoder (Devlin et al., 2019) as pure functions, on texts that are packed into rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

Weights = dict[str, ArrayLike]
"""`word`, `position`, `scale` and `shift` for the embeddings. Those of the layers start with
`layers.`, and have the layer as their first axis. A matrix is inputs by outputs."""

ACTIVATIONS = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": jax.nn.gelu,
    "relu": jax.nn.relu,
}


class Bert(NamedTuple):
    """What the weights' shapes do not say."""

    heads: int
    epsilon: float = 1e-12
    activation: str = "gelu"
    pooling: str = "mean"
    """Or `max`. Pooling by the first token is the mean of that token alone."""


class Packed(NamedTuple):
    """Texts end to end in rows of one width. A token attends only to its own text."""

    ids: Int[ArrayLike, "rows width"]
    positions: Int[ArrayLike, "rows width"]
    texts: Int[ArrayLike, "rows width"]
    """The text that each token belongs to, or -1 for padding."""
    pooled: Bool[ArrayLike, "rows width"]
    """Whether the token counts in its text's vector."""


def bert_vectors(
    weights: Weights, batch: Packed, bert: Bert, count: int
) -> Float[Array, "count dim"]:
    """A vector for each of `count` texts. One with no token gets zeros."""
    states = bert_states(weights, batch, bert)
    states, texts = states.reshape(-1, states.shape[-1]), jnp.where(batch.pooled, batch.texts, -1)
    sizes = jax.ops.segment_sum(jnp.ones((texts.size, 1)), texts.ravel(), count)
    if bert.pooling == "max":
        return jnp.where(sizes > 0, jax.ops.segment_max(states, texts.ravel(), count), 0)
    return jax.ops.segment_sum(states, texts.ravel(), count) / jnp.maximum(sizes, 1)


def bert_states(weights: Weights, batch: Packed, bert: Bert) -> Float[Array, "rows width dim"]:
    """Each token's state after the last layer."""
    own = {name: jnp.asarray(array) for name, array in weights.items()}
    texts = jnp.asarray(batch.texts)
    together = texts[:, None, :, None] == texts[:, None, None, :]
    states = own["word"][batch.ids] + own["position"][batch.positions]
    states = _normalise(states.reshape(texts.size, -1), own["scale"], own["shift"], bert)
    layers = {n.removeprefix("layers."): a for n, a in own.items() if n.startswith("layers.")}
    states, _ = jax.lax.scan(lambda x, one: (_layer(x, one, together, bert), None), states, layers)
    return states.reshape(*texts.shape, -1)


def _layer(
    x: Float[Array, "tokens dim"],
    own: dict[str, Array],
    together: Bool[Array, "rows 1 width width"],
    bert: Bert,
) -> Float[Array, "tokens dim"]:
    def dense(x: Array, name: str) -> Array:
        return x @ own[name] + own[f"{name}_bias"][None]

    def by_head(x: Array) -> Float[Array, "rows heads width size"]:
        return x.reshape(len(together), together.shape[-1], bert.heads, -1).swapaxes(1, 2)

    query, key, value = (by_head(dense(x, name)) for name in ("query", "key", "value"))
    scores = query @ key.swapaxes(2, 3) * query.shape[-1] ** -0.5
    attended = jax.nn.softmax(jnp.where(together, scores, -1e30)) @ value
    x += dense(attended.swapaxes(1, 2).reshape(x.shape), "attended")
    x = _normalise(x, own["attended_scale"], own["attended_shift"], bert)
    x += dense(ACTIVATIONS[bert.activation](dense(x, "up")), "down")
    return _normalise(x, own["down_scale"], own["down_shift"], bert)


def _normalise(
    x: Float[Array, "tokens dim"],
    scale: Float[Array, " dim"],
    shift: Float[Array, " dim"],
    bert: Bert,
) -> Float[Array, "tokens dim"]:
    x -= x.mean(1, keepdims=True)
    return (
        x * jax.lax.rsqrt((x * x).mean(1, keepdims=True) + bert.epsilon) * scale[None] + shift[None]
    )
