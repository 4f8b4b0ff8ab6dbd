"""From scores to probabilities, and to the confidence that a given precision needs."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.inference.levels import ancestry, at_level
from catvec_jax.inference.ranking import ABSENT, CANDIDATES, Ranking
from catvec_jax.text.categories import Categories

log = logging.getLogger(__name__)

Z = 1.2816
"""The 90th percentile of a standard normal: lower bounds on precision hold 90 % of the time."""


@dataclass(frozen=True, repr=False)
class HeldOut:
    """What a model made of rows that it had not seen, and their true categories."""

    ranking: Ranking
    truth: Ragged

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Int[np.ndarray, " rows"]) -> HeldOut:
        return HeldOut(self.ranking.take(rows), self.truth.take(rows))

    def renumber(self, number: Int[np.ndarray, " categories"]) -> HeldOut | None:
        """With each category's new number. Those with -1 go, and so do the rows that they had.

        Those that get one number have a soft maximum of their scores.
        """
        truth, ids = self.truth.renumber(number).without_repeats(), number[self.ranking.ids]
        scores = np.where(ids < 0, ABSENT, self.ranking.scores)
        if len(set(number[number >= 0].tolist())) < (number >= 0).sum():
            same = ids[:, :, None] == ids[:, None]
            scores = np.logaddexp.reduce(np.where(same, scores[:, None], ABSENT), axis=2)
            scores[np.tril(same, -1).any(2)] = ABSENT
        order = np.argsort(-scores, axis=1, kind="stable")
        ids, scores = (np.take_along_axis(a, order, axis=1) for a in (np.maximum(ids, 0), scores))
        renumbered = HeldOut(replace(self.ranking, ids=ids, scores=scores), truth)
        return renumbered.take(np.flatnonzero(truth.lengths)) or None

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

        # If every row is right, the loss falls without end. A penalty on log(t) keeps t finite.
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
    """With several categories a row, of `_later_predictors`. In format 1, as for the first."""
    threshold: float = 0.5
    """The probability from which a later category is named too."""
    reach: float = 1.0
    """How often the truth is ranked at all, when it is not first."""
    familiar: float = 0.0
    """All but 3 % of held-out rows had this `likeness`. Below it, every chance falls towards 0."""
    held_out: HeldOut | None = None
    by_familiarity: bool = True
    """False where the held-out rows come from format 1, which did not record it."""
    unsupported: str | None = None
    """Why no row could be held out, if that was wanted."""
    _thresholds: dict[tuple[float, int | None], list[float]] = field(
        default_factory=dict, init=False, metadata={"saved": False}
    )
    _warned: set[float] = field(default_factory=set, init=False, metadata={"saved": False})

    @classmethod
    def fit(cls, held_out: HeldOut, several: bool) -> Calibration:
        known = held_out.take(np.flatnonzero(held_out.ranking.known))
        if not len(known):
            return cls()
        ranking, hits = known.ranking, known.hits()
        temperature = known.temperature_and_loss()[0]
        predictors = _predictors(ranking, _softmax(ranking.scores, temperature))
        wrong, recorded = hits[~hits[:, 0]], bool((ranking.familiarity >= 0).all())
        others, threshold = None, 0.5
        if several and hits.shape[1] > 1:
            later = ranking.scores[:, 1:] > ABSENT / 2
            more = _later_predictors(ranking, predictors)
            others = _logistic(more[later], hits[:, 1:][later])
            threshold = _best_f1(_sigmoid(more @ others), hits, len(known.truth.values))
        return cls(
            temperature,
            _logistic(predictors[:, 0], hits[:, 0]),
            others,
            threshold,
            float((wrong.any(1).sum() + 1) / (len(wrong) + 1)),
            float(np.quantile(likeness(ranking, recorded), 0.03 if recorded else 0.02)),
            held_out,
            recorded,
        )

    @classmethod
    def modest(cls, unsupported: str = "", blended: bool = False) -> Calibration:
        """Cautious constants for a model with no held-out rows, fitted on several data sets."""
        first = (0.7, 0.0, -0.5) if blended else (0.6, 0.0, -0.9)
        return cls(2.4, first, reach=0.5, unsupported=unsupported)

    def probabilities(
        self, ranking: Ranking, candidates: int | None = None
    ) -> Float[np.ndarray, "texts candidates"]:
        """The chance that each ranked category is right. They fall from the first.

        What the first leaves is shared out: `reach` of it among the other leading `candidates`,
        and the remainder among the categories after them.
        """
        shares = _softmax(ranking.scores, self.temperature)
        predictors = _predictors(ranking, shares if self.others else shares[:, :1])
        first = _sigmoid(predictors[:, :1] @ self.first)
        if self.others:
            more = _later_predictors(ranking, predictors) if self.others[3:] else predictors[:, 1:]
            rest = _sigmoid(more @ self.others)
        else:
            near, far = np.hsplit(shares[:, 1:] + 1e-300, [(candidates or shares.shape[1]) - 1])
            parts = (near, self.reach), (far, max(1 - self.reach, 1e-3))
            rest = (1 - first) * np.hstack([s * p / p.sum(1, keepdims=True) for p, s in parts])
        chances = np.minimum.accumulate(np.hstack([first, rest]), axis=1)
        if self.familiar > 0:
            alike = likeness(ranking, self.by_familiarity) / self.familiar
            chances *= np.clip(alike ** (3 if self.by_familiarity else 1), 0.01, 1)[:, None]
        return chances * (ranking.scores > ABSENT / 2) * ranking.known[:, None]

    def thresholds(
        self, categories: Categories, precision: float, level: int | None
    ) -> list[float]:
        """The least confidence at which to answer with a category, with its parent, and so on.

        Each is set on the held-out rows that the ones before leave unanswered. It is as low as
        keeps both its own answers' precision and the Wilson lower bound on that of all so far.
        """
        if self.held_out is None and not self.unsupported:
            raise CatvecError(
                "This model was not calibrated on held-out rows, so it cannot promise a precision. "
                "Train it again without `--validation 0`, or join it with `--calibrate DATA`."
            )
        if not 0 < precision < 1:
            raise CatvecError(f"The precision is {precision!r}. Give a fraction, such as 0.95.")
        if not self.supports(categories, precision, level) and precision not in self._warned:
            self._warned.add(precision)
            cause = self.unsupported or (
                f"its {len(self.held_out or ()):,} held-out rows are too few or too often wrong"
            )
            log.warning(
                "No row is answered: this model cannot support a precision of %g, since %s. "
                "Train on more rows of each category, or ask for less.",
                *(precision, cause),
            )
        return self._thresholds[precision, level]

    def supports(self, categories: Categories, precision: float, level: int | None = None) -> bool:
        """Whether any row would be answered at this precision."""
        if (precision, level) not in self._thresholds:
            self._thresholds[precision, level] = self._fit_thresholds(categories, precision, level)
        return min(self._thresholds[precision, level]) < np.inf

    def later_threshold(self, categories: Categories, precision: float, level: int | None) -> float:
        """The least chance at which to name a second category or a later one, at a precision."""
        first = self.thresholds(categories, precision, level)[0]
        if self.held_out is None or self.others is None:
            return np.inf
        ranking, truth = self.held_out.ranking, self.held_out.truth
        ids, chances = at_level(ranking.ids, self.probabilities(ranking), categories, level)
        depth, rows = min(level or categories.depth, categories.depth), chances[:, 0] >= first
        right = np.stack([categories.agree(column, depth, truth) for column in ids.T], 1)[rows]
        return _least_confidence(
            chances[rows, 1:].ravel(), right[:, 1:].ravel(), right[:, 0], precision
        )

    def _fit_thresholds(
        self, categories: Categories, precision: float, level: int | None
    ) -> list[float]:
        if self.held_out is None:
            return [np.inf]
        ranking, truth = self.held_out.ranking, self.held_out.truth
        ids, chances = at_level(ranking.ids, self.probabilities(ranking), categories, level)
        unanswered, thresholds, before = ranking.known.copy(), [], np.zeros(0, bool)
        for step, (depth, confidence) in enumerate(
            zip(*ancestry(ids, chances, categories, level), strict=True)
        ):
            # A category that has others under it is only right as a leaf if it is the true one.
            at = np.maximum(depth, 1) if step else min(level or categories.depth, categories.depth)
            rows, right = unanswered & (depth > 0), categories.agree(ids[:, 0], at, truth)
            thresholds.append(_least_confidence(confidence[rows], right[rows], before, precision))
            before = np.append(before, right[rows & (confidence >= thresholds[-1])])
            unanswered &= confidence < thresholds[-1]
        return thresholds


def likeness(ranking: Ranking, by_familiarity: bool) -> Float[np.ndarray, " texts"]:
    """How like the training rows a text is. One from outside the tree has little evidence for any
    category, and many words that were never seen."""
    return np.maximum(ranking.evidence, 0) * (ranking.familiarity**2 if by_familiarity else 1)


def matches(ids: Int[np.ndarray, "rows n"], truth: Ragged) -> Bool[np.ndarray, "rows n"]:
    """Whether each id is one of its row's true ones."""
    true = truth.padded(max(int(truth.lengths.max(initial=0)), 1), -1)
    return (ids[:, :, None] == true[:, None]).any(2)


