"""The Huffman tree of hierarchical softmax. It is built once, on the host."""

import numpy as np
from jaxtyping import Real

from catvec_jax.core.types import PAD, Tree


def huffman(counts: Real[np.ndarray, " words"]) -> Tree:
    """The tree with the least mean depth. Inner nodes are numbered by falling mass, from the root.

    Each merge takes the two lightest nodes, and the first taken gets the sign -1. At equal
    mass a word goes before an inner node, and a lower word id before a higher one.
    """
    # Two queues, each by rising mass: the words, and the inner nodes as they are made.
    words = len(counts)
    order = np.argsort(counts, kind="stable")
    mass = [*np.asarray(counts, float)[order].tolist(), np.inf]
    merged = [np.inf] * words
    taken, leaf, inner = [], 0, 0
    for node in range(words - 1):
        total = 0.0
        for _ in range(2):
            if mass[leaf] <= merged[inner]:
                taken.append(leaf)
                total, leaf = total + mass[leaf], leaf + 1
            else:
                taken.append(words + inner)
                total, inner = total + merged[inner], inner + 1
        merged[node] = total
    # The node that was taken at turn `t` is a child of merge `t // 2`, on side `t % 2`.
    turn = np.full(2 * words - 1, -1)
    turn[taken] = np.arange(len(taken))

    # Walk up from all the leaves at once. The root was never taken, so its turn is -1.
    nodes: list[np.ndarray] = []
    signs, at = [], turn[np.argsort(order)]
    while not nodes or (at >= 0).any():
        nodes.append(np.where(at >= 0, words - 2 - at // 2, PAD).astype(np.int32))
        signs.append(np.where(at >= 0, at % 2 * 2 - 1, 0).astype(np.int8))
        at = np.where(at >= 0, turn[words + at // 2], -1)
    return Tree(np.stack(nodes, axis=1), np.stack(signs, axis=1))


def graft(tree: Tree, counts: Real[np.ndarray, " new_words"]) -> Tree:
    """Add words under a new root, on its +1 side. Old nodes keep their ids; the root's is last."""
    if not len(counts):
        return tree
    old, new = len(np.asarray(tree.nodes)), huffman(counts)
    root = old + len(counts) - 2
    depth = 1 + max(np.shape(tree.nodes)[1], np.shape(new.nodes)[1])

    def below_root(side: Tree, first_id: int, sign: int) -> Tree:
        nodes, signs = np.asarray(side.nodes), np.asarray(side.signs)
        nodes = np.insert(nodes + first_id * (nodes != PAD).astype(np.int32), 0, root, axis=1)
        fill = ((0, 0), (0, depth - nodes.shape[1]))
        signs = np.pad(np.insert(signs, 0, sign, axis=1), fill)
        return Tree(np.pad(nodes, fill, constant_values=PAD), signs)

    sides = below_root(tree, 0, -1), below_root(new, old - 1, 1)
    return Tree(*(np.concatenate(parts) for parts in zip(*sides, strict=True)))
