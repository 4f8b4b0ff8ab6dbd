"""The output layers.

Each takes the logits `x_r = u_r·h` of all output rows, and gives one prediction's loss and its
derivatives `(r, ∂loss/∂x_r)`. A row may be listed more than once; its derivatives then add up.
"""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from catvec_reference.types import PAD, Batch, Config, Prediction

Errors = list[tuple[int, float]]


def softplus(x: float) -> float:
    """`log(1 + exp(x))`, without overflow."""
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


def sigmoid(x: float) -> float:
    """`1 / (1 + exp(-x))`, the derivative of `softplus`, without overflow."""
    return math.exp(min(x, 0.0)) / (1 + math.exp(-abs(x)))


def negatives_of(prediction: Prediction, batch: Batch) -> list[int]:
    """A prediction's negatives: its own draws, those that its text shares, or its rivals."""
    if batch.negatives is None:
        raise ValueError("The batch has no negatives. Draw them with sample.")
    if batch.negatives.ndim == 3:
        return batch.negatives[prediction.text, prediction.place].tolist()
    if batch.negatives.ndim == 2:
        group = prediction.text * len(batch.negatives) // len(batch.categories)
        return batch.negatives[group].tolist()
    return [c for c in batch.negatives.tolist() if c != PAD and c not in prediction.siblings]


def negative_sampling(
    logits: Float[np.ndarray, " rows"], prediction: Prediction, batch: Batch, config: Config
) -> tuple[float, Errors]:
    """`softplus(-x_t) + (k / draws) sum_j softplus(x_j)`. A negative equal to `t` counts."""
    if batch.negatives is None or batch.negatives.ndim not in (2, 3):
        raise ValueError("Negative sampling needs batch.negatives with two or three axes.")
    draws = negatives_of(prediction, batch)
    share = config.negatives / len(draws)
    loss = softplus(-logits[prediction.target])
    errors = [(prediction.target, -sigmoid(-logits[prediction.target]))]
    for word in draws:
        loss += share * softplus(logits[word])
        errors.append((word, share * sigmoid(logits[word])))
    return loss, errors


def hierarchical_softmax(
    logits: Float[np.ndarray, " rows"], prediction: Prediction, batch: Batch, config: Config
) -> tuple[float, Errors]:
    """`sum_n softplus(-s_n x_n)` over the inner nodes `n` on the target's path."""
    if batch.tree is None:
        raise ValueError("Hierarchical softmax needs batch.tree. Build it with huffman(counts).")
    loss, errors = 0.0, []
    for node, sign in batch.tree.path(prediction.target):
        loss += softplus(-sign * logits[node])
        errors.append((node, -sign * sigmoid(-sign * logits[node])))
    return loss, errors


def softmax(
    logits: Float[np.ndarray, " rows"], prediction: Prediction, batch: Batch, config: Config
) -> tuple[float, Errors]:
    """`-log p_t`, where `p` is the softmax of `x_t - margin` and the rivals' logits.

    The rivals are the candidates that are none of the prediction's siblings. The derivatives
    are `p_t - 1` for the target and `p_c` for each rival.
    """
    if batch.negatives is None or batch.negatives.ndim != 1:
        raise ValueError("The softmax needs its candidates in batch.negatives, with one axis.")
    rivals = negatives_of(prediction, batch)
    scores = np.array([logits[prediction.target] - config.margin, *logits[rivals]])
    log_p = scores - np.logaddexp.reduce(scores)
    errors = [(rival, math.exp(value)) for rival, value in zip(rivals, log_p[1:], strict=True)]
    return -float(log_p[0]), [(prediction.target, math.expm1(log_p[0])), *errors]


OUTPUTS: dict[str, Callable[..., tuple[float, Errors]]] = {
    "neg": negative_sampling,
    "hs": hierarchical_softmax,
    "softmax": softmax,
}
