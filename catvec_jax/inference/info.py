"""What a model is, in figures that a person asks for."""

from typing import NamedTuple

from catvec_jax.inference.evaluation import evaluate_held_out
from catvec_jax.inference.trained import Trained

PRECISION = 0.95
"""That at which rows count as filed unattended."""


class Info(NamedTuple):
    release: str
    """That of catvec-jax which last trained, updated, joined or shrank the model."""
    members: list[str]
    encoder: str | None
    shrunk: bool
    rows: int
    categories: int
    empty_categories: int
    """Those of them that the tree has and no row."""
    levels: int
    multi_label: bool
    text_columns: list[str]
    category_columns: list[str]
    lang_column: str | None
    languages: list[str]
    held_out_rows: int
    held_out_accuracy: float | None
    unattended: float | None
    """The share of the held-out rows that get a category of their own at a precision of 95 %."""


def describe(model: Trained) -> Info:
    scores, tree = evaluate_held_out(model, PRECISION), model.categories
    filed = scores.at_precision.leaf_coverage if scores and scores.at_precision else 0.0
    return Info(
        release=model.release,
        members=[member.name for member in model.members],
        encoder=model.pretrained.encoder.source if model.pretrained else None,
        shrunk=model.shrunk,
        rows=len(model.items),
        categories=len(tree),
        empty_categories=int((tree.counts == 0).sum()),
        levels=tree.depth,
        multi_label=model.several,
        text_columns=list(model.columns.text),
        category_columns=list(model.columns.levels),
        lang_column=model.columns.lang,
        languages=list(model.reader.langs or ()),
        held_out_rows=scores.rows if scores else 0,
        held_out_accuracy=scores.accuracy if scores else None,
        unattended=filed if scores else None,
    )
