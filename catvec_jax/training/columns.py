"""What each text column is worth, learnt on held-out rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import softmax

from catvec_jax.inference.calibration import matches
from catvec_jax.inference.ranking import ABSENT, leading
from catvec_jax.members.classifier import Classifier
from catvec_jax.training.classifier import train_classifier
from catvec_jax.training.configs import classifies, member_configs
from catvec_jax.training.parallel import in_parallel
from catvec_jax.training.stage import Labelled, Stage

ROWS, HELD_OUT, ROUNDS = 30_000, 4_000, 2
SIGNIFICANT = 4.0
"""A column stays if it raises the held-out rows' log likelihood by 4, or by 0.2 % of it."""


def weigh_columns(fold: Stage) -> tuple[float, ...]:
    """Each column's weight, the highest of which is 1.

    A logit is a sum over the columns. Each round trains a classifier, and finds the multiple of
    each column's part that suits the held-out rows best. A part grows with the square of the
    column's weight: once in learning, and once in reading.
    """
    assert fold.held_out is not None
    texts, truth = fold.held_out
    number, config = next(
        (n, c) for n, c in enumerate(member_configs(fold.settings)) if c and classifies(c)
    )
    rows = np.arange(0, len(fold.corpus), len(fold.corpus) // ROWS + 1)
    some = np.arange(0, len(truth), len(truth) // HELD_OUT + 1)
    fold = replace(fold, corpus=fold.corpus.take(rows), capacities={})
    held_out, weights = Labelled(texts.take(some), truth.take(some)), np.array(fold.columns)
    for turn in range(1, ROUNDS + 1):
        stage = replace(fold, name=f"columns {turn}", column_weights=tuple(weights.tolist()))
        job = partial(train_classifier, config, None, stage, number)
        member = in_parallel([job], stage.control, 1)[0][0]
        scaled = weights * np.sqrt(_multiples(member, held_out, stage.categories.counts > 0))
        if not scaled.any():
            break
        weights = (scaled / scaled.max()).round(2)
        if np.count_nonzero(weights) == 1:
            break
    return tuple(weights.tolist())


def _multiples(
    member: Classifier, held_out: Labelled, present: np.ndarray
) -> Float[np.ndarray, " columns"]:
    """0 for a column that adds nothing to the others."""
    weights = np.array(member.features.columns)
    parts = [np.zeros((len(held_out.truth), member.dim), np.float32) for _ in weights]
    for number in np.flatnonzero(weights):
        alone = replace(member.features, columns=tuple(np.diag(weights)[number].tolist()))
        parts[number] = replace(member, features=alone).hidden(held_out.texts)
    ranking = leading(np.sum(parts, 0), member.logits, present, min(30, len(present)))
    true = matches(ranking.ids, held_out.truth) & (real := ranking.scores > ABSENT / 2)
    rows = true.any(1)
    logits = np.stack(
        [np.einsum("rd,rcd->rc", part, member.codes[ranking.ids])[rows] for part in parts], 2
    )
    target, real = true[rows] / true[rows].sum(1, keepdims=True), real[rows]

    def loss(multiples: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(np.where(real, logits @ multiples, ABSENT), axis=1)
        slope = np.einsum("rc,rcs->s", chances - target, logits)
        # Drawn a little towards the usual temperature, for rows that are all easy.
        apart = multiples - 0.4
        return apart @ apart - (target * np.log(chances + 1e-30)).sum(), slope + 2 * apart

    def best(used: np.ndarray) -> Any:
        return minimize(loss, 0.4 * used, jac=True, bounds=[(0, 10 * one) for one in used])

    used, columns = weights > 0, np.arange(len(weights))
    found = best(used)
    while used.sum() > 1:
        without = {n: best(used & (columns != n)) for n in np.flatnonzero(used)}
        least = min(without, key=lambda n: without[n].fun)
        # Where the rows are too few or too easy to tell, a column keeps its place.
        if without[least].fun - found.fun > min(SIGNIFICANT, 0.002 * found.fun):
            break
        used, found = used & (columns != least), without[least]
    return found.x
