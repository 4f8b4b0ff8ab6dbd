"""How alike the categories of two trees are, by their names and by their items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.arrays import unit
from catvec_jax.members.names import spelling_vectors, unit_rows
from catvec_jax.members.pretrained.encoder import Encoder

SPELLING = 0.5
"""What spelling counts for beside an encoder, where the two sides are spelt alike."""
GOOD, LEAST_GOOD = 0.75, 0.5
"""A usual good match is the best match of the category at this quantile, and at least 0.5."""


class Described(NamedTuple):
    """Texts about one tree's nodes."""

    texts: Sequence[str]
    of_node: Ragged


class Likeness:
    """The cosines of the nodes' texts, over that of a usual good match."""

    def __init__(self, first: Described, second: Described, encoder: Encoder | None) -> None:
        spelt, cut = spelling_vectors([*first.texts, *second.texts]), len(first.texts)
        sums = [side.of_node.matrix(len(side.texts)) for side in (first, second)]
        self.has: list[Bool[np.ndarray, " _nodes"]] = [
            s.of_node.lengths > 0 for s in (first, second)
        ]
        self._spelt = unit_rows(sums[0] @ spelt[:cut]), unit_rows(sums[1] @ spelt[cut:]).T.tocsr()
        self._encoded, self._spelling, self._good = None, 1.0, 1.0
        some = np.flatnonzero(self.has[0])
        some = some[:: len(some) // 1000 + 1]
        if encoder:
            sides = zip(sums, (first, second), strict=True)
            self._encoded = [unit(total @ _centred(encoder(side.texts))) for total, side in sides]
            self._spelling = SPELLING * float(np.quantile(self._by_spelling(some).max(1), GOOD))
        self._good = max(float(np.quantile(self(some).max(1), GOOD)), LEAST_GOOD)

    def __call__(self, nodes: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some targets"]:
        cosines = self._spelling * self._by_spelling(nodes)
        if self._encoded:
            cosines += (1 - self._spelling) * (self._encoded[0][nodes] @ self._encoded[1].T)
        return cosines / np.float32(self._good)

    def _by_spelling(self, nodes: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some targets"]:
        return (self._spelt[0][nodes] @ self._spelt[1]).toarray()


def mean_likeness(
    kinds: Sequence[Likeness], nodes: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some targets"]:
    """Over the kinds of text that both of a pair have."""
    counts = sum(np.outer(kind.has[0][nodes], kind.has[1]).astype(np.int8) for kind in kinds)
    return sum(kind(nodes) for kind in kinds) / np.maximum(counts, 1)


def _centred(vectors: Float[np.ndarray, "texts dim"]) -> Float[np.ndarray, "texts dim"]:
    """Without what all of one side's texts share, such as their language."""
    return unit(vectors - vectors.sum(0) / np.float32(len(vectors) + 5))
