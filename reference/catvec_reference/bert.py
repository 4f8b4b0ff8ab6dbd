"""A BERT encoder, one text and one head at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

ACTIVATIONS = {
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "gelu_new": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "relu": lambda x: np.maximum(x, 0),
}


class Bert(NamedTuple):
    heads: int
    epsilon: float = 1e-12
    activation: str = "gelu"
    pooling: str = "mean"


class Packed(NamedTuple):
    """`texts` says which text each token is of, and `pooled` whether it counts in its vector."""

    ids: Any
    positions: Any
    texts: Any
    pooled: Any


def bert_vectors(
    weights: dict[str, Any], batch: Any, bert: Any, count: int
) -> Float[np.ndarray, "count dim"]:
    """The mean or the maximum of each text's pooled states. A text with none gets zeros."""
    weights = {name: np.asarray(array, np.float64) for name, array in weights.items()}
    ids, positions, texts, pooled = map(np.asarray, batch)
    vectors = np.zeros((count, weights["word"].shape[1]))
    for text in range(count):
        own = texts == text
        if pooled[own].any():
            states = _states(weights, ids[own], positions[own], bert)[pooled[own]]
            vectors[text] = states.max(0) if bert.pooling == "max" else states.mean(0)
    return vectors


def _states(
    weights: dict[str, Any], ids: Int[np.ndarray, " n"], positions: Int[np.ndarray, " n"], bert: Any
) -> Float[np.ndarray, "n dim"]:
    x = weights["word"][ids] + weights["position"][positions]
    x = _layer_norm(x, bert) * weights["scale"] + weights["shift"]
    for layer in range(len(weights["layers.query"])):
        w = {name[7:]: array[layer] for name, array in weights.items() if name[:7] == "layers."}
        query, key, value = (x @ w[name] + w[f"{name}_bias"] for name in ("query", "key", "value"))
        attended = np.zeros_like(x)
        for head in np.split(np.arange(x.shape[1]), bert.heads):
            scores = query[:, head] @ key[:, head].T / math.sqrt(len(head))
            odds = np.exp(scores - scores.max(1, keepdims=True))
            attended[:, head] = odds / odds.sum(1, keepdims=True) @ value[:, head]
        x = x + attended @ w["attended"] + w["attended_bias"]
        x = _layer_norm(x, bert) * w["attended_scale"] + w["attended_shift"]
        x = (
            x
            + ACTIVATIONS[bert.activation](x @ w["up"] + w["up_bias"]) @ w["down"]
            + w["down_bias"]
        )
        x = _layer_norm(x, bert) * w["down_scale"] + w["down_shift"]
    return x


def _layer_norm(x: Float[np.ndarray, "n dim"], bert: Any) -> Float[np.ndarray, "n dim"]:
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + bert.epsilon)
