"""Fitting the blend on held-out rows: its weights, its gate and its caution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from catvec_jax.inference.blend import Advisers, Blend, leads
from catvec_jax.inference.calibration import HeldOut, matches
from catvec_jax.inference.ranking import ABSENT
from catvec_jax.members.search import highest
from catvec_jax.text.reader import Texts

ROWS = 4_000
"""The most held-out rows that are fitted on."""
PULL = 30.0
"""The fixed weights count for about this many rows."""
HOPELESS = 0.05
SPARED = 0.0007
"""The accuracy that may be expected to go with the texts that are not asked about."""
TAKEN = 0.01
"""The share of right answers that may go to categories with no rows, besides the share of the
held-out rows that did belong to one."""


class Part(NamedTuple):
    """Held-out texts, with the first ranking and the advisers of a model that never saw them."""

    advisers: Advisers
    texts: Texts
    held_out: HeldOut


class _Candidates(NamedTuple):
    """The categories with rows that lead under the fixed weights."""

    signals: Float[np.ndarray, "rows candidates signals"]
    real: Bool[np.ndarray, "rows candidates"]
    true: Bool[np.ndarray, "rows candidates"]
    first: Bool[np.ndarray, "rows candidates"]
    """Which of them is the first ranking's best."""
    lead: Float[np.ndarray, " rows"]
    threat: Float[np.ndarray, " rows"]
    """How far the best category with no rows is ahead of them all."""
    unseen: Bool[np.ndarray, " rows"]
    """Whether the row's own category has no rows."""


def fit_blend(parts: Sequence[Part], several: bool) -> tuple[Blend, HeldOut]:
    """The blend, and the held-out rows as it ranks them."""
    every = HeldOut.concatenate([part.held_out for part in parts])
    fixed = {name: w for name, w in parts[0].advisers.fixed.items() if "empty" not in name}
    found = [
        one for part in parts for one in _candidates(part, list(fixed), -(-len(every) // ROWS))
    ]
    rows = _Candidates(*map(np.concatenate, zip(*found, strict=True)))
    weights = _weights(rows, np.array(list(fixed.values())))
    chances = softmax(np.where(rows.real, rows.signals @ weights, ABSENT), axis=1)
    right = rows.true[np.arange(len(chances)), chances.argmax(1)]
    taken = min(TAKEN + rows.unseen.mean(), 1)
    blend = Blend(
        dict(zip(fixed, weights.tolist(), strict=True)),
        every.temperature_and_loss()[0],
        None if several else _gate(rows.lead, chances.max(1) - (chances * rows.first).sum(1)),
        max(float(np.quantile(rows.threat[right], 1 - taken)), 0.0) if right.any() else 0.0,
    )
    ranked = [
        HeldOut(
            blend.apply(a, texts, own.ranking, min(a.items.candidates, len(a.categories))),
            own.truth,
        )
        for a, texts, own in parts
    ]
    return blend, HeldOut.concatenate(ranked)


def _candidates(part: Part, signals: list[str], stride: int) -> list[_Candidates]:
    advisers, some = part.advisers, np.arange(0, len(part.texts), stride)
    held_out, filled, found = part.held_out.take(some), advisers.categories.counts > 0, []
    for rows, views in advisers.views(part.texts.take(some), held_out.ranking):
        own = held_out.take(np.arange(len(some))[rows])
        fixed = advisers.scores(views, advisers.fixed)
        ids, scores = highest(np.where(filled, fixed, ABSENT), 30)
        values = (np.broadcast_to(advisers.signal(name, views), fixed.shape) for name in signals)
        found.append(
            _Candidates(
                np.stack([np.take_along_axis(one, ids, axis=1) for one in values], 2).astype(float),
                scores > ABSENT / 2,
                matches(ids, own.truth) & (scores > ABSENT / 2),
                (ids == own.ranking.ids[:, :1]) & own.ranking.known[:, None],
                leads(own.ranking),
                fixed[:, advisers.empty].max(1, initial=ABSENT) - scores[:, 0],
                own.truth.keep(filled[own.truth.values]).lengths == 0,
            )
        )
    return found


def _weights(
    rows: _Candidates, fixed: Float[np.ndarray, " signals"]
) -> Float[np.ndarray, " signals"]:
    """A softmax regression by Newton's method, drawn towards the fixed weights.

    The loss is `-log(chance + 0.05)`: a category that is far behind under any weights should not
    bend them. That doubles their scale, which the plain log loss then sets right.
    """
    signals, real, true = (array[rows.true.any(1)] for array in rows[:3])
    if not len(true):
        return fixed
    size, start = len(fixed), 2 * fixed

    def chances(weights: np.ndarray) -> Float[np.ndarray, "rows candidates"]:
        return softmax(np.where(real, signals @ weights, ABSENT), axis=1)

    def curvature(shares: np.ndarray, worth: np.ndarray) -> Float[np.ndarray, "signals signals"]:
        apart = (signals - np.einsum("rc,rcs->rs", shares, signals)[:, None]).reshape(-1, size)
        return (apart.T * (shares * worth).ravel()) @ apart

    def loss(weights: np.ndarray) -> float:
        return (weights - start) @ pull @ (weights - start) / 2 - np.log(
            chances(weights)[true] + HOPELESS
        ).sum()

    pull = curvature(chances(start), np.array(PULL / len(true))) + np.diag(
        1 / np.maximum(start**2, 1)
    )
    weights, least = start, loss(start)
    for _ in range(20):
        shares = chances(weights)
        target = true * shares / (shares + HOPELESS)
        worth = target.sum(1, keepdims=True)
        slope = np.einsum("rc,rcs->s", shares * worth - target, signals) + pull @ (weights - start)
        step = np.linalg.solve(curvature(shares, worth) + pull, slope)
        if step @ slope < 0.02:
            break
        while (lower := loss(weights - step)) > least:
            step /= 2
        weights, least = weights - step, lower
    scales = 2 ** np.arange(-2.5, 0.1, 0.25)
    return weights * max(
        scales, key=lambda scale: np.log(chances(scale * weights)[true] + 1e-4).sum()
    )


def _gate(lead: Float[np.ndarray, " rows"], gain: Float[np.ndarray, " rows"]) -> float:
    """The least lead from which asking is expected to gain no more than `SPARED` in all.

    The rows say nothing of leads below their own, so the lowest fiftieth are always asked about.
    """
    order = np.argsort(-lead, kind="stable")
    spared = np.cumsum(gain[order]).searchsorted(SPARED * len(lead), side="right")
    return max(float(lead[order[min(int(spared), int(0.98 * len(lead)))]]) + 1e-3, 0.0)