def _least_confidence(
    confidence: Float[np.ndarray, " n"],
    right: Bool[np.ndarray, " n"],
    before: Bool[np.ndarray, " answered"],
    precision: float,
) -> float:
    order = np.argsort(-confidence, kind="stable")
    own, hits = np.arange(1, len(order) + 1), np.cumsum(right[order])
    n = own + len(before)
    rate = (hits + before.sum()) / n
    spread = Z * np.sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
    bound = (rate + Z**2 / (2 * n) - spread) / (1 + Z**2 / n)
    ends_tie = np.diff(confidence[order], append=-np.inf) < 0
    supported = np.flatnonzero((bound >= precision) & (hits >= precision * (own + 1)) & ends_tie)
    return float(confidence[order[supported[-1]]]) if len(supported) else np.inf


def _softmax(
    scores: Float[np.ndarray, "texts n"], temperature: float
) -> Float[np.ndarray, "texts n"]:
    odds = np.exp((scores - scores[:, :1]).astype(np.float64) / temperature)
    return odds / odds[:, :CANDIDATES].sum(1, keepdims=True)


def _predictors(
    ranking: Ranking, shares: Float[np.ndarray, "texts n"]
) -> Float[np.ndarray, "texts n 3"]:
    """What a category's chance is judged by: its log odds, its own evidence, and 1."""
    scores = ranking.scores[:, : shares.shape[1]]
    predictors = np.ones((*shares.shape, 3))
    predictors[..., 0] = np.log((shares + 1e-4) / (1 - shares + 1e-4))
    predictors[..., 1] = ranking.evidence[:, None] + np.maximum(scores - scores[:, :1], -50)
    return predictors


