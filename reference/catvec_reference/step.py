"""The loss, its gradients by the chain rule, and the training step."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from catvec_reference.losses import OUTPUTS, Errors
from catvec_reference.models import forward
from catvec_reference.optimizers import Optimizer, Slots, update_rows
from catvec_reference.sampling import Noise, sample
from catvec_reference.types import Batch, Chunk, Config, Input, Params, Prediction


class State(NamedTuple):
    """All that training changes. A table with no optimiser state is frozen."""

    params: Params
    optimizer: dict[str, Slots]
    step: int


class Info(NamedTuple):
    """The summed loss of a step, and the summed weight of the targets behind it."""

    loss: float
    weight: float


Step = Callable[..., tuple[State, Info]]
Optimizers = Optimizer | Mapping[str, Optimizer]
"""One optimiser for all the tables, or one for each by its name."""


def hidden_vector(params: Params, inputs: list[Input], dim: int) -> Float[np.ndarray, " hidden"]:
    """`h = sum_i share_i w_i`, each input row `w_i` in its slot."""
    hidden = np.zeros(params["output"].shape[1]).reshape(-1, dim)
    for table, row, share, slot in inputs:
        hidden[slot] += share * params[table][row].astype(np.float64)
    return hidden.ravel()


def predict(
    params: Params, prediction: Prediction, batch: Batch, config: Config
) -> tuple[Float[np.ndarray, " hidden"], float, Errors]:
    """One prediction's hidden vector, its loss, and that loss's derivatives by the logits."""
    layer = config.output if callable(config.output) else OUTPUTS.get(config.output)
    if layer is None:
        raise ValueError(f"config.output is {config.output!r}. Choose from: {', '.join(OUTPUTS)}.")
    hidden = hidden_vector(params, prediction.inputs, config.dim)
    loss, errors = layer(params["output"] @ hidden, prediction, batch, config)
    return hidden, loss, errors


def loss(params: Params, batch: Batch, config: Config) -> float:
    """The batch's loss, summed over its targets."""
    terms = (p.weight * predict(params, p, batch, config)[1] for p in forward(batch, config))
    return sum(terms, 0.0)


def gradients(params: Params, batch: Batch, config: Config) -> Params:
    """The gradient of `loss` for every table. With `e_r = weight ∂loss/∂x_r` and `x_r = u_r·h`:

    `∂/∂u_r = e_r h`, `∂/∂h = sum_r e_r u_r`, and `∂/∂w_i = share_i ∂/∂h` within `w_i`'s slot.
    """
    grads = {name: np.zeros(table.shape) for name, table in params.items()}
    output = params["output"].astype(np.float64)
    for prediction in forward(batch, config):
        hidden, _, errors = predict(params, prediction, batch, config)
        by_hidden = np.zeros_like(hidden)
        for row, error in errors:
            grads["output"][row] += prediction.weight * error * hidden
            by_hidden += prediction.weight * error * output[row]
        for table, row, share, slot in prediction.inputs:
            grads[table][row] += share * by_hidden.reshape(-1, config.dim)[slot]
    return grads


def init_state(params: Params, optimizer: Optimizers, frozen: tuple[str, ...] = ()) -> State:
    """The state before the first step, in which every table but the `frozen` ones learns."""
    slots = {
        name: _rule(optimizer, name).init(*params[name].shape)
        for name in params
        if name not in frozen
    }
    return State(params, slots, 0)


def make_step(
    config: Config, optimizer: Optimizers, frozen_rows: Mapping[str, Any] | None = None
) -> Step:
    """Build `step(state, batch, scale=1.0) -> (state, info)`, where `scale` multiplies the rate.

    `frozen_rows` holds still a table's first rows, or those that a mask marks.
    """

    def step(state: State, batch: Batch, scale: float = 1.0) -> tuple[State, Info]:
        grads = gradients(state.params, batch, config)
        params, slots = dict(state.params), {}
        for name in state.optimizer:
            still = (frozen_rows or {}).get(name, 0)
            grads[name][still if np.ndim(still) else slice(still)] = 0
            params[name], slots[name] = update_rows(
                _rule(optimizer, name),
                params[name],
                state.optimizer[name],
                grads[name],
                state.step + 1,
                scale,
            )
        weight = sum((prediction.weight for prediction in forward(batch, config)), 0.0)
        return State(params, slots, state.step + 1), Info(loss(state.params, batch, config), weight)

    return step


def run(
    step: Step,
    state: State,
    rng: np.random.Generator,
    chunks: Iterable[Chunk],
    scales: Iterable[float],
    noise: Noise,
    config: Config,
) -> tuple[State, Info]:
    """Take a step for each chunk, up to the first whose scale is 0."""
    total = Info(0.0, 0.0)
    for chunk, scale in zip(chunks, scales, strict=True):
        if scale == 0:
            break
        state, info = step(state, sample(rng, chunk, noise, config), scale)
        total = Info(total.loss + info.loss, total.weight + info.weight)
    return state, total


def _rule(optimizer: Optimizers, table: str) -> Optimizer:
    return optimizer[table] if isinstance(optimizer, Mapping) else optimizer
