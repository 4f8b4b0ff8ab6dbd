"""Blocks: the chunks of many steps, stacked, which one call of `run` works through."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from catvec_jax.core.ragged import round_up
from catvec_jax.core.types import Chunk


class Block(NamedTuple):
    """Each lane's stacked chunks, and the share of an epoch that each is: 0 for a spare step."""

    chunks: list[Chunk]
    shares: Float[np.ndarray, "lanes steps"]


def block_steps(slots: int, devices: int) -> int:
    """Chunks to a block: for each device, enough that a call from Python costs nothing."""
    return min(max(2**17 // round_up(slots), 8), 64) * devices


def stack(values: np.ndarray, shape: tuple[int, ...], fill: float) -> np.ndarray:
    """Split the first axis into `shape`, filling what is missing."""
    missing = int(np.prod(shape)) - len(values)
    if missing:
        values = np.concatenate([values, np.full((missing, *values.shape[1:]), fill, values.dtype)])
    return values.reshape(*shape, *values.shape[1:])
