"""The optimisers (eq. 3.9 and 3.12 to 3.17), each as its rule for one row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Row = Float[np.ndarray, " dim"]
Slots = dict[str, Float[np.ndarray, "..."]]
"""What an optimiser remembers, by name: of one row, or of a table with the rows on axis 0."""

BETA1, BETA2 = 0.9, 0.999


class Optimizer(NamedTuple):
    """`init(rows, dim)` gives a table's slots. `update(g, slots, t)` gives a row's change and its
    new slots, at step `t` from 1."""

    init: Callable[[int, int], Slots]
    update: Callable[[Row, Slots, int], tuple[Row, Slots]]


def sgd(rate: float) -> Optimizer:
    """`w -= rate g`. The step's `scale` makes the rate fall."""
    return Optimizer(lambda rows, dim: {}, lambda g, slots, t: (-rate * g, {}))


def row_adagrad(rate: float, start: float = 1.0) -> Optimizer:
    """One accumulator a row: `a += |g|²` from `start`, then `w -= rate g / sqrt(a)`."""

    def update(g: Row, slots: Slots, t: int) -> tuple[Row, Slots]:
        a = np.asarray(slots["a"] + g @ g)
        return -rate * g / np.sqrt(a), {"a": a}

    return Optimizer(lambda rows, dim: {"a": np.full(rows, start)}, update)


def adagrad(rate: float) -> Optimizer:
    """One accumulator a number: `a += g²` from 0, then `w -= rate g / sqrt(a + 1e-6)`."""

    def update(g: Row, slots: Slots, t: int) -> tuple[Row, Slots]:
        a = slots["a"] + g * g
        return -rate * g / np.sqrt(a + 1e-6), {"a": a}

    return Optimizer(lambda rows, dim: {"a": np.zeros((rows, dim))}, update)


def adam(rate: float) -> Optimizer:
    """Adam with ε = 1e-8 inside the root (eq. 3.17). `t` counts every step, not the row's own."""

    def update(g: Row, slots: Slots, t: int) -> tuple[Row, Slots]:
        m = BETA1 * slots["m"] + (1 - BETA1) * g
        v = BETA2 * slots["v"] + (1 - BETA2) * g * g
        m_hat, v_hat = m / (1 - BETA1**t), v / (1 - BETA2**t)
        return -rate * m_hat / np.sqrt(v_hat + 1e-8), {"m": m, "v": v}

    return Optimizer(lambda rows, dim: {name: np.zeros((rows, dim)) for name in "mv"}, update)


OPTIMIZERS: dict[str, Callable[[float], Optimizer]] = {
    "row-adagrad": row_adagrad,
    "adagrad": adagrad,
    "adam": adam,
    "sgd": sgd,
}


def update_rows(
    optimizer: Optimizer,
    table: Float[np.ndarray, "rows dim"],
    slots: Slots,
    grads: Float[np.ndarray, "rows dim"],
    t: int,
    scale: float = 1.0,
) -> tuple[Float[np.ndarray, "rows dim"], Slots]:
    """Apply `scale` times the optimiser's change to copies of a table and its slots.

    A row whose gradient is zero is untouched: neither it nor its slots move.
    """
    table = np.array(table, np.float64)
    after = {name: np.array(values, np.float64) for name, values in slots.items()}
    for row, g in enumerate(grads):
        if g.any():
            change, new = optimizer.update(g, {name: after[name][row, ...] for name in after}, t)
            table[row] += scale * change
            for name in after:
                after[name][row] = new[name]
    return table, after


def update_whole(
    optimizer: Optimizer,
    value: Float[np.ndarray, "*shape"],
    slots: Slots,
    grad: Float[np.ndarray, "*shape"],
    t: int,
    scale: float = 1.0,
) -> tuple[Float[np.ndarray, "*shape"], Slots]:
    """The same for a dense parameter, whose last axis counts as a row. Every row moves, even one
    whose gradient is zero."""
    rows = np.array(np.atleast_1d(value), np.float64)
    rows = rows.reshape(-1, rows.shape[-1])
    after = {name: np.array(values, np.float64) for name, values in slots.items()}
    for row, g in enumerate(grad.reshape(rows.shape)):
        change, new = optimizer.update(g, {name: after[name][row, ...] for name in after}, t)
        rows[row] += scale * change
        for name in after:
            after[name][row] = new[name]
    return rows.reshape(value.shape), after
