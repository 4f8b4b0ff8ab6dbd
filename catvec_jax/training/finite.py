"""Keeping numbers that are not finite out of a model."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Float16

from catvec_jax.errors import DivergedError


def halve(
    member: str,
    table: Float[np.ndarray, "rows dim"],
    addend: Callable[[slice], Float[np.ndarray, "_some dim"]] | None = None,
) -> Float16[np.ndarray, "rows dim"]:
    """A table, plus any addend's rows, in the half precision that a model keeps."""
    halved = np.empty(table.shape, np.float16)
    for start in range(0, len(table), 8192):
        rows = slice(start, min(start + 8192, len(table)))
        values = table[rows] + addend(rows) if addend else table[rows]
        if not max(values.max(), -values.min()) < 6e4:
            raise diverged(member, "its tables overflowed")
        halved[rows] = values
    return halved


def diverged(member: str, sign: str) -> DivergedError:
    return DivergedError(
        f"Training {member} diverged: {sign}. Nothing was saved. Lower --rate or --batch-size, "
        "or use --optimizer row-adagrad."
    )
