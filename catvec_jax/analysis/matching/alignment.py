"""From how alike categories are to the chance of each match, given the shapes of both trees.

A category's match depends on its parent's: it stays there, steps down, goes to a relative, or
jumps anywhere. That is a hidden Markov model on the first tree, whose states are the second's
categories and "none", so one pass up and one down give every chance. See docs/trees.md.
"""

from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

# The logarithm of each move's weight. A step down to a child has 0.
GRANDCHILD, SIBLING, JUMP, STAY = -3.0, -4.2, -8.6, -5.75
LIKENESS, STAY_LIKENESS = 8.0, 3.2
"""A move adds 8 (likeness - 1), and staying 3.2 likeness. A usual good match has likeness 1."""
DEEP, NONE = -1.0, -9.6
"""A top category has only its likeness to go by, which counts twice. These are for a match that is
not at the top, and for none."""
CHILDREN = 0.17
"""What the descendants' evidence counts for, since they err alike."""
PASSES, PRICES = 4, (-2.2, 3.0)
"""After each pass, a target costs more if several categories moved to it, and less if none did."""

Likeness = Callable[[Int[np.ndarray, " some"]], Float[np.ndarray, "some targets"]]
Chances = Float[np.ndarray, " targets_and_none"]


def align(
    parents: Int[np.ndarray, " nodes"], targets: Int[np.ndarray, " targets"], likeness: Likeness
) -> Iterator[tuple[int, Chances]]:
    """Each node and its chances, given each node's parent and each target's.

    A top node's parent is -1, and parents come before their children. The chances are squared:
    thousands of faint candidates would otherwise make every match look doubtful.
    """
    prices, groups = np.zeros(len(targets) + 1), list(_branches(parents))
    for left in reversed(range(PASSES if (parents >= 0).any() else 1)):
        one = _Pass(targets, prices)
        for nodes, own in groups:
            for node, chances in zip(nodes.tolist(), one.run(own, likeness(nodes)), strict=True):
                if not left:
                    yield node, chances**2 / (chances @ chances)
        prices = np.clip(prices + np.log(one.claims + 1e-3), *PRICES)


def _branches(parents: Int[np.ndarray, " nodes"]) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Whole branches, at least 256 nodes at a time, and their parents' places among them."""
    top = np.arange(len(parents))
    for node in np.flatnonzero(parents >= 0):
        top[node] = top[parents[node]]
    order = np.argsort(top, kind="stable")
    ends = np.flatnonzero(np.diff(top[order])) + 1
    for nodes in np.split(order, ends[np.flatnonzero(np.diff(ends // 256, prepend=0))]):
        place = {node: at for at, node in enumerate(nodes.tolist())} | {-1: -1}
        yield nodes, [place[parent] for parent in parents[nodes].tolist()]


class _Pass:
    def __init__(self, targets: Int[np.ndarray, " targets"], prices: Chances) -> None:
        self.claims = np.zeros(len(prices))
        """How many categories are expected to have moved to each target."""
        self._moves, self._prices = _moves(targets), prices
        self._back, self._start = self._moves.T.tocsr(), np.pad(DEEP * (targets >= 0), (0, 1))

    def run(
        self, parents: list[int], likeness: Float[np.ndarray, "nodes targets"]
    ) -> Iterator[Chances]:
        # For each inner node: the log of how well its descendants fit each of its matches.
        below = {node: np.zeros(len(self.claims)) for node in set(parents) - {-1}}

        def weights(node: int) -> tuple[Chances, Chances]:
            """Of each match, with all that is below it: when moved to, and when stayed at."""
            alike = np.pad(likeness[node].astype(float), (0, 1))
            fit = CHILDREN * (below[node] - below[node].max()) if node in below else 0
            moved, stayed = LIKENESS * (alike - 1), STAY + STAY_LIKENESS * alike
            if parents[node] < 0:
                moved, stayed = (
                    2 * moved + self._start,
                    np.append(np.full(len(alike) - 1, -np.inf), NONE),
                )
            else:
                moved -= self._prices
            moved[-1], fit = -np.inf, np.maximum(fit, -200)
            return np.exp(moved + fit), np.exp(stayed + fit)

        for node in reversed(range(len(parents))):
            if parents[node] >= 0:
                below[parents[node]] += np.log(self._message(*weights(node)))
        inner: dict[int, Chances] = {}
        for node, parent in enumerate(parents):
            moved, stayed = weights(node)
            if parent >= 0:
                above = inner[parent] / self._message(moved, stayed)
                moved *= self._back @ above + np.exp(JUMP) * above.sum()
                stayed *= above
            total = moved.sum() + stayed.sum()
            self.claims += moved / total
            chances = (moved + stayed) / total
            if node in below:
                inner[node] = chances
            yield chances

    def _message(self, moved: Chances, stayed: Chances) -> Chances:
        """How well a child fits each match of its parent."""
        return stayed + self._moves @ moved + np.exp(JUMP) * moved.sum()


def _moves(parents: Int[np.ndarray, " targets"]) -> sparse.csr_array:
    """The weight of the move from each target to each near one. "None" stands above the top."""
    size = len(parents) + 1
    step = np.ones(len(parents)), (parents % size, np.arange(len(parents)))
    down = sparse.csr_array(step, (size, size))
    # The siblings in a very wide family are left to jumps, or their pairs would fill the memory.
    narrow = sparse.diags_array((down.sum(axis=1) <= 200).astype(float)) @ down
    beside = narrow.T @ narrow + down.T  # the siblings and the parent
    beside = beside - sparse.diags_array(beside.diagonal())
    return (down + np.exp(GRANDCHILD) * down @ down + np.exp(SIBLING) * beside).tocsr()
