"""From scores to probabilities, and to the confidence that a given precision needs."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float, Int

from catvec_jax.data.categories import Categories
from catvec_jax.data.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.levels import ancestry, at_level
from catvec_jax.ranking import ABSENT, CANDIDATES, Ranking

Z = 1.2816
"""Lower bounds on precision hold with 90 % confidence."""


@dataclass(frozen=True, repr=False)
class HeldOut:
    """What a model made of rows that it had not seen, and their true categories."""

    ranking: Ranking
    truth: Ragged

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Int[np.ndarray, " rows"]) -> HeldOut:
        return HeldOut(self.ranking.take(rows), self.truth.take(rows))

    @classmethod
    def concatenate(cls, parts: list[HeldOut]) -> HeldOut:
        rankings, truths = [part.ranking for part in parts], [part.truth for part in parts]
        return cls(Ranking.concatenate(rankings), Ragged.concatenate(truths))

    @classmethod
    def best(cls, parts: list[list[HeldOut]], smooth: bool) -> tuple[int, HeldOut]:
        """The best of some trials, given each part of the rows under each trial.

        Log loss separates close trials better, but needs `smooth` scores: one neighbour has none.
        """
        trials = [cls.concatenate(list(trial)) for trial in zip(*parts, strict=True)]
        faults = [t.temperature_and_loss()[1] if smooth else -t.accuracy for t in trials]
        return faults.index(min(faults)), trials[faults.index(min(faults))]

    @property
    def accuracy(self) -> float:
        return float(self.hits()[:, 0].mean())

    def hits(self) -> Bool[np.ndarray, "rows candidates"]:
        ranked = (self.ranking.scores > ABSENT / 2) & self.ranking.known[:, None]
        return matches(self.ranking.ids, self.truth) & ranked

    def temperature_and_loss(self) -> tuple[float, float]:
        """The temperature with the least log loss, and that loss."""
        gaps, hits = self.ranking.scores - self.ranking.scores[:, :1], self.hits()

        def loss(temperature: float) -> float:
            odds = np.exp(gaps / np.float32(temperature))
            return float(-np.log((odds * hits).sum(1) / odds.sum(1) + 1e-3).mean())

        # The faint pull towards 1 decides where every row is right and lower is always better.
        best = 1.0
        for step in (2.0, 2**0.25):
            options = best * step ** np.arange(-3, 4)
            best = min(options, key=lambda t: loss(t) + np.log(t) ** 2 / len(self))
        return float(best), loss(best)


@dataclass(frozen=True, repr=False)
class Calibration:
    """A softmax at the best temperature, and a logistic correction of its first probability."""

    temperature: float = 1.0
    first: tuple[float, ...] = (1.0, 0.0, 0.0)
    """Weights of the first category's log odds, of the evidence, and of 1."""
    others: tuple[float, ...] | None = None
    """Where rows have several categories, the same for each later one."""
    threshold: float = 0.5
    """The probability from which a later category is named too."""
    reach: float = 1.0
    """How often the truth is ranked at all, when it is not first."""
    familiar: float = 0.0
    """All but 1 % of held-out rows had this much evidence. Below it, confidence falls to 0."""
    held_out: HeldOut | None = None
    _thresholds: dict[tuple[float, int | None], list[float]] = field(
        default_factory=dict, init=False, metadata={"saved": False}
    )

    @classmethod
    def fit(cls, held_out: HeldOut, several: bool) -> Calibration:
        known = held_out.take(np.flatnonzero(held_out.ranking.known))
        if not len(known):
            return cls()
        ranking, hits = known.ranking, known.hits()
        temperature = known.temperature_and_loss()[0]
        signs = _signs(ranking, _softmax(ranking.scores, temperature))
        wrong = hits[~hits[:, 0]]
        others, threshold = None, 0.5
        if several and hits.shape[1] > 1:
            later = ranking.scores[:, 1:] > ABSENT / 2
            others = _logistic(signs[:, 1:][later], hits[:, 1:][later])
            threshold = _best_f1(_sigmoid(signs[:, 1:] @ others), hits, len(known.truth.values))
        return cls(
            temperature,
            _logistic(signs[:, 0], hits[:, 0]),
            others,
            threshold,
            float((wrong.any(1).sum() + 1) / (len(wrong) + 1)),
            float(np.quantile(ranking.evidence, 0.01)),
            held_out,
        )

    def probabilities(self, ranking: Ranking) -> Float[np.ndarray, "texts candidates"]:
        """The chance that each ranked category is right. They fall from the first."""
        shares = _softmax(ranking.scores, self.temperature)
        signs = _signs(ranking, shares if self.others else shares[:, :1])
        first = _sigmoid(signs[:, :1] @ self.first)
        if self.others:
            rest = _sigmoid(signs[:, 1:] @ self.others)
        else:
            total = shares[:, 1:].sum(1, keepdims=True)
            rest = (1 - first) * self.reach * shares[:, 1:] / np.maximum(total, 1e-300)
        chances = np.minimum.accumulate(np.hstack([first, rest]), axis=1)
        if self.familiar > 0:
            chances *= np.clip(ranking.evidence / self.familiar, 0.01, 1)[:, None]
        return chances * (ranking.scores > ABSENT / 2) * ranking.known[:, None]

    def thresholds(
        self, categories: Categories, precision: float, level: int | None
    ) -> list[float]:
        """The least confidence at which to answer with a category, with its parent, and so on.

        Each is set on the held-out rows that the ones before leave unanswered: as low as the
        Wilson lower bound on their precision allows.
        """
        if not 0 < precision < 1:
            raise CatvecError(f"The precision is {precision!r}. Give a fraction, such as 0.95.")
        if self.held_out is None:
            raise CatvecError(
                "This model was not calibrated on held-out rows, so it cannot promise a precision. "
                "Train it again without `--validation 0`, or join it with `--calibrate DATA`."
            )
        if (precision, level) in self._thresholds:
            return self._thresholds[precision, level]
        ranking, truth = self.held_out.ranking, self.held_out.truth
        ids, chances = at_level(ranking.ids, self.probabilities(ranking), categories, level)
        unanswered, thresholds = ranking.known.copy(), []
        for step, (depth, confidence) in enumerate(
            zip(*ancestry(ids, chances, categories, level), strict=True)
        ):
            # A category that has others under it is only right as a leaf if it is the true one.
            at = np.maximum(depth, 1) if step else min(level or categories.depth, categories.depth)
            rows, right = unanswered & (depth > 0), categories.agree(ids[:, 0], at, truth)
            thresholds.append(_least_confidence(confidence[rows], right[rows], precision))
            unanswered &= confidence < thresholds[-1]
        return self._thresholds.setdefault((precision, level), thresholds)


