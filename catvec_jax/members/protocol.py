"""What every member of a model can do."""

from typing import Protocol, Self

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.text.reader import Texts
from catvec_jax.text.vocabulary import Vocabulary


class Member(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def dim(self) -> int:
        """The length of the vectors from `embed`."""

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        """Unit vectors. Zero for a text of which nothing is known."""

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> Self:
        """For a model that keeps only these items, in this order."""

    def with_categories(self, ids: Int[np.ndarray, " kept"]) -> Self:
        """Likewise for categories."""
