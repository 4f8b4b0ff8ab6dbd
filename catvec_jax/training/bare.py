"""A model that has only a tree: its categories' names, and no rows yet."""

import time
from dataclasses import replace
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files.columns import Columns, split_options
from catvec_jax.inference.blend import Blend
from catvec_jax.inference.calibration import Calibration
from catvec_jax.inference.trained import Summary, Trained
from catvec_jax.members.names import titles
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.members.protocol import Member
from catvec_jax.settings import Custom, Outside, Settings
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.trees import filled_first, read_tree
from catvec_jax.training import checkpoint
from catvec_jax.training.control import Control
from catvec_jax.training.pretrained import from_names
from catvec_jax.training.stage import Stage
from catvec_jax.training.start import new_reader, summarised
from catvec_jax.training.validation import train_validated


def from_tree(options: dict[str, Any]) -> Trained:
    """Its options name the members that its first update will train."""
    began, (reading, settings) = time.perf_counter(), split_options(options)
    if settings.tree is None:
        raise CatvecError("There is nothing to learn from. Give labelled rows, a --tree, or both.")
    given = (
        [settings.model]
        if isinstance(settings.model, str | Custom | Outside)
        else list(settings.model)
    )
    needs_rows = {
        "--finetune": settings.finetune,
        "--word-vectors": settings.word_vectors is not None,
        "`tables`": settings.tables is not None,
        "Your own optimiser": not isinstance(settings.optimizer, str),
        "Your own member": not all(isinstance(one, str) for one in given),
    }
    for what in filter(needs_rows.get, needs_rows):
        raise CatvecError(f"{what} needs rows to train on. Give data, or leave it out.")
    tree = read_tree(settings.tree, settings.level_separator)
    if not any(map(any, titles(tree))):
        raise CatvecError(
            f"The categories have only codes, such as {tree.labels[0]!r}, and there are no rows. "
            "Give a table with their names, or labelled rows."
        )
    encoder = None if settings.pretrained is None else Encoder.fetch(settings.pretrained)
    members: list[Member] = [from_names(encoder, tree)] if encoder else []
    return Trained(
        members=members,
        categories=tree,
        reader=replace(new_reader(settings), token_lists=False),
        columns=Columns().named(reading),
        options=settings.saved() | {"model": given},
        blend=Blend(),
        calibration=Calibration.modest("it has no labelled rows", blended=encoder is not None),
        history=[[] for _ in members],
        summary=Summary(categories=len(tree), seconds=time.perf_counter() - began),
    )


def first_rows(model: Trained, corpus: Corpus, control: Control, began: float) -> Trained:
    """The model that `train` would make of its tree and these rows."""
    if not len(corpus.categories.values):
        raise CatvecError(
            f"None of the {len(corpus):,} rows has a category, and the model has no other rows. "
            "Check the category column."
        )
    own = {} if model.optimizer is None else {"optimizer": model.optimizer}
    settings = Settings(**model.options | own)
    encoder = model.pretrained.encoder if model.pretrained else None
    tree = filled_first(model.categories, corpus.labels)
    model = replace(
        model,
        members=[],
        history=[],
        categories=tree,
        reader=corpus.reader,
        options=settings.saved(),
    )
    run = Stage(corpus, settings, control, model, encoder=encoder)
    return summarised(
        train_validated(replace(run, identity=checkpoint.identity(run))), corpus, began
    )
