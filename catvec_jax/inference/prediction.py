"""Answers for texts: a category and its confidence, at the level and precision asked for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError, not_one_of, require_whole
from catvec_jax.files import cells
from catvec_jax.files.cells import Label
from catvec_jax.files.records import Records
from catvec_jax.inference.explanation import explain
from catvec_jax.inference.levels import ancestry, at_level
from catvec_jax.inference.trained import Trained
from catvec_jax.members.arrays import unit
from catvec_jax.members.search import CELLS
from catvec_jax.text.categories import Categories
from catvec_jax.text.reader import Originals, Texts
from catvec_jax.text.tokenizer import Numbering, Tokens

DISPUTE = 0.9
"""The confidence from which a row's own category is disputed, unless a precision is asked for."""
MOST_NAMED = 100
"""Categories that a threshold can name for one text, as for a training row."""


class Prediction(NamedTuple):
    """The answer for one text."""

    category: Label | None
    """`None` if no word of the text is known, or no answer reaches the precision asked for."""
    confidence: float
    """The chance that `category` is right, or 0 with no category."""
    top: list[tuple[Label, float]]
    """The leading categories and their chances, whatever the precision."""
    categories: list[Label]
    """Every category that the text is taken to have. More than one only if training rows had."""
    fallback: bool = False
    """Whether `category` is an ancestor, given because its descendants were unsure."""
    words: list[str] | None = None
    neighbours: list[str] | None = None
    """With `explain`: the words that decided it, and the ids of the nearest training items."""
    given: bool = False
    """With `fill`: whether `category` is the row's own. Its confidence is then 1."""
    disputed: Label | None = None
    """With `fill`: the category that the model is confident of, where that is not the row's."""
    neighbour_categories: list[list[Label]] | None = None
    """With `explain`: those of each of the `neighbours`."""


@dataclass(frozen=True)
class Question:
    """What is asked of each text. `Model.predict` describes the fields."""

    top: int = 1
    level: int | None = None
    precision: float | None = None
    explain: bool = False
    threshold: float | None = None
    fill: bool = False

    def __post_init__(self) -> None:
        require_whole(top=self.top, level=self.level)
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and 0 < self.threshold <= 1
        ):
            raise CatvecError(f"The threshold is {self.threshold!r}. Give a chance, such as 0.3.")


class Answers(NamedTuple):
    """Predictions as arrays."""

    ids: Int[np.ndarray, "texts candidates"]
    chances: Float[np.ndarray, "texts candidates"]
    named: Int[np.ndarray, " texts"]
    """How many of the first candidates the text is taken to have."""
    steps: Int[np.ndarray, " texts"]
    """How far above the first candidate the answer is, or -1 for no answer."""
    confidence: Float[np.ndarray, " texts"]


def answer(model: Trained, texts: Texts, question: Question) -> Answers:
    return decide(model, *model.chances(texts, _width(model, question)), question)


def decide(
    model: Trained,
    ids: Int[np.ndarray, "texts n"],
    chances: Float[np.ndarray, "texts n"],
    question: Question,
) -> Answers:
    """The answers, given each text's leading categories and their chances."""
    calibration = model.calibration
    ids, chances = at_level(ids, chances, model.categories, question.level)
    known = chances[:, 0] > 0
    steps, confidence = np.where(known, 0, -1), chances[:, 0]
    least = question.threshold or (calibration.threshold if model.several else np.inf)
    if question.precision is not None:
        needed = calibration.thresholds(model.categories, question.precision, question.level)
        _, confidences = ancestry(ids, chances, model.categories, question.level)
        enough = (confidences >= np.array(needed)[:, None]) & known
        steps = np.where(enough.any(0), enough.argmax(0), -1)
        confidence = confidences[steps, np.arange(len(steps))] * (steps >= 0)
        later = calibration.later_threshold(model.categories, question.precision, question.level)
        least = max(question.threshold or 0, later) if model.several else np.inf
    if question.threshold:
        steps = np.where(confidence >= question.threshold, steps, -1)
        confidence = confidence * (steps >= 0)
    named = (1 + (chances[:, 1:] >= least).sum(1)) * (steps == 0)
    return Answers(ids, chances, named, steps, confidence)


def _width(model: Trained, question: Question) -> int:
    """A low threshold can name more than the usual candidates."""
    low = question.threshold is not None and question.threshold < 0.05
    return max(question.top, min(MOST_NAMED, len(model.categories)) * low)


def predict_blocks(
    model: Trained, blocks: Iterable[Records], question: Question, pool: str | Iterable[Any] | None
) -> Iterator[tuple[Records, list[Prediction]]]:
    """Each block with its predictions. Only pooling holds more than one block at a time."""
    if question.explain:
        model.require_whole("explain")
    for records, answers in _answered(model, blocks, question, pool):
        if question.fill:
            given = model.reader.labels(records, model.categories)
            answers = [_filled(model, question, *pair) for pair in zip(answers, given, strict=True)]
        yield records, answers


def _filled(
    model: Trained, question: Question, answer: Prediction, own: tuple[Label, ...]
) -> Prediction:
    """A category is disputed only if the model knows it, and is sure of one in another branch."""
    if not own:
        return answer
    tree = model.categories
    sure = answer.category is not None and (question.precision or answer.confidence >= DISPUTE)
    paths = [tree.key(label) for label in answer.categories]
    agree = any(a[: len(b)] == b[: len(a)] for a in paths for b in map(tree.key, own))
    disputed = answer.category if sure and not agree and tree.ids(own).max() >= 0 else None
    labels = [tree.ancestor(label, question.level) if question.level else label for label in own]
    labels = list(dict.fromkeys(labels))
    return answer._replace(
        category=labels[0],
        confidence=1.0,
        categories=labels,
        fallback=False,
        given=True,
        disputed=disputed,
    )


