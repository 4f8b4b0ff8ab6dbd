"""The data that the core's functions pass to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jaxtyping import Array, ArrayLike, Float, Int

PAD = 2**31 - 1
"""The id of nothing. It is past the end of every table, so its updates are dropped."""

Params = dict[str, Float[Array, "_rows _dim"]]
"""Tables by name: `entity`, `category` and `word` are inputs, and `output` scores the targets."""

Take = Callable[[str, Any], Array]
"""`take(table, ids)` gives rows, shaped `(*ids.shape, dim)`. Give the rows of `PAD` no weight."""


class Sizes(NamedTuple):
    """The number of rows of each table."""

    words: int
    entities: int = 1
    categories: int = 1


class Tree(NamedTuple):
    """Each word's path in a binary tree: inner nodes by falling id, then `PAD`."""

    nodes: Int[ArrayLike, "words depth"]
    signs: Int[ArrayLike, "words depth"]
    """+1 or -1 for the branch taken at each node, 0 under `PAD`."""


class Chunk(NamedTuple):
    """Texts cut into strips of one width. A strip never holds words of two texts.

    For `classifier`, `words` are features and `weights` their values, and several strips make
    one text: `entity` then gives each strip's row in `categories` and `importance`.
    """

    words: Int[ArrayLike, "strips width"]
    weights: Float[ArrayLike, "strips width"]
    """How many times each word is predicted: 0 for padding and for a word that is only context."""
    entity: Int[ArrayLike, " strips"]
    categories: Int[ArrayLike, "texts slots"]
    importance: Float[ArrayLike, " texts"]
    """The row's weight in the loss."""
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
    """`(groups, draws)` shared by equal runs of strips, or `(strips, width, k)` per target.

    For the softmax, `(candidates,)` without repeats.
    """
    tree: Tree | None = None


class Task(NamedTuple):
    """What a model asks of an output layer: hidden vectors, and the targets they predict."""

    hidden: Float[Array, "groups vectors hidden"]
    targets: Int[Array, "groups targets"]
    weights: Float[Array, "groups vectors targets"]
    """How many times each vector of a group predicts each of its targets."""


ModelFn = Callable[[Take, Batch, "Config"], Task]
LossFn = Callable[[Take, Task, Batch, "Config"], Float[Array, ""]]


def resolve(field: str, choice: str | Callable, known: Mapping[str, Callable]) -> Callable:
    """The function that a field of `Config` names, or the user's own."""
    if callable(choice):
        return choice
    if choice not in known:
        raise ValueError(f"Config.{field} is {choice!r}. Give a function or: {', '.join(known)}.")
    return known[choice]


@dataclass(frozen=True)
class Config:
    """The static settings of a step. It is hashable: pass it to `jit` as a static argument."""

    model: str | ModelFn = "cv-dbow"
    """A name from `MODELS`, or your own function."""
    output: str | LossFn = "neg"
    """A name from `OUTPUTS`, or your own function."""
    dim: int = 128
    pooling: Literal["sum", "mean", "concat"] = "sum"
    window: int = 5
    shrink: bool = True
    """Draw each window's reach from 1 to `window`, as word2vec does."""
    empty_windows: bool = False
    """With `shrink`, draw the reach from 0. DM's own rows must then predict some words alone, so
    they learn the text's topic, which its other words would otherwise give away."""
    negatives: int = 5
    """`k`, the negatives per target."""
    shared: tuple[int, int] | None = (1, 128)
    """`(groups, draws)` of shared negatives. `None` draws `k` for each target."""
    margin: float = 0.0
    """What the softmax takes off the true logit."""
    dense_nodes: int = 64
    """Tree nodes scored as one matrix product. It changes the speed, not the result."""
    tiles: int | None = None
    """A bound on a batch's `path_tiles`. `None` takes the worst case; too low a one gives NaN."""

    def __post_init__(self) -> None:
        if self.pooling not in ("sum", "mean", "concat"):
            raise ValueError(f"Config.pooling is {self.pooling!r}. Choose from: sum, mean, concat.")
        for name in ("dim", "window", "negatives", "dense_nodes"):
            if getattr(self, name) < 1:
                raise ValueError(f"Config.{name} is {getattr(self, name)}. Give 1 or more.")
