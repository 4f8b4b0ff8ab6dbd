"""What `word_usage` finds, and the JSON file that carries it to a report."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import atomic
from catvec_jax.files.cells import Label


class Sense(NamedTuple):
    """A word in one category."""

    category: Label
    seen: int
    context: list[str]
    """The words that it predicts most strongly there."""


class Ambiguity(NamedTuple):
    """A word, in the two categories where it differs most."""

    word: str
    difference: float
    """`control - cosine`: how far it moves beyond what noise moves it."""
    cosine: float
    """Between the two categories' copies."""
    control: float
    """Between copies trained on two halves of one category."""
    first: Sense
    second: Sense


class Pair(NamedTuple):
    """Two categories."""

    first: Label
    second: Label
    words: int
    """How many are frequent in both."""
    sim_word: float | None
    """The mean Jaccard overlap of those words' neighbours (eq. 3.20). `None` if there are none."""
    control: float | None
    """The same between two halves of one category, which is as high as noise lets it be."""
    sim_net: float | None
    """The edges between them, over the product of their sizes (eq. 6.1)."""


@dataclass(frozen=True, repr=False)
class Usage:
    ambiguous: list[Ambiguity]
    """The greatest difference first."""
    pairs: list[Pair]
    correlation: float | None
    """Pearson's, of `sim_word` and `sim_net`. It needs three pairs, and both to vary."""
    categories: list[Label]
    left_out: list[Label]
    size: int
    """Tokens in each category's sample."""
    min_count: int

    def __repr__(self) -> str:
        return (
            f"Usage({len(self.categories):,} categories, {len(self.ambiguous):,} ambiguous words)"
        )

    def as_dict(self) -> dict[str, Any]:
        """Plain lists and dicts, as in the file."""
        ambiguous = [
            one._asdict() | {"first": one.first._asdict(), "second": one.second._asdict()}
            for one in self.ambiguous
        ]
        return vars(self) | {"ambiguous": ambiguous, "pairs": [p._asdict() for p in self.pairs]}

    def save(self, path: Path | str) -> None:
        with atomic(Path(path)) as temporary:
            text = json.dumps(self.as_dict(), ensure_ascii=False, allow_nan=False)
            temporary.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path | str) -> Usage:
        try:
            saved = json.loads(Path(path).read_bytes(), parse_constant=_refuse)
            ambiguous = [
                Ambiguity(**one | {side: Sense(**one[side]) for side in ("first", "second")})
                for one in saved["ambiguous"]
            ]
            pairs = [Pair(**pair) for pair in saved["pairs"]]
            return cls(**saved | {"ambiguous": ambiguous, "pairs": pairs})
        except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
            raise CatvecError(
                f"Cannot read {path} as word usage ({type(error).__name__}: {error}). "
                "Give the file that `catvec usage -o` wrote."
            ) from error


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")