def matches(ids: Int[np.ndarray, "rows n"], truth: Ragged) -> Bool[np.ndarray, "rows n"]:
    """Whether each id is one of its row's true ones."""
    true = truth.padded(max(int(truth.lengths.max(initial=0)), 1), -1)
    return (ids[:, :, None] == true[:, None]).any(2)


def _least_confidence(
    confidence: Float[np.ndarray, " n"], right: Bool[np.ndarray, " n"], precision: float
) -> float:
    order = np.argsort(-confidence, kind="stable")
    n = np.arange(1, len(order) + 1)
    rate = np.cumsum(right[order]) / n
    spread = Z * np.sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
    bound = (rate + Z**2 / (2 * n) - spread) / (1 + Z**2 / n)
    ends_tie = np.diff(confidence[order], append=-np.inf) < 0
    supported = np.flatnonzero((bound >= precision) & ends_tie)
    return float(confidence[order[supported[-1]]]) if len(supported) else np.inf


def _softmax(
    scores: Float[np.ndarray, "texts n"], temperature: float
) -> Float[np.ndarray, "texts n"]:
    odds = np.exp((scores - scores[:, :1]).astype(np.float64) / temperature)
    return odds / odds[:, :CANDIDATES].sum(1, keepdims=True)


def _signs(
    ranking: Ranking, shares: Float[np.ndarray, "texts n"]
) -> Float[np.ndarray, "texts n 3"]:
    """What a category's chance is judged by: its log odds, its own evidence, and 1."""
    scores = ranking.scores[:, : shares.shape[1]]
    signs = np.ones((*shares.shape, 3))
    signs[..., 0] = np.log((shares + 1e-4) / (1 - shares + 1e-4))
    signs[..., 1] = ranking.evidence[:, None] + np.maximum(scores - scores[:, :1], -50)
    return signs


def _sigmoid(x: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Never 0, which would mean that there is no answer."""
    return 1 / (1 + np.exp(-np.clip(x, -14, 14)))


def _logistic(signs: Float[np.ndarray, "n 3"], right: Bool[np.ndarray, " n"]) -> tuple[float, ...]:
    """Logistic regression by Newton's method, drawn towards leaving the odds as they are.

    More evidence must never lower a confidence: where the rows say so, it is left out.
    """
    prior, spread = np.array([1.0, 0, 0]), signs[:, 1].var() if len(signs) else 1
    for stiffness in (4 * spread + 1e-3, 1e12):
        pull, weights = np.diag([4, stiffness, 1]), np.zeros(3)
        for _ in range(25):
            chance = _sigmoid(signs @ weights)
            slope = signs.T @ (chance - right) + pull @ (weights - prior)
            weights -= np.linalg.solve((signs.T * (chance * (1 - chance))) @ signs + pull, slope)
        if weights[1] >= 0:
            break
    return tuple(weights.tolist())


def _best_f1(
    later: Float[np.ndarray, "rows n"], hits: Bool[np.ndarray, "rows _n"], true: int
) -> float:
    def f1(threshold: float) -> float:
        named = later >= threshold
        return (hits[:, 0].sum() + hits[:, 1:][named].sum()) / (len(hits) + named.sum() + true)

    return max((0.5, 0.4, 0.6, 0.3, 0.7, 0.2), key=f1)
