"""The records that describe a model and an output layer, built in or a user's own."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal

from jaxtyping import Array, Float

from catvec_jax.core.types import BaseConfig, Batch, Pooling, Sizes, Take, Task

Length = int | str | Callable
"""A number, `"dim"`, or a function of the config."""


@dataclass(frozen=True)
class Table:
    """A table that is read by `take(name, ids)`. A step updates only the rows that it reads."""

    name: str
    rows: int | str
    """A number, or a field of `Sizes`: `words`, `entities`, `categories` or `nodes`."""
    width: Length = "dim"
    init: Callable | None = None
    """`init(key, shape)`, as in `jax.nn.initializers`. By default, `U(-0.5, 0.5) / sqrt(dim)`."""

    def __post_init__(self) -> None:
        if self.rows not in Sizes._fields and not _is_count(self.rows):
            raise ValueError(
                f"The table {self.name!r} has the rows {self.rows!r}. Give 1 or more, or one of: "
                f"{', '.join(Sizes._fields)}."
            )

    def lengths(self, config: BaseConfig) -> tuple[int, ...]:
        """The shape of a row."""
        return (_length(self.name, self.width, config),)


@dataclass(frozen=True)
class Dense:
    """A parameter of any shape that is read by `take(name)`. A step updates all of it."""

    name: str
    shape: Sequence[Length]
    init: Callable | None = None
    """As for a table."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", _as_tuple(self.shape))

    def lengths(self, config: BaseConfig) -> tuple[int, ...]:
        """The shape, in numbers."""
        return tuple(_length(self.name, length, config) for length in self.shape)


STANDARD = (Table("entity", "entities"), Table("category", "categories"), Table("word", "words"))
"""The input tables that need no declaration."""


@dataclass(frozen=True)
class Architecture:
    """A model. `Config.architecture` fills in each field that is `None` by tracing `function`."""

    function: Callable
    """`function(take, batch, config) -> Task`."""
    predicts: Literal["words", "categories"] | None = None
    windows: bool | None = None
    """Whether it needs words in order, with their context. Without, a text is a bag of words."""
    tables: Sequence[Table] = ()
    dense: Sequence[Dense] = ()
    _: KW_ONLY
    pooling: Pooling | None = None
    empty_windows: bool | None = None
    """The values that suit the model. `catvec_jax.train` puts them into its `Config`."""
    inputs: Sequence[str] | None = None
    """The tables that it reads, sorted by name."""
    own: Sequence[str] | None = None
    """The `inputs` that it reads by entity, category or node. `infer` fits a text's rows there."""
    ancestors: bool | None = None
    """Whether it reads `batch.ancestors`."""

    def __post_init__(self) -> None:
        _freeze(self, "tables", "dense", "inputs", "own")
        if self.predicts not in ("words", "categories", None):
            raise ValueError(f"predicts is {self.predicts!r}. Choose from: words, categories.")

    def __call__(self, take: Take, batch: Batch, config: BaseConfig) -> Task:
        return self.function(take, batch, config)


@dataclass(frozen=True)
class Output:
    """An output layer. `Config.output_layer` fills in each field that is `None` by tracing."""

    function: Callable
    """`function(take, task, batch, config) -> loss`, summed over the targets."""
    needs: Sequence[str] | None = None
    """What it reads from the batch: the Huffman `tree`, and `noise` draws or `candidates`."""
    tables: Sequence[Table] = ()
    dense: Sequence[Dense] = ()
    _: KW_ONLY
    inputs: Sequence[str] | None = None
    """The tables that it reads beside `output`, sorted by name."""

    def __post_init__(self) -> None:
        _freeze(self, "needs", "tables", "dense", "inputs")
        if set(self.needs or ()) - {"tree"} not in (set(), {"noise"}, {"candidates"}):
            raise ValueError(
                f"needs is {self.needs!r}. Give 'tree', one of 'noise' and 'candidates', or both."
            )

    def __call__(
        self, take: Take, task: Task, batch: Batch, config: BaseConfig
    ) -> Float[Array, ""]:
        return self.function(take, task, batch, config)


def declarations(*records: Architecture | Output) -> dict[str, Table | Dense]:
    """The standard tables and what the records declare, which may replace a standard one."""
    declared: dict[str, Table | Dense] = {}
    parts: list[Any] = [part for record in records for part in (*record.tables, *record.dense)]
    for part in parts:
        if declared.setdefault(part.name, part) != part:
            raise ValueError(f"{part.name!r} is declared in two ways. Give each its own name.")
    return {table.name: table for table in STANDARD} | declared


def _length(name: str, length: Length, config: BaseConfig) -> int:
    value: Any = length(config) if callable(length) else config.dim if length == "dim" else length
    if not _is_count(value):
        raise ValueError(
            f"{name!r} has the length {value!r}. Give 1 or more, 'dim' or a function of the config."
        )
    return int(value)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0


def _freeze(record: Any, *fields: str) -> None:
    """Store lists as tuples, so that the record is hashable."""
    for field in fields:
        if getattr(record, field) is not None:
            object.__setattr__(record, field, _as_tuple(getattr(record, field)))


def _as_tuple(value: Any) -> tuple:
    return tuple(value) if isinstance(value, list | tuple) else (value,)
