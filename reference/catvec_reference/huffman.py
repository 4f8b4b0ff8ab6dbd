"""The Huffman tree of hierarchical softmax."""

import heapq

import numpy as np
from jaxtyping import Real

from catvec_reference.types import PAD, Tree

Path = list[tuple[int, int]]


def huffman(counts: Real[np.ndarray, " words"]) -> Tree:
    """Merge the two lightest nodes until one is left. The first taken gets the sign -1.

    Inner nodes are numbered downwards, so the root is 0. At equal mass the older node goes
    first: words by id, then inner nodes in the order in which they were made.
    """
    words = len(counts)
    paths: list[Path] = [[] for _ in range(words)]
    heap = [(count, word, [word]) for word, count in enumerate(counts.tolist())]
    heapq.heapify(heap)
    for merge in range(words - 1):
        first, second = heapq.heappop(heap), heapq.heappop(heap)
        for sign, (_, _, below) in ((-1, first), (1, second)):
            for word in below:
                paths[word].append((words - 2 - merge, sign))
        heapq.heappush(heap, (first[0] + second[0], words + merge, first[2] + second[2]))
    return tree_of(paths)


def graft(tree: Tree, counts: Real[np.ndarray, " new_words"]) -> Tree:
    """Add words under a new root, on its +1 side. Old nodes keep their ids; the root's is last."""
    if not len(counts):
        return tree
    old, new = len(tree.nodes), huffman(counts)
    root = old + len(counts) - 2
    paths = [[(root, -1), *tree.path(word)] for word in range(old)]
    for word in range(len(counts)):
        paths.append([(root, 1), *((old - 1 + node, sign) for node, sign in new.path(word))])
    return tree_of(paths)


def tree_of(paths: list[Path], depth: int = 1) -> Tree:
    """Pad each word's `(node, sign)` pairs to one length, of at least `depth`."""
    shape = len(paths), max(depth, *map(len, paths))
    nodes, signs = np.full(shape, PAD, np.int32), np.zeros(shape, np.int32)
    for word, path in enumerate(paths):
        for level, (node, sign) in enumerate(path):
            nodes[word, level], signs[word, level] = node, sign
    return Tree(nodes, signs)
