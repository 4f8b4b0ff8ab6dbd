"""What the training loop is fed: shuffled, fixed-shape chunks, many steps at a time."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from catvec_jax import core
from catvec_jax.core.ragged import Ragged, round_up


class Block(NamedTuple):
    """Each lane's stacked chunks, and the share of an epoch that each is: 0 for a spare step."""

    chunks: list[core.Chunk]
    shares: Float[np.ndarray, "lanes steps"]
    config: core.Config


class Feed(Protocol):
    lanes: int

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        """One epoch. It depends on `rng` alone."""


class Rows(NamedTuple):
    """What a step needs to know of each row, besides its text."""

    entity: Int[np.ndarray, " rows"]
    categories: Ragged
    importance: Float[np.ndarray, " rows"]


def block_steps(slots: int) -> int:
    """Steps to a block: enough that a call from Python costs nothing beside them."""
    return min(max(2**17 // round_up(slots), 8), 64)


def stack(values: np.ndarray, shape: tuple[int, ...], fill: float) -> np.ndarray:
    """Split the first axis into `shape`, filling what is missing."""
    missing = int(np.prod(shape)) - len(values)
    if missing:
        values = np.concatenate([values, np.full((missing, *values.shape[1:]), fill, values.dtype)])
    return values.reshape(*shape, *values.shape[1:])
