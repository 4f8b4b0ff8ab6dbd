"""One update, in its order: new names, the tree, rows to forget, and then rows to learn."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from catvec_jax.errors import CatvecError
from catvec_jax.files.records import read_records
from catvec_jax.inference.blend import Blend
from catvec_jax.inference.trained import Summary, Trained
from catvec_jax.members.names import titles
from catvec_jax.text.categories import Categories, Label
from catvec_jax.text.trees import merged, read_tree
from catvec_jax.training import forgetting, renaming, updating
from catvec_jax.training.control import Control
from catvec_jax.training.lookalikes import lookalikes
from catvec_jax.training.pretrained import refitted
from catvec_jax.version import __version__


@dataclass(frozen=True)
class Update:
    """The arguments of `Model.update`."""

    data: Any = None
    rename: Any = None
    tree: Any = None
    forget: Any = None
    reading: dict[str, Any] = field(default_factory=dict)
    optimizer: Any = None

    def __post_init__(self) -> None:
        if all(part is None for part in (self.data, self.rename, self.tree, self.forget)):
            raise CatvecError(
                "There is nothing to update with. Give rows, --rename, --tree or --forget."
            )


def apply(model: Trained, update: Update, control: Control, learn: bool = True) -> Trained:
    """Unless it is to `learn`, only the result's summary is of use."""
    model.require_whole("update")
    model = replace(model, release=__version__)
    began, count, said = time.perf_counter(), len(model.categories), dict[str, Any]()
    changes = []
    if update.rename is not None:
        changes = renaming.read_changes(update.rename, model.categories)
        model = renaming.renamed(model, changes)
    known = model.categories
    if update.tree is not None:
        model = _with_tree(model, read_tree(update.tree, known.separator))
    if update.forget is not None:
        forgotten = forgetting.find_forgotten(model, update.forget, update.reading)
        model = forgetting.without(model, forgotten).without_empty_categories()
        said["forgotten"] = int(forgotten.items.sum())
        said["subtracted"] = sum(len(items) for _, items in forgotten.texts)
    if update.data is not None:
        model = _with_rows(model, update, control, learn)
    else:
        only_renamed = update.tree is None and update.forget is None and len(known) == count
        model = _without_rows(model, refit=learn and not only_renamed)
    new = sorted(_lacking(model.categories, known), key=str)
    summary = replace(
        model.summary,
        new_categories=list(map(list, zip(new, lookalikes(new, known.labels), strict=True))),
        renamed=[[one.old, one.new] for one in changes if one.new is not None and not one.merged],
        merged=[[one.old, one.new] for one in changes if one.new is not None and one.merged],
        removed=[one.old for one in changes if one.new is None] + _lacking(known, model.categories),
        seconds=time.perf_counter() - began,
        **said,
    )
    return replace(model, summary=summary)


def _with_rows(model: Trained, update: Update, control: Control, learn: bool) -> Trained:
    if not model.first_members:  # a bare tree's first rows say what the columns are
        model = replace(model, columns=model.columns.named(update.reading))
    blocks = read_records(
        update.data,
        model.columns,
        labelled=True,
        need_category=bool(len(model.categories)),
        optional=model.optional_columns,
        **update.reading,
    )
    if learn:
        return updating.update(model, blocks, control, update.optimizer)
    return updating.preview(model, blocks, control)


def _without_rows(model: Trained, refit: bool) -> Trained:
    """With no rows to learn, only what lies over an encoder is fitted again."""
    if refit and model.pretrained:
        member = refitted(model.pretrained, model.items, model.categories, model.options["seed"])
        model = replace(model, members=[*model.first_members, member])
    held_out = model.calibration.held_out
    accuracy = held_out.accuracy if held_out else None
    summary = Summary(categories=len(model.categories), validation_accuracy=accuracy)
    return replace(model, summary=summary)


def _lacking(tree: Categories, other: Categories) -> list[Label]:
    """The labels that the other has no category for, by label or by name."""
    absent = (other.ids(tree.labels) < 0) & (other.ids(tree.names.tolist()) < 0)
    return tree.take(np.flatnonzero(absent)).labels


def _with_tree(model: Trained, tree: Categories) -> Trained:
    """With the tree's categories, names and descriptions. No category goes for being unlisted."""
    categories = merged(model.categories, tree)
    members = list(model.members)
    if pretrained := model.pretrained:
        pretrained = pretrained.with_categories(np.arange(len(categories)))
        old = [*titles(model.categories), *[None] * len(categories)]
        same = np.array([a == b for a, b in zip(titles(categories), old, strict=False)])
        members[-1] = replace(pretrained, names=pretrained.names * same[:, None])
    return replace(model, members=members, categories=categories, blend=model.blend or Blend())
