"""The data that the reference's functions pass to each other. The fields are the core's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

PAD = 2**31 - 1
"""The id of nothing."""

Params = dict[str, Float[np.ndarray, "..."]]
"""Arrays by name: `entity`, `category` and `word` are inputs, and `output` scores the targets."""


class Sizes(NamedTuple):
    """The number of rows of each table."""

    words: int
    entities: int = 1
    categories: int = 1
    nodes: int = 1


class Tree(NamedTuple):
    """Each word's path in a binary tree: inner nodes by falling id, then `PAD`."""

    nodes: Int[np.ndarray, "words depth"]
    signs: Int[np.ndarray, "words depth"]
    """+1 or -1 for the branch taken at each node, 0 under `PAD`."""

    def path(self, word: int) -> list[tuple[int, int]]:
        """The word's inner nodes, each with its sign."""
        steps = zip(self.nodes[word].tolist(), self.signs[word].tolist(), strict=True)
        return [(node, sign) for node, sign in steps if node != PAD]


class Chunk(NamedTuple):
    """Texts as strips of one width. A strip never holds words of two texts.

    For `classifier`, `words` are features and `weights` their values, and several strips make
    one text: `entity` then gives each strip's row in `categories` and `importance`.
    """

    words: Int[np.ndarray, "strips width"]
    weights: Float[np.ndarray, "strips width"]
    """How many times each word is predicted: 0 for a word that is only context."""
    entity: Int[np.ndarray, " strips"]
    categories: Int[np.ndarray, "texts slots"]
    importance: Float[np.ndarray, " texts"]
    """The row's weight in the loss."""


class Batch(NamedTuple):
    """A chunk with every random choice made, so that the loss is a plain function of it."""

    words: Int[np.ndarray, "strips width"]
    weights: Float[np.ndarray, "strips width"]
    entity: Int[np.ndarray, " strips"]
    categories: Int[np.ndarray, "texts slots"]
    importance: Float[np.ndarray, " texts"]
    reach: Int[np.ndarray, "strips width"]
    """How far each position's window extends to either side."""
    negatives: Int[np.ndarray, "*draws"] | None = None
    """`(groups, draws)` shared by equal runs of texts, or `(texts, places, k)` per target.

    For the softmax, `(candidates,)` without repeats.
    """
    tree: Tree | None = None
    ancestors: Int[np.ndarray, "categories levels"] | None = None
    """Each category's nodes in the category tree, from the top down to its own, then `PAD`."""


class Config(NamedTuple):
    """The settings that decide a result. The core's also has some that only decide its speed."""

    model: str | Callable = "cv-dbow"
    output: str | Callable = "neg"
    """Names from `MODELS` and `OUTPUTS`. `loss` and `gradients` also take functions like those."""
    dim: int = 128
    pooling: str = "sum"
    window: int = 5
    shrink: bool = True
    """Draw each window's reach from 1 to `window`, as word2vec does."""
    negatives: int = 5
    """`k`, the negatives per target."""
    shared: tuple[int, int] | None = (1, 128)
    """`(groups, draws)` of shared negatives. `None` draws `k` for each target."""
    margin: float = 0.0
    """What the softmax takes off the true logit."""
    empty_windows: bool = False
    """With `shrink`, draw the reach from 0."""


class Input(NamedTuple):
    """One term of a hidden vector: `share * params[table][row]`, added at `slot`."""

    table: str
    row: int
    share: float = 1.0
    slot: int = 0
    """Which `dim` numbers of the hidden vector it goes to. Only `concat` has more than one."""


class Prediction(NamedTuple):
    """One term of the loss: the pooled `inputs` predict `target`, `weight` times."""

    inputs: list[Input]
    target: int
    weight: float
    text: int
    place: int
    """With `text`, where the target stands in the batch. That picks its negatives."""
    siblings: list[int]
    """The targets predicted along with this one, itself too. None is its rival in a softmax."""