def _answered(
    model: Trained, blocks: Iterable[Records], question: Question, pool: str | Iterable[Any] | None
) -> Iterator[tuple[Records, list[Prediction]]]:
    if pool is None:
        for records in blocks:
            yield records, predict_texts(model, model.reader.texts(records), question)
        return
    if question.precision is not None:
        raise CatvecError(
            "A precision is promised from held-out single texts, so it does not hold for pooled "
            "ones. Leave out --precision or --pool, or join each group's texts into one row, in "
            "training too."
        )
    blocks = list(blocks)
    groups = _groups(blocks, pool)
    pooled = _pool([model.reader.texts(records) for records in blocks], groups) if blocks else None
    predictions = predict_texts(model, pooled, question) if pooled else []
    by_row = map(predictions.__getitem__, groups.tolist())
    for records in blocks:
        yield records, list(islice(by_row, len(records)))


def predict_texts(model: Trained, texts: Texts, question: Question) -> list[Prediction]:
    ids, chances, named, steps, confidence = answer(model, texts, question)
    tree, width = model.categories, max(question.top, int(named.max(initial=0)))
    names = {
        index: tree.ancestor(tree.labels[index], question.level)
        if question.level
        else tree.labels[index]
        for index in np.unique(ids[:, :width]).tolist()
    }
    reasons: Iterable[tuple[Any, Any, Any]] = repeat((None, None, None))
    if question.explain:
        reasons = explain(model, texts, np.where(chances > 0, ids, -1))
    predictions = []
    columns = (
        column.tolist() for column in (ids[:, :width], chances[:, :width], named, steps, confidence)
    )
    for row, odds, count, step, sure, (words, near, filed) in zip(*columns, reasons, strict=False):
        labels = [names[index] for index in row]
        top = [pair for pair in zip(labels[: question.top], odds, strict=False) if pair[1] > 0]
        if step > 0:
            labels, count = [tree.ancestor(labels[0], len(tree.path(labels[0])) - step)], 1
        first = labels[0] if count else None
        predictions.append(
            Prediction(first, sure, top, labels[:count], step > 0, words, near, False, None, filed)
        )
    return predictions


def probabilities(
    model: Trained, blocks: Iterable[Records]
) -> Float[np.ndarray, "texts categories"]:
    """See `Model.probabilities`."""
    size = len(model.categories)
    parts, step = [np.zeros((0, size))], max(CELLS // max(size, 1), 1)
    for records in blocks:
        texts = model.reader.texts(records)
        for start in range(0, len(texts), step):
            some = texts.take(np.arange(start, min(start + step, len(texts))))
            parts.append(_by_category(*model.chances(some, size), model.categories))
    return np.concatenate(parts)


def _by_category(
    ids: Int[np.ndarray, "texts n"], chances: Float[np.ndarray, "texts n"], categories: Categories
) -> Float[np.ndarray, "texts categories"]:
    """A column for each category. Those that no neighbour voted for share what is left."""
    dense = np.zeros((len(ids), len(categories)))
    chances = np.hstack([chances[:, :1], chances[:, 1:] * (1 - 1e-9)])  # the first wins a tie
    np.add.at(dense, (np.arange(len(ids))[:, None], ids), chances)
    unranked = (dense == 0) & ((categories.counts > 0) | categories.listed) & (chances[:, :1] > 0)
    left = np.maximum(1 - dense.sum(1), 1e-9) / np.maximum(unranked.sum(1), 1)
    least = np.where(chances > 0, chances, 1).min(1)
    return dense + unranked * np.minimum(left, least / 2)[:, None]


def _groups(blocks: list[Records], pool: str | Iterable[Any]) -> Int[np.ndarray, " rows"]:
    """A number for each key. A row with a blank key stands alone."""
    if isinstance(pool, str):
        columns = [records.table.find(pool) if records.table else None for records in blocks]
        if blocks and not any(columns):
            raise not_one_of("column", pool, blocks[0].table.columns if blocks[0].table else ())
        pool = chain.from_iterable(
            column or [None] * len(records) for column, records in zip(columns, blocks, strict=True)
        )
    keys = cells.names(list(pool), "key to pool by", lambda row: f"row {row + 1}")
    if len(keys) != (rows := sum(map(len, blocks))):
        raise CatvecError(
            f"There are {len(keys):,} keys to pool by and {rows:,} texts. Give one each."
        )
    return Numbering().number(key or row for row, key in enumerate(keys))


def _pool(parts: list[Texts], groups: Int[np.ndarray, " rows"]) -> Texts:
    """One text for each group: its words end to end, and the sum of its outside vectors."""
    words, order = Numbering(), np.argsort(groups, kind="stable")
    ids = Ragged.concatenate([part.tokens.renumbered(words) for part in parts]).take(order)
    ends = np.concatenate([[0], np.cumsum(np.bincount(groups))])
    outside = {
        name: np.add.reduceat(
            unit(np.concatenate([p.outside[name] for p in parts]))[order], ends[:-1]
        )
        for name in parts[0].outside
    }
    tokens = Tokens(list(words), Ragged(ids.values, ids.offsets[ends]), parts[0].tokens.edition)
    if not (written := [part.originals.strings for part in parts if part.originals is not None]):
        return Texts(tokens, outside)
    joined = list(map("\n".join, np.split(np.concatenate(written)[order], ends[1:-1])))
    return Texts(tokens, outside, Originals(np.array(joined, object)))
