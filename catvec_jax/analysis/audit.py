"""Rows that are probably filed wrongly, and categories that cannot be told apart."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import LISTS, split_options
from catvec_jax.files.records import read_records
from catvec_jax.inference.calibration import Calibration, HeldOut, matches
from catvec_jax.inference.twins import filed_shares
from catvec_jax.members.items import Items
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.ids import row_names
from catvec_jax.training.control import Control
from catvec_jax.training.cross_validation import cross_validate
from catvec_jax.training.start import prepare

FOLDS = 5
CALIBRATED = 40_000
"""The most rows that the confidences are fitted on."""


class Finding(NamedTuple):
    """What a model that never saw a row, or its near-duplicates, makes of it."""

    row: int
    """Its place in the input, from 0."""
    id: str
    suspicion: float
    """From 0 to 1: the best other category's share of its and the row's own category's chance."""
    suggested: Label | None
    """The likeliest category, which may be the row's own. `None` if no word is known."""
    confidence: float
    text_hash: int = 0
    """Which text a generated id was made for. 0 for a row with no text."""


class Overlap(NamedTuple):
    """Two categories whose rows are taken for each other's."""

    first: Label
    second: Label
    rows: int
    confused: float
    """The share of one's rows that go to the other, of those that go to either: the lesser one."""


@dataclass(frozen=True, repr=False)
class Audit:
    findings: list[Finding]
    """Every row, the most suspect first. Rows with no category or no text come last."""
    overlaps: list[Overlap]
    accuracy: float
    """How often the suggestion is the row's own category."""

    def __repr__(self) -> str:
        return f"Audit({len(self.findings):,} rows, accuracy={self.accuracy:.3f})"


def audit(
    data: Any, categories: Any = None, *, control: Control | None = None, **options: Any
) -> Audit:
    """Judge every row by five-fold cross-validation. The arguments are those of `train`."""
    reading, _ = split_options(options)
    blocks = list(
        read_records(data, labelled=True, need_category=True, categories=categories, **reading)
    )
    settings = {name: value for name, value in options.items() if name not in LISTS}
    run = prepare(blocks, {"model": "classifier"} | settings, control or Control())
    corpus, tree = run.corpus, run.model.categories
    if (found := cross_validate(run, FOLDS)) is None:
        raise CatvecError(
            f"The {len(corpus):,} rows are too few or too alike to be checked against each other. "
            "An audit needs at least two different rows with a category."
        )
    rows, held_out, support = found
    judged: dict[int, Any] = _judge(corpus.take(rows), held_out, support, tree.labels)
    names: list[str] = []
    for records in blocks:
        names += row_names(records.ids, len(names), len(records))
    findings = [
        Finding(row, name, *judged.get(row, (0.0, None, 0.0))) for row, name in enumerate(names)
    ]
    findings.sort(key=lambda finding: -finding.suspicion)
    checked = held_out.take(np.flatnonzero(held_out.truth.lengths))
    return Audit(findings, _overlaps(checked, tree), checked.accuracy)


def _judge(
    corpus: Corpus, held_out: HeldOut, support: Real[np.ndarray, " rows"], labels: list[Label]
) -> dict[int, tuple[float, Label | None, float, int]]:
    """For each row, by its place in the input, the fields of its `Finding` from `suspicion` on."""
    several = bool((held_out.truth.lengths > 1).any())
    labelled = np.flatnonzero(held_out.truth.lengths)
    sample = held_out.take(labelled[:: len(labelled) // CALIBRATED + 1])
    chances = Calibration.fit(sample, several).probabilities(held_out.ranking)
    ids, chances = _beside_twins(held_out, chances, corpus)
    hits = matches(ids, held_out.truth)
    other, own = (chances * ~hits).max(1), (chances * hits).max(1)
    # 0.001 keeps a row that fits no category from looking suspect. The last term adds up to 0.003
    # where the other folds had few rows (`support`) of its category, and so could not suggest it.
    suspicion = other / (other + own + 0.001 + 0.003 / (1 + support) ** 2)
    return {
        row: (doubt, labels[best] if sure else None, sure, text)
        for row, doubt, best, sure, text in zip(
            corpus.stored.tolist(),
            (suspicion * (held_out.truth.lengths > 0)).tolist(),
            ids[:, 0].tolist(),
            chances[:, 0].tolist(),
            corpus.hashes.tolist(),
            strict=True,
        )
    }


def _beside_twins(
    held_out: HeldOut, chances: Float[np.ndarray, "rows n"], corpus: Corpus
) -> tuple[Int[np.ndarray, "rows n"], Float[np.ndarray, "rows n"]]:
    """A text that is filed in several ways is judged by how its other rows are."""
    items = Items(
        corpus.ids, categories=held_out.truth, weights=corpus.weights, hashes=corpus.hashes
    )
    ids, twins = held_out.ranking.ids.copy(), items.twins[1]
    rows = twins.values
    ids[rows], chances[rows] = filed_shares(
        ids[rows], chances[rows], twins, twins.rows, items, own=rows
    )
    return ids, chances


def _overlaps(held_out: HeldOut, categories: Categories) -> list[Overlap]:
    """Pairs where a quarter or more of each one's rows, and at least two, go to the other."""
    first = held_out.ranking.ids[:, 0]
    true = np.where(
        held_out.hits()[:, 0], first, held_out.truth.values[held_out.truth.offsets[:-1]]
    )
    known = held_out.ranking.known
    went = Counter(zip(true[known].tolist(), first[known].tolist(), strict=True))
    sizes, overlaps = np.bincount(true).tolist(), []
    for (a, b), there in went.items():
        back = went[b, a]
        confused = min(there / (there + went[a, a]), back / max(back + went[b, b], 1))
        if a < b and min(there, back) >= 2 and confused >= 0.25:
            overlaps.append(
                Overlap(categories.labels[a], categories.labels[b], sizes[a] + sizes[b], confused)
            )
    return sorted(overlaps, key=lambda overlap: -overlap.confused * overlap.rows)