def _later_predictors(
    ranking: Ranking, predictors: Float[np.ndarray, "texts n 3"]
) -> Float[np.ndarray, "texts later 6"]:
    """A later category's log odds, its lead over the usual candidate, 1, the first's lead, and
    two powers of its rank. Beside a first that is right, a right second has only a small share."""
    scores = np.maximum(ranking.scores, ranking.scores[:, :1] - 50)
    leads = scores - np.median(scores[:, :CANDIDATES], axis=1, keepdims=True)
    rank = 1 / np.arange(1, scores.shape[1])
    parts = predictors[:, 1:, 0], leads[:, 1:], 1, leads[:, :1], rank, rank**2
    return np.stack(np.broadcast_arrays(*parts), axis=2)


def _sigmoid(x: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Clipped to about one in a million, since a chance of 0 stands for no answer."""
    return 1 / (1 + np.exp(-np.clip(x, -14, 14)))


def _logistic(
    predictors: Float[np.ndarray, "n predictors"], right: Bool[np.ndarray, " n"]
) -> tuple[float, ...]:
    """Logistic regression by Newton's method, drawn towards leaving the odds as they are.

    More evidence must never lower a confidence. If its weight comes out negative, the fit is
    repeated with a penalty of 1e12 on that weight, which holds it at 0.
    """
    prior, spread = (
        np.eye(size := predictors.shape[1])[0],
        predictors[:, 1].var() if len(predictors) else 1,
    )
    for stiffness in (4 * spread + 1e-3, 1e12):
        pull, weights = np.diag([4, stiffness, 1, 1, 0.1, 0.1][:size]), np.zeros(size)
        for _ in range(25):
            chance = _sigmoid(predictors @ weights)
            slope = predictors.T @ (chance - right) + pull @ (weights - prior)
            weights -= np.linalg.solve(
                (predictors.T * (chance * (1 - chance))) @ predictors + pull, slope
            )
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
