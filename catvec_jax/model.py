"""A trained model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import Columns
from catvec_jax.files.records import Records, read_records
from catvec_jax.inference import ranking
from catvec_jax.inference.calibration import Calibration, by_category
from catvec_jax.inference.ranking import Member, Ranking, Rule
from catvec_jax.inference.twins import with_twins
from catvec_jax.members.base import Items
from catvec_jax.members.search import CELLS
from catvec_jax.text.categories import Categories
from catvec_jax.text.reader import Reader, Texts

if TYPE_CHECKING:
    from catvec_jax.files.word_vectors import WordVectors
    from catvec_jax.inference.evaluation import Evaluation
    from catvec_jax.inference.prediction import Prediction
    from catvec_jax.settings import Custom, Outside
    from catvec_jax.training.control import Control


@dataclass(frozen=True)
class Summary:
    """What the latest `train` or `update` did."""

    rows: int = 0
    """That were used, with or without a category."""
    skipped: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    uncategorised: int = 0
    replaced: int = 0
    """Old rows whose id came again."""
    categories: int = 0
    new_categories: list[list[Label | None]] = field(default_factory=list)
    """Each that an update brought, and the older one that is spelt much like it, if any."""
    tokens: int = 0
    validation_accuracy: float | None = None
    seconds: float = field(default=0.0, metadata={"saved": False})


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Members that were trained on the same rows. It never changes: `update` gives a new one.

    Wherever a method takes `data`, that is one text, any iterable of texts, token lists or
    dicts, a frame, or a `Path`. Tables are read by the columns that training used. A
    multilingual model needs that column, or `langs`.
    """

    members: list[Member]
    categories: Categories
    reader: Reader
    columns: Columns
    options: dict[str, Any]
    """The `Settings` that `update` goes on with."""
    items: Items = field(default_factory=Items)
    rule: Rule = field(default_factory=Rule)
    calibration: Calibration = field(default_factory=Calibration)
    history: list[list[float]] = field(default_factory=list)
    """Each member's loss in each epoch."""
    summary: Summary = field(default_factory=Summary)
    rows_read: int = 0
    optimizer: Any = field(default=None, metadata={"saved": False})
    """The user's own optax transformation, if it was trained with one."""
    origin: Any = field(default=None, metadata={"saved": False})
    """Which saved model this one descends from, so that saving cannot undo another's update."""

    def __repr__(self) -> str:
        names = " + ".join(member.name for member in self.members)
        return f"Model({names}, {len(self.items):,} items, {len(self.categories):,} categories)"

    def predict(
        self,
        data: Any,
        *,
        top: int = 1,
        level: int | None = None,
        precision: float | None = None,
        explain: bool = False,
        pool: str | Iterable[Any] | None = None,
        langs: Iterable[str] | str | None = None,
    ) -> list[Prediction]:
        """A prediction for each text, in order.

        Args:
            top: How many categories to rank.
            level: Answer at this level of the tree, from 1 at the top.
            precision: Answer only where held-out rows support this precision, with an ancestor
                if not with the category itself.
            explain: Add the deciding words and the nearest training items.
            pool: A column, or a key for each text. Texts with one key get one answer.
        """
        from catvec_jax.inference.prediction import Question, predict_blocks

        question = Question(top, level, precision, explain)
        answered = predict_blocks(self, self.read(data, langs=langs), question, pool)
        return [prediction for _, predictions in answered for prediction in predictions]

    def probabilities(
        self, data: Any, *, langs: Iterable[str] | str | None = None
    ) -> Float[np.ndarray, "texts categories"]:
        """The chance of each of `categories.labels`. All are 0 for a text with no known word."""
        parts = [np.zeros((0, len(self.categories)))]
        for records in self.read(data, langs=langs):
            texts, step = self.reader.texts(records), max(CELLS // max(len(self.categories), 1), 1)
            for start in range(0, len(texts), step):
                some = texts.take(np.arange(start, min(start + step, len(texts))))
                parts.append(
                    by_category(*self.chances(some, len(self.categories)), self.categories)
                )
        return np.concatenate(parts)

    def embed(
        self, data: Any, *, langs: Iterable[str] | str | None = None
    ) -> Float[np.ndarray, "texts dim"]:
        """A unit vector for each text, or a zero one if none of its words is known."""
        parts = list(self.embed_blocks(self.read(data, langs=langs)))
        return np.concatenate(parts) if parts else np.zeros((0, self.dim), np.float32)

    def similar(
        self,
        text: str | Sequence[str] | None = None,
        *,
        word: str | None = None,
        entity: str | None = None,
        category: Label | None = None,
        among: str | None = None,
        top: int = 10,
        lang: str | None = None,
    ) -> list[tuple[Label, float]]:
        """What is nearest by cosine to a text, a word, an entity (or row id) or a category.

        `among` is `words`, `entities` or `categories`. By default it is the query's own kind,
        and for a text the training items.
        """
        from catvec_jax.inference.similarity import similar

        given = {"text": text, "words": word, "entities": entity, "categories": category}
        asked = {kind: value for kind, value in given.items() if value is not None}
        if len(asked) != 1:
            raise CatvecError("Give one of a text, a word, an entity or a category to compare.")
        return similar(self, *asked.popitem(), among, top, lang)

    def vectors(self, kind: str) -> WordVectors:
        """The vectors of the `words`, `entities` or `categories`."""
        from catvec_jax.inference.similarity import named_vectors

        return named_vectors(self, kind)

    def evaluate(
        self,
        data: Any,
        categories: Any = None,
        *,
        precision: float | None = None,
        langs: Iterable[str] | str | None = None,
    ) -> Evaluation:
        """Score the model on labelled rows. A string with no `categories` is a path."""
        from catvec_jax.inference.evaluation import evaluate

        return evaluate(self, self.read(data, categories, langs=langs, labelled=True), precision)

    def update(
        self,
        data: Any,
        categories: Any = None,
        *,
        ids: Iterable[Any] | None = None,
        entities: Iterable[Any] | None = None,
        langs: Iterable[str] | str | None = None,
        weights: Iterable[float] | None = None,
        control: Control | None = None,
        optimizer: Any = None,
    ) -> Model:
        """A model that knows these rows too. A row whose id is known replaces the old one.

        `optimizer` is needed by a loaded model that was trained with your own.
        """
        from catvec_jax.training.runs import update

        source = as_source(data, categories)
        blocks = read_records(
            source,
            self.columns,
            categories=categories,
            langs=None if isinstance(langs, str) else langs,
            need_category=bool(len(self.categories)),
            ids=ids,
            entities=entities,
            weights=weights,
        )
        return update(self, _in_language(blocks, langs), control, optimizer)

    def save(self, path: Path | str) -> None:
        """Write a folder, atomically. It replaces a model, and nothing else."""
        from catvec_jax.storage.folder import save

        save(self, Path(path))

    @staticmethod
    def load(path: Path | str, members: Sequence[Custom | Outside] = ()) -> Model:
        """Read a saved model. `members` gives back the functions that it could not store."""
        from catvec_jax.storage.folder import load

        return load(Path(path), members)

    @cached_property
    def several(self) -> bool:
        """Whether rows may have more than one category."""
        return bool((self.items.categories.lengths > 1).any())

    @property
    def dim(self) -> int:
        """The length of the vectors from `embed`."""
        spatial = [member.items.codes.shape[1] for member in ranking.spatial(self.members)]
        return sum(spatial or [m.table.shape[1] for m in ranking.classifiers(self.members)])

    def read(
        self,
        data: Any,
        categories: Any = None,
        *,
        langs: Iterable[str] | str | None = None,
        labelled: bool = False,
    ) -> Iterator[Records]:
        """Blocks of rows, read by the columns that prediction needs."""
        columns = self.columns.for_prediction(labelled)
        columns = replace(columns, lang=None) if isinstance(langs, str) else columns
        blocks = read_records(
            as_source(data, categories) if labelled else data,
            columns,
            categories=categories,
            langs=None if isinstance(langs, str) else langs,
            need_category=labelled,
        )
        return _in_language(blocks, langs)

    def embed_blocks(self, blocks: Iterable[Records]) -> Iterator[Float[np.ndarray, "_texts dim"]]:
        return (ranking.embed(self.members, self.reader.texts(records)) for records in blocks)

    def chances(
        self, texts: Texts, top: int = 1
    ) -> tuple[Int[np.ndarray, "texts n"], Float[np.ndarray, "texts n"]]:
        """Each text's leading categories, `top` of them at least, and the chance of each."""
        # A chance must not depend on `top`, so past the usual candidates all are ranked.
        ranked = self.rank(texts, 1 if top <= self.items.candidates else len(self.categories))
        chances = self.calibration.probabilities(ranked, self.items.candidates)
        ids, chances = with_twins(ranked.ids, chances, texts.tokens, self.items)
        width = max(top, self.items.candidates)
        return ids[:, :width], chances[:, :width]

    def rank(self, texts: Texts, top: int = 1) -> Ranking:
        return self.rankings(texts, [self.rule], top)[0]

    def rankings(self, texts: Texts, rules: Sequence[Rule], top: int = 1) -> list[Ranking]:
        if not len(self.items.labelled):
            raise CatvecError(
                "This model was trained without categories, so it has none to predict. "
                "Use `embed` or `similar`, or train on rows with categories."
            )
        return ranking.rank(self.members, self.items, self.categories.counts > 0, texts, rules, top)

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> Model:
        """The model with only these items, in this order."""
        members = [member.with_items(rows) for member in self.members]
        return replace(self, members=members, items=self.items.take(rows))

    def without_empty_categories(self) -> Model:
        kept = np.flatnonzero(self.categories.counts)
        if len(kept) == len(self.categories):
            return self
        number = np.full(len(self.categories), -1, np.int32)
        number[kept] = np.arange(len(kept))
        held_out = self.calibration.held_out
        return replace(
            self,
            members=[member.with_categories(kept) for member in self.members],
            categories=self.categories.take(kept),
            items=replace(self.items, categories=self.items.categories.renumber(number)),
            calibration=replace(self.calibration, held_out=held_out and held_out.renumber(number)),
        )


load = Model.load


def as_source(data: Any, categories: Any) -> Any:
    """Where categories are needed and none are given, a string can only be a path."""
    return Path(data) if isinstance(data, str) and categories is None else data


def _in_language(blocks: Iterator[Records], lang: object) -> Iterator[Records]:
    """One language, given as a string, is that of every text."""
    if not isinstance(lang, str):
        return blocks
    return (replace(records, langs=[lang] * len(records)) for records in blocks)
