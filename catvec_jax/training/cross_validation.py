"""Ranking every row by a model that saw neither it nor its near-duplicates."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.inference.calibration import HeldOut
from catvec_jax.text.split import folds
from catvec_jax.text.threads import thread_count
from catvec_jax.training import devices
from catvec_jax.training.members import train_members
from catvec_jax.training.parallel import in_parallel
from catvec_jax.training.stage import Stage
from catvec_jax.training.validation import MOST, held_out_rows, settled_epochs

TOKENS = 20_000_000
"""Folds train side by side while all of them together have no more words than this."""


class Judged(NamedTuple):
    rows: Int[np.ndarray, " rows"]
    held_out: HeldOut
    support: Float[np.ndarray, " rows"]
    """How many rows of each one's category the model saw."""


def cross_validate(run: Stage, count: int) -> Judged | None:
    """`None` if no fold leaves a row with a category to train on."""
    corpus, truth = run.corpus, run.corpus.category_ids(run.model.categories)
    groups, run = corpus.groups(), replace(run, capacities={})
    every = folds(groups, 1 / count, count, run.settings.seed)
    usable = [held for held in every if truth.lengths[held].sum() < len(truth.values)]
    if not usable:
        return None

    def judge(number: int, epochs: int | None) -> tuple[Judged, int | None]:
        held = usable[number]
        rest = corpus.take(np.setdiff1d(np.arange(len(corpus)), held))
        some = held_out_rows(corpus, held, run.model) if truth.lengths[held].any() else None
        fold = replace(run, name=f"fold {number + 1}", corpus=rest, held_out=some, epochs=epochs)
        fold = replace(fold, alone=number == 0 or not devices.on_cpu())
        model = train_members(fold, in_threads=number == 0)[0]  # later folds have a thread each
        parts = np.array_split(held, -(-len(held) // (2 * MOST)))
        ranked = [HeldOut(model.rank(corpus.texts(part)), truth.take(part)) for part in parts]
        own = truth.take(held)
        support = np.bincount(own.rows, model.categories.counts[own.values], len(held))
        return Judged(held, HeldOut.concatenate(ranked), support), settled_epochs(model)

    first, epochs = judge(0, None)
    jobs = [partial(judge, number, epochs) for number in range(1, len(usable))]
    most = thread_count() if devices.has_cores(run.mesh) else 1
    threads = np.clip(TOKENS // corpus.lengths.sum(), 1, most)
    others = [judged for judged, _ in in_parallel(jobs, run.control, int(threads))]
    rows, parts, support = zip(first, *others, strict=True)
    return Judged(np.concatenate(rows), HeldOut.concatenate(list(parts)), np.concatenate(support))
