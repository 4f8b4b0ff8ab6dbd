"""Teaching a trained model more rows."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy import sparse

from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.records import Records
from catvec_jax.inference.ranking import classifiers
from catvec_jax.inference.trained import Trained
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.vectors import OutsideVectors
from catvec_jax.settings import Custom, Outside, Settings
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.ingest import read_corpus
from catvec_jax.text.trees import warn_of_unlisted
from catvec_jax.training import checkpoint
from catvec_jax.training.bare import first_rows
from catvec_jax.training.checks import check_members
from catvec_jax.training.control import Control
from catvec_jax.training.replacing import find_replaced
from catvec_jax.training.stage import Stage
from catvec_jax.training.start import summarised
from catvec_jax.training.validation import update_validated


def update(model: Trained, blocks: Iterable[Records], control: Control, optimizer: Any) -> Trained:
    """The model with these rows learnt."""
    began, model = time.perf_counter(), _with_optimizer(model, optimizer)
    corpus = _read(model, blocks, control)
    if not model.first_members:
        return first_rows(model, corpus, control, began)
    corpus, item, gone = find_replaced(model, corpus)
    model = _with_room(replace(model, reader=corpus.reader), corpus.labels)
    if gone.any():
        model = _unfiled(model, corpus, item).with_items(np.flatnonzero(~gone))
    # With no old row left, a classifier starts from nothing, and every row is new to it.
    fresh = (item < 0) | (gone.all() and bool(classifiers(model.members)))
    options = model.options | ({} if model.optimizer is None else {"optimizer": model.optimizer})
    settings = Settings(model=[_recipe(model, member) for member in model.first_members], **options)
    check_members(settings)
    run = Stage(corpus, settings, control, model)
    run = replace(run, identity=checkpoint.identity(run))
    updated = summarised(update_validated(run, np.flatnonzero(fresh)), corpus, began)
    return replace(updated, summary=replace(updated.summary, replaced=int(gone.sum())))


def preview(model: Trained, blocks: Iterable[Records], control: Control) -> Trained:
    """The categories and the summary that `update` would give, in a model that has no members."""
    began, corpus = time.perf_counter(), _read(model, blocks, control)
    corpus, _, gone = find_replaced(model, corpus)
    tree, kept = model.categories.grown(corpus.labels), model.items.take(np.flatnonzero(~gone))
    tree = tree.counted(np.append(kept.categories.values, corpus.category_ids(tree).values))
    planned = summarised(Trained(categories=tree, items=kept), corpus, began)
    return replace(planned, summary=replace(planned.summary, replaced=int(gone.sum())))


def _read(model: Trained, blocks: Iterable[Records], control: Control) -> Corpus:
    return read_corpus(
        blocks,
        model.reader,
        model.categories,
        settled=bool(model.first_members),
        first_row=model.rows_read,
        as_released=checkpoint.from_first_release(control),
        on_rows=lambda rows: control.on_progress("reading", rows, None),
    )


def _with_room(model: Trained, labels: list[Label]) -> Trained:
    """With the categories that now get their first rows next after those that have some."""
    warn_of_unlisted(model.categories, labels)
    tree = model.categories.grown(labels)
    learnt = np.flatnonzero(
        (tree.counts > 0) | ~tree.listed & (np.arange(len(tree)) < len(model.categories))
    )
    new = np.setdiff1d(tree.ids(labels), learnt)
    rest = np.setdiff1d(np.arange(len(tree)), np.concatenate([learnt, new]))
    model = replace(model, categories=tree)
    return (
        model.with_categories(learnt, np.concatenate([new, rest])) if tree.listed.any() else model
    )


def _with_optimizer(model: Trained, optimizer: Any) -> Trained:
    """A model's options name its optimiser, unless that was the user's own, which is code."""
    if isinstance(optimizer, str):
        return replace(model, options=model.options | {"optimizer": optimizer}, optimizer=None)
    if optimizer is not None:
        options = {name: value for name, value in model.options.items() if name != "optimizer"}
        return replace(model, options=options | {"rate": None}, optimizer=optimizer)
    if "optimizer" not in model.options and model.optimizer is None:
        raise CatvecError(
            "This model was trained with your own optimiser, which a model does not store. Update "
            "it in Python, with that one or a name: model.update(data, optimizer=...)."
        )
    return model


def _unfiled(model: Trained, corpus: Corpus, item: Int[np.ndarray, " rows"]) -> Trained:
    """Take the rows that move out of their old categories' profiles, or rehearsal would undo it."""
    rows, size = np.flatnonzero(item >= 0), len(model.categories)
    old = model.items.categories.take(item[rows])
    stay = old.matrix(size).multiply(corpus.category_ids(model.categories).take(rows).matrix(size))
    moved = np.flatnonzero(np.diff(stay.indptr) < old.lengths)
    members, moving = list(model.members), corpus.take(rows[moved])
    for number, member in enumerate(members):
        if isinstance(member, Classifier) and len(moved):
            bags = sparse.vstack([member.bags(moving.texts(some)) for some in moving.runs()])
            profiles = member.profiles.without_rows(bags, old.take(moved), model.categories.counts)
            members[number] = replace(member, profiles=profiles)
    return replace(model, members=members)


def _recipe(model: Trained, member: Any) -> Custom | Outside:
    if isinstance(member, OutsideVectors):
        return Outside(member.name, model.reader.encoders[member.name])
    return member.design.recipe(member.name)
