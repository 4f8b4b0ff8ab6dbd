"""What to do about a model's errors."""

from collections import Counter, defaultdict
from typing import NamedTuple

from catvec_jax.inference.evaluation import Confusion, Evaluation
from catvec_jax.text.categories import Categories

LARGER, FEW_ROWS = 5, 10
"""A category swallows one that has a fifth of its rows or less. Under 10 rows are few."""
MUTUAL = 0.15
"""The share of two categories' rows that must go to each other."""
MOST_PAIRS, MOST_NAMED = 3, 12


class Advice(NamedTuple):
    errors: int
    finding: str
    """Each `{}` stands for one of `names`, which are the user's text."""
    names: list[str]
    remedy: str
    """Commands stand between backticks."""
    categories: list[str]
    """Those whose rows are filed wrongly, the worst first."""


def advise(scores: Evaluation, tree: Categories) -> list[Advice]:
    """Each error is counted once, under the first cause that fits it. The largest come first."""
    learnt = Counter(dict(zip(tree.labels, tree.counts.tolist(), strict=True)))
    tested = {score.category: score.rows for score in scores.categories}
    pairs = {(one.category, one.predicted): one.rows for one in scores.confusions}

    def mutual(one: Confusion) -> bool:
        back = pairs.get((one.predicted, one.category), 0)
        rows = tested[one.category] + tested[one.predicted]
        return min(one.rows, back) > 1 and one.rows + back >= MUTUAL * rows

    def cause(one: Confusion) -> tuple:
        if not learnt[one.category]:
            return ("unknown",)
        if mutual(one):
            return ("mutual", *sorted((one.category, one.predicted), key=str))
        if learnt[one.predicted] >= LARGER * learnt[one.category]:
            return ("swallowed", one.predicted)
        return _lesser_cause(one, learnt)

    groups = defaultdict(list)
    for one in scores.confusions:
        groups[cause(one)].append(one)
    named = sorted((key for key in groups if key[1:]), key=lambda key: -_errors(groups[key]))
    for place, key in enumerate(named):
        if place >= MOST_PAIRS or _errors(groups[key]) < 3:
            for one in groups.pop(key):
                groups[_lesser_cause(one, learnt)].append(one)
    found = [_advice(key, own, learnt) for key, own in groups.items()]
    if unanswered := scores.right.count(False) - _errors(scores.confusions):
        finding = "The text is blank, or has no word that the model knows."
        remedy = "Check the text column, or label some such rows and run `catvec update`."
        found.append(Advice(unanswered, finding, [], remedy, []))
    return sorted(found, key=lambda advice: (advice.finding == _OTHER, -advice.errors))


_OTHER = "No one cause stands out for the rest."


def _lesser_cause(one: Confusion, learnt: Counter) -> tuple[str]:
    return ("few",) if learnt[one.category] < FEW_ROWS else ("other",)


def _errors(confusions: list[Confusion]) -> int:
    return sum(one.rows for one in confusions)


def _advice(key: tuple, confusions: list[Confusion], learnt: Counter) -> Advice:
    kind, *names = key
    worst = Counter[str]()
    for one in confusions:
        worst[str(one.category)] += one.rows
    if kind == "swallowed":
        ratios = [round(learnt[names[0]] / learnt[one.category]) for one in confusions]
        span = " to ".join(f"{ratio:,}" for ratio in sorted({min(ratios), max(ratios)}))
        finding = f"Smaller categories are taken for {{}}, which has {span} times their rows."
        remedy = (
            "If it is a catch-all, move its rows to their own categories: `catvec audit` suggests "
            "them. Otherwise label more rows of the smaller ones, or train with `--balance`."
        )
    else:
        finding, remedy = _TEXTS[kind]
    listed = [] if kind == "mutual" else [name for name, _ in worst.most_common(MOST_NAMED)]
    return Advice(_errors(confusions), finding, list(map(str, names)), remedy, listed)


_TEXTS = {
    "unknown": (
        "The model has no rows of the true category.",
        "Check its spelling, or label a few rows of it and run `catvec update`.",
    ),
    "mutual": (
        "{} and {} are taken for each other.",
        "If they mean the same, merge them with `catvec update --rename`. If not, "
        "`catvec audit` finds the rows that are filed under the wrong one.",
    ),
    "few": (
        f"The true category has fewer than {FEW_ROWS} training rows.",
        "Label more. `catvec pick` chooses the rows that teach most, and `--pretrained` "
        "helps most where rows are few.",
    ),
    "other": (
        _OTHER,
        "`catvec audit` finds wrong labels. More text columns, or `--pretrained`, may help.",
    ),
}
