"""What can be chosen about training."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from catvec_jax.errors import CatvecError, not_one_of

TOKENIZERS = ("auto", "nagisa", "mecab", "characters", "space")

DBOW, DM = ("cv-dbow", "ev-dbow"), ("cv-dm", "ev-dm")
ARCHITECTURES = (*DBOW, *DM, "skipgram", "cbow")
MODEL_NAMES = ("classifier", *(f"{a}-{output}" for a in ARCHITECTURES for output in ("neg", "hs")))
OPTIMIZERS = ("row-adagrad", "adagrad", "adam", "sgd")
POOLINGS = ("sum", "mean", "concat")


@dataclass(frozen=True)
class Custom:
    """A member with your own model function, loss function, or both. See docs/core.md."""

    name: str
    model: str | Callable[..., Any] = "cv-dbow"
    output: str | Callable[..., Any] = "neg"


@dataclass(frozen=True)
class Outside:
    """A member whose vectors come from elsewhere, such as a sentence transformer."""

    name: str
    encode: Callable[[list[str]], Any]
    """From a list of texts to an array with a vector for each."""


Recipe = str | Custom | Outside


@dataclass(frozen=True)
class Settings:
    """The options of `train`. Where one is `None`, the data and the device decide."""

    model: Recipe | Sequence[Recipe] = ("classifier", "cv-dbow-neg")
    """Several make a joint model."""
    optimizer: Any = "row-adagrad"
    """A name, or an optax transformation."""
    dim: int = 128
    epochs: int | None = None
    negatives: int = 5
    shared_negatives: bool = True
    window: int = 5
    shrink_windows: bool = True
    min_count: int | None = None
    subsample: float = 0.0
    neighbours: int | None = None
    """How many training items vote. 1 is the thesis's rule."""
    rate: float | None = None
    pooling: str | None = None
    batch_size: int | None = None
    """Words a step, or texts a step for the classifier."""
    validation: float | None = None
    """The fraction of rows that is held out at first."""
    seed: int = 0
    tokenizer: str = "auto"
    level_separator: str = ">"
    balance: bool = False
    """Give every category the same total weight."""
    freeze_words: bool = False
    """Keep pretrained word vectors as they are."""

    def __post_init__(self) -> None:
        for name, (least, most) in _WHOLE.items():
            value = getattr(self, name)
            if value is None and self.__dataclass_fields__[name].default is None:
                continue
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                raise CatvecError(
                    f"{name} is {value!r}. Give a whole number from {least} to {most:,}."
                )
            object.__setattr__(self, name, int(value))
        for name, (holds, wanted) in _REAL.items():
            if (value := getattr(self, name)) is not None:
                if not isinstance(value, Real) or not holds(value):
                    raise CatvecError(f"{name} is {value!r}. Give a number {wanted}.")
                object.__setattr__(self, name, float(value))
        if not hasattr(self.optimizer, "update") and self.optimizer not in OPTIMIZERS:
            raise not_one_of("optimizer", self.optimizer, OPTIMIZERS)
        if not isinstance(self.optimizer, str) and self.rate is not None:
            raise CatvecError("Your own optimizer has its own rate. Leave `rate` out.")
        if self.pooling not in (None, *POOLINGS):
            raise not_one_of("pooling", self.pooling, POOLINGS)
        if self.tokenizer not in TOKENIZERS:
            raise not_one_of("tokenizer", self.tokenizer, TOKENIZERS)
        if not self.recipes:
            raise CatvecError("No model was named. Name one or more, such as 'classifier'.")

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Settings:
        names = [field.name for field in fields(cls)]
        for name in options.keys() - names:
            raise not_one_of("option", name, names)
        return cls(**options)

    @property
    def recipes(self) -> list[Custom | Outside]:
        given = [self.model] if isinstance(self.model, str | Custom | Outside) else self.model
        return [one if isinstance(one, Custom | Outside) else _named(one) for one in given]


def _named(given: str) -> Custom:
    name = str(given).strip().lower()
    name += "-neg" if name in ARCHITECTURES else ""
    if name not in MODEL_NAMES:
        raise not_one_of("model", given, MODEL_NAMES)
    return (
        Custom(name, name, "softmax")
        if name == "classifier"
        else Custom(name, *name.rsplit("-", 1))
    )


_WHOLE = {
    "dim": (1, 16_384),
    "epochs": (1, 100_000),
    "negatives": (1, 1_000),
    "window": (1, 250),
    "min_count": (1, 2**31),
    "neighbours": (1, 1_000),
    "batch_size": (1, 2**24),
    "seed": (0, 2**31 - 1),
}
_REAL: dict[str, tuple[Callable[[Any], bool], str]] = {
    "subsample": (lambda value: 0 <= value < 1, "from 0 to below 1, such as 0.001"),
    "rate": (lambda value: 0 < value < math.inf, "above 0"),
    "validation": (lambda value: 0 <= value <= 0.5, "from 0 to 0.5"),
}
