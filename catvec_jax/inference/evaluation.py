"""How well a model files labelled rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.records import Records
from catvec_jax.inference.calibration import matches
from catvec_jax.inference.levels import at_level
from catvec_jax.inference.prediction import Answers, Question, answer, decide
from catvec_jax.inference.trained import Trained
from catvec_jax.text.categories import Categories
from catvec_jax.text.tokenizer import Numbering

RANKS = (1, 3, 5)
COVERAGES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


class CategoryScore(NamedTuple):
    category: Label
    rows: int
    accuracy: float
    """The share of its rows that were given it, also called recall."""
    precision: float
    f1: float


class Confusion(NamedTuple):
    category: Label
    predicted: Label
    rows: int


class Coverage(NamedTuple):
    """Answering only the most confident rows."""

    coverage: float
    precision: float
    confidence: float
    """The least among those rows."""


class AtPrecision(NamedTuple):
    """What `predict(precision=asked)` gives. Coverages are shares of all rows."""

    asked: float
    precision: float | None
    leaf_coverage: float
    leaf_precision: float | None
    parent_coverage: float
    parent_precision: float | None


class Difference(NamedTuple):
    category: Label
    rows: int
    first: float
    second: float
    difference: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Fractions of `rows`. An unanswered row, or one of a category new to the model, is wrong."""

    rows: int
    skipped: int
    """Rows with no category to compare with."""
    accuracy: float
    """How often the first answer is one of the row's categories."""
    top5: float
    macro_f1: float
    """Over the categories that are true or predicted for any row."""
    ece: float
    """Expected calibration error, over ten bins of equal mass."""
    precision: float
    recall: float
    """Of all the categories named, which differs from accuracy where rows have several."""
    precision_at: dict[int, float]
    recall_at: dict[int, float]
    """P@k and R@k for 1, 3 and 5: a row's right answers among its first k, over k and over the
    number of its categories."""
    levels: list[float]
    """Accuracy at each level of the tree, from the top."""
    coverage: list[Coverage]
    at_precision: AtPrecision | None
    categories: list[CategoryScore]
    confusions: list[Confusion]
    right: list[bool]
    """For each row that has a category, whether its first answer is right."""

    def __repr__(self) -> str:
        shown = ("accuracy", "top5", "macro_f1", "ece")
        scores = ", ".join(f"{name}={getattr(self, name):.3f}" for name in shown)
        return f"Evaluation(rows={self.rows}, {scores})"

    def compare(self, other: Evaluation) -> list[Difference]:
        """Accuracy per category, this model's against another's, the largest lead first."""
        theirs = {str(score.category): score.accuracy for score in other.categories}
        pairs = ((own, theirs.get(str(own.category), 0.0)) for own in self.categories if own.rows)
        rows = [Difference(*own[:3], second, own.accuracy - second) for own, second in pairs]
        return sorted(rows, key=lambda row: (-row.difference, -row.rows))

    def as_dict(self) -> dict[str, Any]:
        """The figures, without an entry for each row."""
        return {name: value for name, value in vars(self).items() if name != "right"}


