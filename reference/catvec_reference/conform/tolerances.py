"""How far a correct result may lie from the reference's, number by number.

Rounding a sum of `n` terms errs by about `eps sqrt(n)` times the sum of their sizes, whatever
the order. So a tolerance is `unit = 4 eps sqrt(n)` times the sum taken over absolute values.
A number that no term reaches has no tolerance at all.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

import catvec_reference as reference
from catvec_reference import PAD, Batch, Chunk, Config, Params, State, Tree
from catvec_reference.optimizers import BETA2, update_rows
from catvec_reference.step import hidden_vector, predict

SAFETY = 4


class Bounds(NamedTuple):
    """The relative error allowed in one sum, and the tolerances that follow from it."""

    unit: float
    loss: float
    gradients: Params


def bounds(eps: float, params: Params, batch: Batch, config: Config) -> Bounds:
    """Follow the reference's sums with every term's size in place of its value.

    A logit `x` errs in proportion to `|u|·|h|`. A function of it rounds by itself too, so it
    counts as `1 + slope |u|·|h|`. The slope is at most 1, and `exp(-|x|)` for a sigmoid.
    """
    sizes = {name: np.abs(table) for name, table in params.items()}
    grads = {name: np.zeros(table.shape) for name, table in params.items()}
    loss, terms = 0.0, params["output"].shape[1]
    for prediction in reference.forward(batch, config):
        inputs = [term._replace(share=abs(term.share)) for term in prediction.inputs]
        hidden = hidden_vector(sizes, inputs, config.dim)
        exact, _, errors = predict(params, prediction, batch, config)
        rows = [row for row, _ in errors]
        logit = (sizes["output"][rows] @ hidden).max(initial=0)
        loss += prediction.weight * float(1 + logit) * len(rows)
        slopes = np.exp(-np.abs(params["output"][rows] @ exact) * (config.output != "softmax"))
        size = prediction.weight * (1 + slopes * logit)
        terms += len(inputs) + len(rows)
        np.add.at(grads["output"], rows, np.outer(size, hidden))
        by_hidden = (size @ sizes["output"][rows]).reshape(-1, config.dim)
        for table, row, share, slot in inputs:
            grads[table][row] += share * by_hidden[slot]
    unit = SAFETY * eps * math.sqrt(terms)
    return Bounds(unit, unit * loss, {name: unit * grad for name, grad in grads.items()})


def update(
    eps: float,
    state: State,
    batch: Batch,
    config: Config,
    optimizer: str,
    rate: float,
    scale: float,
) -> dict[str, Any]:
    """How far the update moves when the gradient moves within its tolerance, plus rounding.

    A row whose gradient is within tolerance of zero may also count as untouched.
    """
    rule, limits = reference.OPTIMIZERS[optimizer](rate), bounds(eps, state.params, batch, config)
    # Adam divides by 1 - β₂ᵗ, a difference of nearly equal numbers.
    unit = limits.unit + (eps / (1 - BETA2) if optimizer == "adam" else 0)
    result: dict[str, Any] = {"params": {}, "optimizer": {}}
    for name, g in reference.gradients(state.params, batch, config).items():
        table, slots, slack = state.params[name], state.optimizer[name], limits.gradients[name]
        faint = (np.abs(g) <= slack).all(1, keepdims=True)
        probes = [g + way * slack for way in (1, -1, np.sign(g), -np.sign(g))] + [g * ~faint]
        (after, new), *probed = (
            update_rows(rule, table, slots, grads, state.step + 1, scale) for grads in (g, *probes)
        )
        reached = np.flatnonzero(slack.sum(1))
        rounding = limits.unit * (np.abs(table) + rate * scale) + unit * np.abs(after - table)
        result["params"][name] = _spread(after, [p for p, _ in probed], rounding, reached)
        result["optimizer"][name] = {
            slot: _spread(
                new[slot],
                [other[slot] for _, other in probed],
                limits.unit * (np.abs(slots[slot]) + np.abs(new[slot])),
                reached,
            )
            for slot in slots
        }
    return result


def infer(
    eps: float,
    params: Params,
    chunk: Chunk,
    negatives: Int[np.ndarray, "iterations draws"],
    tree: Tree | None,
    config: Config,
    texts: int,
    rate: float,
) -> Float[np.ndarray, "texts vector"]:
    """An iterated fit can amplify errors, so measure that: fit again on tables shaken by `unit`.

    The tolerance is the sum of three such shifts, plus `unit` times the farthest that the
    iterations could carry a vector.
    """
    terms = params["output"].shape[1] + (chunk.words != PAD).sum() * (1 + negatives.shape[1])
    unit, rng = SAFETY * eps * math.sqrt(terms), np.random.default_rng(0)
    shaken = [
        {name: t * (1 + unit * rng.choice([-1, 1], t.shape)) for name, t in params.items()}
        for _ in range(3)
    ]
    exact, *others = (
        reference.infer(tables, chunk, negatives, tree, config, texts, rate)
        for tables in (params, *shaken)
    )
    shift = sum(np.abs(other - exact).max(1, keepdims=True) for other in others)
    return np.broadcast_to(shift + unit * rate * len(negatives), exact.shape)


def tolerance(operation: str, arguments: dict[str, Any], dtype: str) -> Any:
    """The tolerances of a numeric operation's result, in that result's structure."""
    eps = float(np.finfo(dtype).eps)
    if operation == "update":
        return update(eps, **arguments)
    if operation == "infer":
        return infer(eps, **arguments)
    return getattr(bounds(eps, **arguments), operation)


def _spread(
    centre: Float[np.ndarray, "rows *dim"],
    others: list[Float[np.ndarray, "rows *dim"]],
    rounding: Float[np.ndarray, "rows *dim"],
    reached: Int[np.ndarray, " reached"],
) -> Float[np.ndarray, "rows *dim"]:
    spread = np.zeros(centre.shape)
    spread[reached] = (rounding + 2 * np.abs(np.array(others) - centre).max(0))[reached]
    return spread
