"""A shrunk classifier's table: each feature's row is a sum of a few categories' codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged


@dataclass(frozen=True, repr=False)
class Mixtures:
    """Row `i` is `2 ** exponents[i]` times the sum of its `levels` times its `codes`."""

    codes: Ragged
    levels: Int[np.ndarray, " entries"]
    exponents: Int[np.ndarray, " features"]

    @cached_property
    def _amounts(self) -> Float[np.ndarray, " entries"]:
        return np.ldexp(self.levels.astype(np.float32), self.exponents[self.codes.rows])

    def pool(
        self,
        weights: sparse.csr_array,
        ids: Int[np.ndarray, " columns"],
        codes: Float[np.ndarray, "codes dim"],
    ) -> Float[np.ndarray, "texts dim"]:
        """`weights @ table[ids]`."""
        own, amounts = self.codes.take(ids), Ragged(self._amounts, self.codes.offsets).take(ids)
        return weights @ (own.matrix(len(codes), amounts.values) @ codes)
