"""What can be chosen about training. Each option is declared here, for every interface."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from catvec_jax.errors import CatvecError, not_one_of

ARCHITECTURES = ("cv-dbow", "ev-dbow", "cv-dm", "ev-dm", "skipgram", "cbow")
MODEL_NAMES = ("classifier", *(f"{a}-{output}" for a in ARCHITECTURES for output in ("neg", "hs")))
OPTIMIZERS = ("row-adagrad", "adagrad", "adam", "sgd")
TOKENIZERS = ("auto", "nagisa", "mecab", "characters", "space")
PRESETS: dict[str, dict[str, Any]] = {
    "thesis": {
        "model": "cv-dbow-neg",
        "dim": 300,
        "epochs": 30,
        "optimizer": "adagrad",
        "shared_negatives": False,
        "shrink_windows": False,
        "neighbours": 1,
        "validation": 0,
    }
}
"""The options that a preset sets, unless they are given. See also `Settings.departs`."""


@dataclass(frozen=True)
class Custom:
    """A member with your own model function, loss function, or both. See docs/core.md."""

    name: str
    model: str | Callable[..., Any] = "cv-dbow"
    output: str | Callable[..., Any] | None = None
    """By default `neg`, or `softmax` for a model that predicts categories."""


@dataclass(frozen=True)
class Outside:
    """A member whose vectors come from elsewhere, such as a sentence transformer."""

    name: str
    encode: Callable[[list[str]], Any]
    """From a list of texts to an array with a vector for each."""


Recipe = str | Custom | Outside


def option(default: Any, kind: Any, help: str, **rules: Any) -> Any:
    """A field that the command line reads as a `kind`, or does not offer if that is `None`.

    The rules are `choices`, `whole` (the least and the most), `number` (a test, and what it asks
    for in words), and `saved=False` for one that a model does not keep.
    """
    return field(default=default, metadata={"kind": kind, "help": help, **rules})


@dataclass(frozen=True)
class Settings:
    """The options of `train`. Where one is `None`, the data and the device decide."""

    model: Recipe | Sequence[Recipe] = option(
        ("classifier", "cv-dbow-neg"),
        list[str],
        "classifier, or cv-dbow, ev-dbow, cv-dm, ev-dm, skipgram or cbow with -neg or -hs. "
        "Several make a joint model.",
        saved=False,
    )
    optimizer: Any = option("row-adagrad", str, "row-adagrad, adagrad, adam or sgd.")
    """From Python, also an optax transformation, or a dict with one for each of some tables."""
    dim: int = option(128, int, "The length of a vector.", whole=(1, 16_384))
    epochs: int | None = option(None, int, "By default, the data decides.", whole=(1, 100_000))
    negatives: int = option(5, int, "Negatives for each target.", whole=(1, 1_000))
    shared_negatives: bool = option(True, bool, "Share negatives within a step.")
    window: int = option(5, int, "Words on either side.", whole=(1, 250))
    shrink_windows: bool = option(True, bool, "Draw each window's width at random.")
    min_count: int | None = option(None, int, "Rarer words get no vector.", whole=(1, 2**31))
    subsample: float = option(
        0.0,
        float,
        "Thin out words above this frequency.",
        number=(lambda value: 0 <= value < 1, "from 0 to below 1, such as 0.001"),
    )
    neighbours: int | None = option(
        None, int, "Items that vote; 1 is the thesis's rule.", whole=(1, 1_000)
    )
    rate: float | None = option(
        None, float, "The learning rate.", number=(lambda value: 0 < value < math.inf, "above 0")
    )
    pooling: str | None = option(
        None, str, "sum, mean or concat.", choices=("sum", "mean", "concat")
    )
    batch_size: int | None = option(
        None, int, "Words a step; texts for a classifier.", whole=(1, 2**24)
    )
    validation: float | None = option(
        None,
        float,
        "The fraction of rows that is held out at first.",
        number=(lambda value: 0 <= value <= 0.5, "from 0 to 0.5"),
    )
    seed: int = option(0, int, "One seed gives one result on one CPU.", whole=(0, 2**31 - 1))
    tokenizer: str = option(
        "auto", str, "auto, nagisa, mecab, characters or space.", choices=TOKENIZERS
    )
    level_separator: str = option(">", str, "Splits a category into the levels of a tree.")
    balance: bool = option(False, bool, "Give every category the same total weight.")
    freeze_words: bool = option(False, bool, "Keep the vectors of --word-vectors as they are.")
    pretrained: str | Path | None = option(
        None,
        str,
        "Add a pretrained encoder, which is downloaded once: english, multilingual, a name on the "
        "Hugging Face hub, or a folder.",
        saved=False,
    )
    finetune: bool = option(False, bool, "Train the pretrained encoder too.", saved=False)
    tree: Any = option(
        None,
        Path,
        "The categories, with or without rows: a path on each line, or a table of codes, names "
        "and descriptions.",
        saved=False,
    )
    """From Python, also a list of paths, dicts or a frame."""
    word_vectors: Any = option(None, Path, "A word2vec file to start from.", saved=False)
    """From Python, also `WordVectors`."""
    correspondence: Any = option(
        None, Path, "A table of category and shared category, and perhaps lang.", saved=False
    )
    """From Python, also `(lang, category, shared)` tuples."""
    tables: Any = option(None, None, "Tables to start from.", saved=False)
    preset: str | None = option(
        None,
        str,
        "thesis: the thesis's method and settings, with none of our departures.",
        choices=tuple(PRESETS),
    )

    def __post_init__(self) -> None:
        for one in fields(self):
            if (value := getattr(self, one.name)) is not None or one.default is not None:
                object.__setattr__(self, one.name, _checked(one.name, value, **one.metadata))
        if isinstance(self.optimizer, str) or not isinstance(self.optimizer, tuple | dict):
            _checked("optimizer", self.optimizer, choices=OPTIMIZERS)
        elif self.rate is not None:
            raise CatvecError("Your own optimizer has its own rate. Leave `rate` out.")
        if isinstance(self.optimizer, dict):
            for name in filter(lambda one: isinstance(one, str), self.optimizer.values()):
                _checked("optimizer", name, choices=OPTIMIZERS)
        if not isinstance(self.pretrained, str | Path | None):
            raise CatvecError(f"pretrained is {self.pretrained!r}. Give a name, such as 'english'.")
        if self.finetune and self.pretrained is None:
            raise CatvecError("There is no encoder to fine-tune. Give --pretrained too.")
        if not self.recipes:
            raise CatvecError("No model was named. Name one or more, such as 'classifier'.")

    @classmethod
    def of(cls, options: dict[str, Any]) -> Settings:
        """The settings that these options ask for, over those of their preset."""
        return cls(**PRESETS.get(options.get("preset") or "", {}) | options)

    @property
    def departs(self) -> bool:
        """Whether training and inference take the departures that docs/models.md lists."""
        return self.preset != "thesis"

    @property
    def recipes(self) -> list[Custom | Outside]:
        given = self.model
        if isinstance(given, str) or not isinstance(given, Iterable):
            given = [given]
        return [one if isinstance(one, Custom | Outside) else _named(one) for one in given]

    def saved(self) -> dict[str, Any]:
        """What a model keeps for `update`. A user's optimiser is code, and is left out."""
        kept = {
            f.name: getattr(self, f.name) for f in fields(self) if f.metadata.get("saved", True)
        }
        if not isinstance(self.optimizer, str):
            del kept["optimizer"]
        if self.preset is None:  # a checkpoint knows its run by these, and 0.1.0 had no preset
            del kept["preset"]
        return kept


def _checked(
    name: str, value: Any, choices: Any = None, whole: Any = None, number: Any = None, **_: Any
) -> Any:
    if choices and value not in choices:
        raise not_one_of(name, value, choices)
    if whole and not (isinstance(value, Integral) and whole[0] <= value <= whole[1]):
        raise CatvecError(
            f"{name} is {value!r}. Give a whole number from {whole[0]} to {whole[1]:,}."
        )
    if number and not (isinstance(value, Real) and number[0](value)):
        raise CatvecError(f"{name} is {value!r}. Give a number {number[1]}.")
    return int(value) if whole else float(value) if number else value


def _named(given: Any) -> Custom:
    if not isinstance(given, str):
        raise CatvecError(f"model is {given!r}. Give a name, or Custom(name, model=, output=).")
    name = str(given).strip().lower()
    name += "-neg" if name in ARCHITECTURES else ""
    if name not in MODEL_NAMES:
        raise not_one_of("model", given, MODEL_NAMES)
    return Custom(name, *name.rsplit("-", 1))
