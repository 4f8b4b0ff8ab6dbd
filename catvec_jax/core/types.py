"""The data that the core's functions pass to each other.

Compiled code needs fixed shapes, so texts are cut into *strips*: rows of word ids of one width,
filled up with `PAD`. A long text takes several strips. For a model with windows, each strip
repeats a few words of its neighbours, its *halo*, as context that is not predicted again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jaxtyping import Array, ArrayLike, Float, Int

PAD = 2**31 - 1
"""The id of nothing. It is past the end of every table, so its updates are dropped."""

Params = dict[str, Float[Array, "..."]]
"""Tables and dense parameters by name. `entity`, `category` and `word` are the standard input
tables, and `output` scores the targets."""

Take = Callable[..., Array]
"""`take(table, ids)` gives rows, shaped `(*ids.shape, width)`. Give the rows of `PAD` no weight.
`take(name)` gives a dense parameter."""

Pooling = Literal["sum", "mean", "concat"]


class Sizes(NamedTuple):
    """How many there are of each thing that a table can have a row for."""

    words: int
    entities: int = 1
    categories: int = 1
    nodes: int = 1
    """The nodes of the category tree: the categories and all their ancestors."""


class Tree(NamedTuple):
    """The Huffman tree, as each word's path: inner nodes by falling id, then `PAD`."""

    nodes: Int[ArrayLike, "words depth"]
    signs: Int[ArrayLike, "words depth"]
    """+1 or -1 for the branch taken at each node, 0 under `PAD`."""


class Chunk(NamedTuple):
    """The strips of one step. A strip never holds words of two texts.

    For a model that predicts words, each strip has its own row in `categories` and `importance`.
    For one that predicts categories, `words` are features and `weights` their values, and several
    strips make one text: `entity` then gives each strip's row in `categories` and `importance`.
    """

    words: Int[ArrayLike, "strips width"]
    weights: Float[ArrayLike, "strips width"]
    """How many times each word is predicted: 0 for padding and for a word that is only context."""
    entity: Int[ArrayLike, " strips"]
    categories: Int[ArrayLike, "texts slots"]
    """Each text's categories, then `PAD`."""
    importance: Float[ArrayLike, " texts"]
    """The text's weight in the loss."""
    rivals: Int[ArrayLike, " rivals"] | None = None
    """Categories that a sampled softmax must score in this step."""


class Batch(NamedTuple):
    """A chunk with every random choice made, so that the loss is a plain function of it."""

    words: Int[Array, "strips width"]
    weights: Float[Array, "strips width"]
    entity: Int[Array, " strips"]
    categories: Int[Array, "texts slots"]
    importance: Float[Array, " texts"]
    reach: Int[Array, "strips width"]
    """How far each position's window extends to either side."""
    negatives: Int[Array, "*draws"] | None = None
    """Noise draws: `(groups, draws)` shared by runs of texts, or `(texts, places, k)` per target.

    For the softmax, `(candidates,)` without repeats.
    """
    tree: Tree | None = None
    ancestors: Int[Array, "categories levels"] | None = None
    """Each category's nodes in the category tree, from the top down to its own, then `PAD`."""


class Task(NamedTuple):
    """What a model asks of an output layer: hidden vectors, and the targets they predict."""

    hidden: Float[Array, "groups vectors hidden"]
    targets: Int[Array, "groups targets"]
    weights: Float[Array, "groups vectors targets"]
    """How many times each vector of a group predicts each of its targets."""


@dataclass(frozen=True)
class BaseConfig:
    """The fields of `Config`, which models and losses read. `Config` also resolves the names."""

    model: str | Callable = "cv-dbow"
    """A name from `MODELS`, an `Architecture`, or a function."""
    output: str | Callable = "neg"
    """A name from `OUTPUTS`, an `Output`, or a function."""
    dim: int = 128
    pooling: Pooling = "sum"
    window: int = 5
    shrink: bool = True
    """Draw each window's reach from 1 to `window`, as word2vec does."""
    empty_windows: bool = False
    """With `shrink`, draw the reach from 0. Some words then have no context, so DM's entity and
    category rows must learn the text's topic and cannot leave it to the neighbouring words."""
    negatives: int = 5
    """`k`, the negatives per target."""
    shared: tuple[int, int] | None = (1, 128)
    """`(groups, draws)` of shared negatives. `None` draws `k` for each target."""
    margin: float = 0.0
    """What the softmax takes off the true logit."""
    dense_nodes: int = 64
    """Huffman nodes scored as one matrix product. It changes the speed, not the result."""

    def __post_init__(self) -> None:
        if self.pooling not in ("sum", "mean", "concat"):
            raise ValueError(f"Config.pooling is {self.pooling!r}. Choose from: sum, mean, concat.")
        for name in ("dim", "window", "negatives"):
            if getattr(self, name) < 1:
                raise ValueError(f"Config.{name} is {getattr(self, name)}. Give 1 or more.")
        if isinstance(self.shared, list):
            object.__setattr__(self, "shared", tuple(self.shared))
        if self.shared is not None and (len(self.shared) != 2 or min(self.shared) < 1):
            raise ValueError(
                f"Config.shared is {self.shared}. Give (groups, draws), each 1 or more, or None."
            )
        if self.dense_nodes < 0:
            raise ValueError(f"Config.dense_nodes is {self.dense_nodes}. Give 0 or more.")
