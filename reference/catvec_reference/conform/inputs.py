"""Random tables, batches and optimiser states, each of a kind that tends to expose a bug."""

import numpy as np

import catvec_reference as reference
from catvec_reference import PAD, Batch, Config, Params, Sizes, State, Tree
from catvec_reference.huffman import tree_of

KINDS = ("plain", "repeats", "padding", "one-word", "large", "fresh", "empty-windows")
SIZES = Sizes(words=12, entities=6, categories=7, nodes=10)
STRIPS, WIDTH, SLOTS = 4, 5, 2
ANCESTORS = np.array(
    [[7, 0, PAD], [7, 8, 1], [7, 8, 2], [3, PAD, PAD], [3, 4, PAD], [9, 5, PAD], [3, 4, 6]]
)
"""A category tree with paths of one to three nodes, in which some categories hold others."""


def random_params(rng: np.random.Generator, config: Config, kind: str) -> Params:
    """Tables with logits near 1; in the thousands if `large`; as before training if `fresh`."""
    if kind == "fresh":
        return reference.init(rng, config, SIZES)
    params = {}
    for name, (rows, size) in reference.table_shapes(config, SIZES).items():
        spread = rng.choice([1, 40, 40], (rows, 1)) if kind == "large" else 1
        params[name] = rng.normal(size=(rows, size)) * spread / size**0.25
    return params


def random_state(rng: np.random.Generator, params: Params, optimizer: str, kind: str) -> State:
    """The state after up to three steps in which every row had a gradient."""
    rule = reference.OPTIMIZERS[optimizer](1.0)
    state = reference.init_state(params, rule)
    steps = 0 if kind == "fresh" else int(rng.integers(1, 4))
    for t in range(1, steps + 1):
        for name, table in params.items():
            state.optimizer[name] = reference.optimizers.update_rows(
                rule, table, state.optimizer[name], rng.normal(size=table.shape), t
            )[1]
    return state._replace(step=steps)


def random_batch(rng: np.random.Generator, config: Config, kind: str) -> Batch:
    """A batch whose shapes depend on `config` alone. Padding is at the right of a strip."""
    classifier = config.model == "classifier"
    texts = 2 if classifier else STRIPS
    targets = SIZES.categories if classifier else SIZES.words

    def ids(count: int, *shape: int) -> np.ndarray:
        return rng.integers(2 if kind == "repeats" else count, size=shape)

    words, entity = ids(SIZES.words, STRIPS, WIDTH), ids(SIZES.entities, STRIPS)
    categories = np.array([rng.permutation(SIZES.categories)[:SLOTS] for _ in range(texts)])
    if classifier:
        entity = np.arange(STRIPS) % texts
    if kind == "repeats":
        categories[:] = categories[0]
    else:
        categories[0, 1:] = PAD
    if kind == "one-word":
        words[:, 1:] = PAD
    if kind == "padding":
        words[np.arange(WIDTH) >= rng.integers(2, WIDTH, (STRIPS, 1))] = PAD
        words[-1], entity[-1], categories[1] = PAD, PAD, PAD
    weights = rng.choice([0, 0.5, 1, 2], words.shape, p=[0.1, 0.1, 0.7, 0.1]) * (words != PAD)
    reach = rng.integers(0 if kind == "empty-windows" else 1, config.window + 1, words.shape)

    negatives = tree = None
    if config.output == "hs":
        tree = random_tree(rng, targets)
    elif config.output == "softmax":
        negatives = np.append(rng.permutation(targets)[:6], PAD)
    else:
        places = categories.shape if classifier else words.shape
        negatives = ids(targets, *(config.shared or (*places, config.negatives)))
    importance = rng.choice([0.5, 1.0, 1.0, 2.0], texts)
    return Batch(words, weights, entity, categories, importance, reach, negatives, tree)


def random_tree(rng: np.random.Generator, words: int) -> Tree:
    """The Huffman tree of skewed counts, padded to the greatest depth that one could have."""
    tree = reference.huffman(np.exp(rng.uniform(0, 7, words)))
    return tree_of([tree.path(word) for word in range(words)], words - 1)