def evaluate(
    model: Trained,
    blocks: Iterable[Records],
    precision: float | None = None,
    threshold: float | None = None,
) -> Evaluation:
    """See `Model.evaluate`."""
    labels, parts, truths, skipped = Numbering(), [], [], 0
    for records in blocks:
        given = model.reader.labels(records, model.categories)
        rows = np.flatnonzero(list(map(len, given)))
        skipped += len(records) - len(rows)
        if len(rows):
            truths.append(Ragged.from_lists([[labels[x] for x in row] for row in given if row]))
            texts = model.reader.texts(records).take(rows)
            parts.append(answer(model, texts, Question(precision=precision, threshold=threshold)))
    if not parts:
        raise CatvecError(
            f"None of the {skipped:,} rows has a category to compare with. Check that column."
        )
    tree, truth = model.categories.grown(labels), Ragged.concatenate(truths)
    truth = Ragged(tree.ids(labels)[truth.values], truth.offsets)
    answers = Answers(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    return _scores(model, answers, truth, tree, precision, threshold, skipped)


def evaluate_held_out(model: Trained, precision: float) -> Evaluation | None:
    """The scores of the rows that training held out, if it did."""
    calibration, tree = model.calibration, model.categories
    if (held_out := calibration.held_out) is None:
        return None
    asked = precision if calibration.supports(tree, precision) else None
    chances = calibration.probabilities(held_out.ranking, model.items.candidates)
    answers = decide(model, held_out.ranking.ids, chances, Question(precision=asked))
    return _scores(model, answers, held_out.truth, tree, asked, None, 0)


def _scores(
    model: Trained,
    answers: Answers,
    truth: Ragged,
    tree: Categories,
    precision: float | None,
    threshold: float | None,
    skipped: int,
) -> Evaluation:
    ids, chances = answers.ids, answers.chances
    hits = matches(ids, truth) & (chances > 0)
    named = chances >= (threshold or (model.calibration.threshold if model.several else np.inf))
    named[:, 0] |= (known := chances[:, 0] > 0) & (not threshold)
    scores = _by_category(tree, truth, ids[named], ids[named & hits])
    wrong = np.flatnonzero(known & ~hits[:, 0])
    pairs = Counter(
        zip(truth.values[truth.offsets[wrong]].tolist(), ids[wrong, 0].tolist(), strict=True)
    )
    levels = range(1, tree.depth + 1)
    agreed = (tree.agree(at_level(ids, chances, tree, n)[0][:, 0], n, truth) for n in levels)
    kept = None if precision is None else _at_precision(precision, answers, hits, truth, tree)
    return Evaluation(
        rows=len(truth),
        skipped=skipped,
        accuracy=float(hits[:, 0].mean()),
        top5=float(hits[:, :5].any(1).mean()),
        macro_f1=float(np.mean([score.f1 for score in scores])),
        ece=calibration_error(chances[:, 0], hits[:, 0]),
        precision=float(hits[named].sum() / max(named.sum(), 1)),
        recall=float(hits[named].sum() / len(truth.values)),
        precision_at={k: float(hits[:, :k].sum(1).mean() / k) for k in RANKS},
        recall_at={k: float((hits[:, :k].sum(1) / truth.lengths).mean()) for k in RANKS},
        levels=[float((right & known).mean()) for right in agreed],
        coverage=_coverage(chances[:, 0], hits[:, 0]),
        at_precision=kept,
        categories=scores,
        confusions=[
            Confusion(tree.labels[a], tree.labels[b], n) for (a, b), n in pairs.most_common()
        ],
        right=hits[:, 0].tolist(),
    )


def calibration_error(confidence: Float[np.ndarray, " n"], right: Bool[np.ndarray, " n"]) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal mass."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), 10)
    return float(sum(abs((confidence[rows] - right[rows]).sum()) for rows in bins) / len(right))


def _by_category(
    tree: Categories,
    truth: Ragged,
    named: Int[np.ndarray, " named"],
    right: Int[np.ndarray, " right"],
) -> list[CategoryScore]:
    counts = (
        np.bincount(ids, minlength=len(tree)).tolist() for ids in (truth.values, named, right)
    )
    scores = [
        CategoryScore(label, true, hit / max(true, 1), hit / max(said, 1), 2 * hit / (true + said))
        for label, true, said, hit in zip(tree.labels, *counts, strict=True)
        if true + said
    ]
    return sorted(scores, key=lambda score: -score.rows)


def _coverage(confidence: Float[np.ndarray, " n"], right: Bool[np.ndarray, " n"]) -> list[Coverage]:
    order = np.argsort(-confidence, kind="stable")
    total = np.cumsum(right[order])
    counts = sorted({max(round(share * len(order)), 1) for share in COVERAGES})
    return [
        Coverage(n / len(order), float(total[n - 1] / n), float(confidence[order[n - 1]]))
        for n in counts
    ]


def _at_precision(
    asked: float,
    answers: Answers,
    hits: Bool[np.ndarray, "rows n"],
    truth: Ragged,
    tree: Categories,
) -> AtPrecision:
    first, leaf, parent = answers.ids[:, 0], answers.steps == 0, answers.steps > 0
    levels = tree.depths[first] - np.maximum(answers.steps, 0)
    right = tree.agree(first, levels, truth)

    # Every category that is named counts.
    rights = np.where(
        leaf, (hits * (np.arange(hits.shape[1]) < answers.named[:, None])).sum(1), right
    )

    def precision(rows: Bool[np.ndarray, " rows"]) -> float | None:
        return float(rights[rows].sum() / answers.named[rows].clip(1).sum()) if rows.any() else None

    return AtPrecision(
        asked,
        precision(leaf | parent),
        float(leaf.mean()),
        precision(leaf),
        float(parent.mean()),
        precision(parent),
    )
