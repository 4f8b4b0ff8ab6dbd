"""From the members' outputs to each text's leading categories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from jaxtyping import Bool, Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.arrays import side_by_side
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.design import OWN
from catvec_jax.members.items import Items
from catvec_jax.members.pretrained.member import Pretrained
from catvec_jax.members.protocol import Member
from catvec_jax.members.search import CELLS, highest, nearest
from catvec_jax.members.vectors import OutsideVectors, VectorModel
from catvec_jax.text.reader import Texts
from catvec_jax.text.threads import in_threads, thread_count

Spatial = VectorModel | OutsideVectors | Pretrained

CANDIDATES = 20
"""The leading categories, over which a softmax is taken."""
ABSENT = np.float32(-1e4)
"""The score of a place in a ranking that no category fills."""
SHARPNESS = 15.0
"""A neighbour's vote is `exp(15 (its cosine - the nearest's))`."""
LEADERS, CLOSE, SEARCHED = 3, 4.0, 2048
"""Beside a classifier, only the 3 leading categories within 4 of the top logit are searched for
neighbours, and only each one's latest 2,048 items."""
THREAD_WORDS = 8_000
"""Words that repay a thread."""


@dataclass(frozen=True)
class Rule:
    """How the nearest training items vote."""

    neighbours: int = 20
    weight: float = 0.5
    """Beside a classifier, a score is the logit plus `weight * log(0.02 + share of the vote)`."""

    @classmethod
    def options(cls, beside_classifier: bool, neighbours: int | None) -> list[Rule]:
        """The rules that validation chooses from. The first is used where there is none."""
        if beside_classifier:
            return [cls(neighbours or 20, weight) for weight in (0.5, 1.0)]
        return [cls(k) for k in ([neighbours] if neighbours else (20, 5, 1))]


@dataclass(frozen=True, repr=False)
class Ranking:
    """Each text's leading categories, the best first."""

    ids: Int[np.ndarray, "texts candidates"]
    scores: Float[np.ndarray, "texts candidates"]
    evidence: Float[np.ndarray, " texts"]
    """How like the training rows a text is: its top logit, or else its nearest item's cosine."""
    known: Bool[np.ndarray, " texts"]
    """False where no member knows any of the text."""
    familiarity: Float[np.ndarray, " texts"]
    """The share of the text that was seen in training, from 0 to 1, or -1 if not recorded."""

    def take(self, rows: np.ndarray) -> Ranking:
        return Ranking(
            self.ids[rows],
            self.scores[rows],
            self.evidence[rows],
            self.known[rows],
            self.familiarity[rows],
        )

    def with_width(self, width: int) -> Ranking:
        """A copy, with so many places."""
        more = (0, 0), (0, max(width - self.ids.shape[1], 0))
        ids, scores = (
            np.pad(self.ids[:, :width], more),
            np.pad(self.scores[:, :width], more, constant_values=ABSENT),
        )
        return Ranking(
            ids, scores, self.evidence.copy(), self.known.copy(), self.familiarity.copy()
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Ranking]) -> Ranking:
        width = max(part.ids.shape[1] for part in parts)
        columns = zip(*(vars(part.with_width(width)).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @classmethod
    def unknown(cls, texts: int) -> Ranking:
        """That of a model with no rows."""
        zeros = np.zeros((texts, 1), np.float32)
        return cls(
            zeros.astype(np.int32), zeros + ABSENT, zeros[:, 0], zeros[:, 0] > 0, zeros[:, 0]
        )


def spatial(members: Sequence[Member]) -> list[Spatial]:
    """The members whose vectors make the joint space."""
    return [member for member in members if isinstance(member, Spatial)]


def classifiers(members: Sequence[Member]) -> list[Classifier]:
    return [member for member in members if isinstance(member, Classifier)]


def embed(members: Sequence[Member], texts: Texts) -> Float[np.ndarray, "texts dim"]:
    """Joint unit vectors. A classifier's own are used only if there are no others."""
    return side_by_side([member.embed(texts) for member in spatial(members) or members])


def item_vectors(
    members: Sequence[Member], rows: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, "rows dim"]:
    return side_by_side([member.items.vectors(rows) for member in spatial(members)])


def rank(
    members: Sequence[Member],
    items: Items,
    present: Bool[np.ndarray, " categories"],
    texts: Texts,
    rules: Sequence[Rule],
    top: int = CANDIDATES,
) -> list[Ranking]:
    """One ranking for each rule. Only categories that are `present` are ever named."""
    top = min(max(top, items.candidates), len(present))
    if not classifiers(members):
        queries, most = embed(members, texts), max(rule.neighbours for rule in rules)
        cosines, found = nearest_items(members, queries, items.labelled, max(most, CANDIDATES))
        known = (queries != 0).sum(1) > 0
        familiarity = np.max([member.familiarity(texts) for member in spatial(members)], axis=0)
        results = (_by_vote(items, cosines, found, rule, top) for rule in rules)
        return [Ranking(*result, cosines[:, 0], known, familiarity) for result in results]
    count = min(len(texts.tokens.ids.values) // THREAD_WORDS, len(texts))
    if count < 2 or not suits_threads(members):
        return _by_logit_and_vote(members, items, present, rules, top, texts)
    parts = map(texts.take, np.array_split(np.arange(len(texts)), min(count, thread_count())))
    ranked = in_threads(partial(_by_logit_and_vote, members, items, present, rules, top), parts)
    return list(map(Ranking.concatenate, zip(*ranked, strict=True)))


def suits_threads(members: Sequence[Member]) -> bool:
    """Whether NumPy does all the work. A thread of ours would lack the caller's JAX settings."""
    fitted = any(isinstance(member, VectorModel) and member.fitted for member in members)
    return not fitted and all(member.design.model != OWN for member in classifiers(members))


def _by_logit_and_vote(
    members: Sequence[Member],
    items: Items,
    present: Bool[np.ndarray, " categories"],
    rules: Sequence[Rule],
    top: int,
    texts: Texts,
) -> list[Ranking]:
    ranking = by_logit(classifiers(members), present, texts, top)
    if not spatial(members) or top < 2 or not any(rule.weight for rule in rules):
        return [ranking] * len(rules)
    close = ranking.scores[:, :LEADERS] > ranking.scores[:, :1] - CLOSE
    rows = np.flatnonzero(close[:, 1] & ranking.known)
    leaders = np.where(close[rows], ranking.ids[rows, :LEADERS], -1)
    queries, most = embed(members, texts.take(rows)), max(rule.neighbours for rule in rules)
    cosines, found = nearest_within(members, items, queries, leaders, most)
    weights = np.where(found >= 0, items.weights[found], 0)
    return [_with_vote(ranking, rows, cosines, weights, rule) for rule in rules]


def by_logit(
    members: Sequence[Classifier], present: Bool[np.ndarray, " categories"], texts: Texts, top: int
) -> Ranking:
    parts, familiarity = zip(*(member.read(texts) for member in members), strict=True)
    hidden = np.hstack(parts) / np.float32(len(members))
    cuts = np.cumsum([member.dim for member in members])[:-1]

    def logits(hidden: Float[np.ndarray, "some dim"]) -> Float[np.ndarray, "some categories"]:
        return reduce(np.add, map(Classifier.logits, members, np.hsplit(hidden, cuts), strict=True))

    return replace(leading(hidden, logits, present, top), familiarity=familiarity[0])


def leading(
    hidden: Float[np.ndarray, "texts dim"],
    logits: Callable[[np.ndarray], Float[np.ndarray, "_some categories"]],
    present: Bool[np.ndarray, " categories"],
    top: int,
) -> Ranking:
    """The `top` highest logits of each hidden vector."""
    parts, size, absent = [], max(CELLS // len(present), 256), np.flatnonzero(~present)
    for start in range(0, max(len(hidden), 1), size):
        some = logits(hidden[start : start + size])
        some[:, absent] = ABSENT
        parts.append(highest(some, top))
    ids, scores = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    return Ranking(
        ids, scores, scores[:, 0], (hidden != 0).sum(1) > 0, np.ones(len(ids), np.float32)
    )


def nearest_items(
    members: Sequence[Member],
    queries: Float[np.ndarray, "queries dim"],
    among: Int[np.ndarray, " among"],
    k: int,
) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
    """The cosines and indices of the `k` nearest of some items. Exact, a part at a time."""
    cosines, found = np.zeros((len(queries), 0), np.float32), np.zeros((len(queries), 0), int)
    for part in np.array_split(among, -(-len(among) * queries.shape[1] // 2**24)):
        more, place = nearest(queries, item_vectors(members, part), k)
        best, cosines = highest(np.hstack([cosines, more]), k)
        found = np.take_along_axis(np.hstack([found, part[place]]), best, axis=1)
    return cosines, found


def votes(
    cosines: Float[np.ndarray, "texts k"], weights: Float[np.ndarray, "texts k"], voters: int
) -> Float[np.ndarray, "texts k"]:
    """`weight * exp(15 (cosine - the nearest's))` for the nearest `voters` items, and else 0."""
    order = np.argsort(-cosines, axis=1, kind="stable")[:, :voters]
    text, result = np.arange(len(cosines))[:, None], np.zeros_like(cosines)
    nearest = cosines[text, order]
    result[text, order] = np.exp(SHARPNESS * (nearest - nearest[:, :1])) * weights[text, order]
    return result


def _by_vote(
    items: Items,
    cosines: Float[np.ndarray, "texts k"],
    found: Int[np.ndarray, "texts k"],
    rule: Rule,
    top: int,
) -> tuple[Int[np.ndarray, "texts top"], Float[np.ndarray, "texts top"]]:
    """Items past the voters get a say too small to matter, which orders the runners-up."""
    cast = votes(cosines, items.weights[found], rule.neighbours)
    faint = 0.02 * cast[:, :1] * votes(cosines, np.ones_like(cosines), cosines.shape[1])
    cast[:, rule.neighbours :] = faint[:, rule.neighbours :]
    named = items.categories.take(found.ravel())
    span = int(named.values.max(initial=0)) + 1
    pairs, pair = np.unique(
        named.rows // found.shape[1] * np.int64(span) + named.values, return_inverse=True
    )
    totals = np.bincount(pair, cast.ravel()[named.rows])
    order = np.lexsort((-totals, pairs // span))
    lengths = np.bincount(pairs // span, minlength=len(found))
    ids = Ragged.from_lengths((pairs % span)[order].astype(np.int32), lengths)
    logs = Ragged(np.log(totals[order] + 1e-30).astype(np.float32), ids.offsets)
    width = max(top, int(lengths.max(initial=0)))
    scores = logs.padded(width, int(ABSENT))[:, :top]
    return ids.padded(width, 0)[:, :top], scores


def nearest_within(
    members: Sequence[Member],
    items: Items,
    queries: Float[np.ndarray, "texts dim"],
    leaders: Int[np.ndarray, "texts leaders"],
    k: int,
) -> tuple[Float[np.ndarray, "texts leaders k"], Int[np.ndarray, "texts leaders k"]]:
    """The cosines and indices of the `k` nearest items of each of a text's leaders.

    Where a leader has fewer, the rest have the cosine -1 and the index -1.
    """
    cosines = np.full((leaders.size, k), -1, np.float32)
    found = np.full(cosines.shape, -1)
    order = np.argsort(leaders.ravel(), kind="stable")
    categories, starts = np.unique(leaders.ravel()[order], return_index=True)
    own = items.by_category
    for category, slots in zip(categories.tolist(), np.split(order, starts[1:]), strict=False):
        if 0 <= category < len(own):
            rows = own.values[own.offsets[category] : own.offsets[category + 1]][-SEARCHED:]
            scores = queries[slots // leaders.shape[1]] @ item_vectors(members, rows).T
            best = np.argpartition(scores, -min(k, len(rows)), axis=1)[:, -k:]
            cosines[slots, : len(rows)] = scores[np.arange(len(slots))[:, None], best]
            found[slots, : len(rows)] = rows[best]
    return cosines.reshape(*leaders.shape, k), found.reshape(*leaders.shape, k)


def _with_vote(
    ranking: Ranking,
    rows: Int[np.ndarray, " rows"],
    cosines: Float[np.ndarray, "rows leaders k"],
    weights: Float[np.ndarray, "rows leaders k"],
    rule: Rule,
) -> Ranking:
    """A text that was not searched gives its whole vote to its first category."""
    shares = np.zeros_like(ranking.scores)
    shares[:, 0] = 1
    if len(rows):
        flat = cosines.reshape(len(rows), -1), weights.reshape(len(rows), -1)
        totals = votes(*flat, rule.neighbours).reshape(cosines.shape).sum(2)
        shares[rows, : cosines.shape[1]] = totals / np.maximum(totals.sum(1, keepdims=True), 1e-37)
    place, scores = highest(ranking.scores + rule.weight * np.log(0.02 + shares), shares.shape[1])
    return replace(ranking, ids=np.take_along_axis(ranking.ids, place, axis=1), scores=scores)
