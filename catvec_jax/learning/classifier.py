"""Training the `classifier` member, from nothing or from where it stands."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from catvec_jax import core
from catvec_jax.calibration import HeldOut
from catvec_jax.data.corpus import Corpus
from catvec_jax.data.features import Counts, Features, count_features
from catvec_jax.data.ragged import Ragged
from catvec_jax.data.spill import Shards
from catvec_jax.data.vocabulary import Vocabulary
from catvec_jax.learning import devices
from catvec_jax.learning.feeds import BagFeed, Rows
from catvec_jax.learning.lesson import Lesson
from catvec_jax.learning.loop import Job, Shape, fit, halve, state_shapes
from catvec_jax.members.classifier import Classifier, Replay
from catvec_jax.ranking import CANDIDATES, leading

RATES = {"row-adagrad": 3.0, "adagrad": 0.3, "adam": 0.02, "sgd": 1.0}
MARGIN = 8.0
MOST_EPOCHS, PLAIN_EPOCHS = 30, 6
"""With early stopping, and where there are no held-out rows to stop on."""
BAYES, BAYES_SMOOTHING, BAYES_ENTRIES = 0.3, 0.03, 12_000_000
REPLAY_ENTRIES = 3_000_000


def learn_classifier(
    name: str, before: Classifier | None, lesson: Lesson, number: int
) -> tuple[Classifier, list[float]]:
    """The member once it has learnt the lesson, and the loss in each epoch."""
    settings, multilingual = lesson.settings, lesson.corpus.reader.langs is not None
    labelled = np.flatnonzero(lesson.corpus.categories.lengths)
    corpus, item = lesson.corpus.take(labelled), lesson.known + labelled
    vocabulary = (before.vocabulary if before else Vocabulary()).grown(
        lesson.corpus.words, lesson.word_counts, lesson.min_count
    )
    if before and not len(corpus):
        return replace(before, vocabulary=vocabulary), []
    counts = _CountStore(corpus, multilingual)
    features = (before.features if before else Features()).grown(counts, len(corpus))

    categories = len(lesson.categories)
    dim = min(settings.dim, categories + -categories % 16)
    sizes = core.Sizes(devices.capacity(len(features), lesson.stage.mesh), 1, categories)
    config = core.Config("classifier", "softmax", dim, margin=MARGIN)
    shape = Shape(config, sizes, lesson.optimizer(RATES), frozen=("output",))
    devices.require_memory(
        devices.size_of(state_shapes(shape)) * 3 // 2,
        lesson.stage.mesh,
        f"The classifier's {len(features):,} features at {dim} dimensions",
    )

    old = before.replay if before else Replay.of(np.zeros(0, int), sparse.csr_array((0, 1)))
    old_bags = old.bags(len(features))
    first = lesson.items.categories.values[
        lesson.items.categories.offsets[np.append(old.items, item)]
    ]
    rng = np.random.default_rng([settings.seed, len(lesson.items)])
    each = (counts.entries + old_bags.nnz) / len(first)
    kept = _sample_replay(first, len(old.items), lesson, int(REPLAY_ENTRIES / each), rng)
    replayed, weights = _choose_replayed(first, old.items, lesson, rng)
    replay = [(old.items[kept[: len(old.items)]], old_bags[kept[: len(old.items)]])]
    bayes = _Bayes(len(features), lesson)

    def shards() -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        for part, (rows, kinds) in enumerate(zip(corpus.shards, counts, strict=True)):
            bags, keep = features.weigh(kinds).by_id(len(features)), kept[len(old.items) + rows]
            bayes.add(item[rows], bags)
            replay.append((item[rows[keep]], bags[keep]))
            if len(again := replayed[part :: len(corpus.shards)]):
                yield (
                    np.append(item[rows], old.items[again]),
                    sparse.vstack([bags, old_bags[again]]),
                )
            else:
                yield item[rows], bags

    rows = Rows(np.zeros(0, np.int32), lesson.items.categories, weights)
    texts = settings.batch_size or _batch_size(len(corpus) + len(replayed))
    epochs = settings.epochs or lesson.epochs or (before.epochs if before else None)
    stopping = lesson.held_out is not None and epochs is None
    job = Job(
        name,
        shape,
        BagFeed(shards(), rows, config, sizes, texts),
        core.make_noise(np.ones(categories)),
        epochs or (MOST_EPOCHS if stopping else PLAIN_EPOCHS),
        settings.seed,
        cooldown=1,
        start={"word": before.table, "output": before.codes} if before else {},
        accumulators={"word": before.accumulators} if before else {},
        validate=_validator(lesson, features, sizes.words, multilingual) if stopping else None,
    )
    del counts
    fitted = fit(job, lesson.stage, number)
    codes, table = np.array(fitted.tables["output"]), fitted.tables["word"][: len(features)]
    member = Classifier(
        name,
        vocabulary,
        multilingual,
        features,
        halve(name, table, bayes.rows(codes)),
        np.array(fitted.accumulators.get("word", np.zeros(0, np.float32))[: len(features)]),
        codes,
        Replay.of(np.concatenate([i for i, _ in replay]), sparse.vstack([b for _, b in replay])),
        before.epochs if before else len(fitted.losses),
    )
    return member, fitted.losses


class _CountStore:
    """Each shard's counts, made once and read twice: for the features, then for the bags."""

    def __init__(self, corpus: Corpus, multilingual: bool) -> None:
        self._shards, self.entries = Shards(), 0
        for rows in corpus.shards:
            kinds = count_features(corpus.texts(rows).tokens, multilingual)
            self._shards.append(*(a for k, m in kinds for a in (k, m.data, m.indices, m.indptr)))
            self.entries += sum(kind.matrix.nnz for kind in kinds)

    def __iter__(self) -> Iterator[Sequence[Counts]]:
        for arrays in self._shards:
            kinds = (arrays[start : start + 4] for start in range(0, len(arrays), 4))
            yield [
                Counts(keys, sparse.csr_array((data, ids, ends), (len(ends) - 1, len(keys))))
                for keys, data, ids, ends in kinds
            ]


class _Bayes:
    """Naive Bayes over the same features, added to the trained rows.

    It errs differently from the margin loss, most of all on few rows, and being linear it
    costs nothing to predict with.
    """

    def __init__(self, features: int, lesson: Lesson) -> None:
        self._lesson, self._entries = lesson, 0
        self._sums = sparse.csr_array((len(lesson.categories), features), dtype=np.float32)
        self._rows = np.zeros(len(lesson.categories))

    def add(self, items: Int[np.ndarray, " rows"], bags: sparse.csr_array) -> None:
        """Shards are random samples, so the first few are enough."""
        if self._sums.nnz < BAYES_ENTRIES:
            named, weights = (
                self._lesson.items.categories.take(items),
                self._lesson.items.weights[items],
            )
            weights = (weights / self._lesson.items.weights.mean())[named.rows]
            index = named.values, named.rows
            self._sums += sparse.csr_array((weights, index), (len(self._rows), len(items))) @ bags
            self._rows += np.bincount(named.values, minlength=len(self._rows))

    def rows(self, codes: Float[np.ndarray, "categories dim"]) -> Callable[[slice], np.ndarray]:
        """What to add to a run of the table's rows. Each category counts by its share of new rows."""
        totals, counts = self._sums.sum(axis=1), self._lesson.categories.counts
        typical = totals.sum() / self._rows.sum() * counts[counts > 0].mean()
        typical = min(
            typical,
            totals.sum()
            / np.count_nonzero(totals)
            * len(self._lesson.items)
            / len(self._lesson.corpus),
        )
        new = self._lesson.items.categories
        share = np.bincount(new.values[new.offsets[self._lesson.known] :], minlength=len(counts))
        per_entry = np.diff(self._sums.indptr)
        scale = (typical / BAYES_SMOOTHING / np.maximum(totals, 1e-30)).astype(np.float32)
        weights = self._sums.copy()
        weights.data = np.log1p(weights.data * np.repeat(scale, per_entry))
        weights.data *= np.repeat(BAYES * share / np.maximum(counts, 1), per_entry)
        by_feature = weights.T.tocsr()
        return lambda rows: by_feature[rows] @ codes


def _batch_size(texts: int) -> int:
    """64 on a CPU and up to 1,024 elsewhere, but enough steps an epoch for a small corpus."""
    most = 64 if devices.on_cpu() or texts < 2**16 else min(1024, texts // 1024)
    return max(4, 2 ** int(np.log2(min(most, max(texts // 16, 1)))))


def _sample_replay(
    category: Int[np.ndarray, " rows"],
    old: int,
    lesson: Lesson,
    most: int,
    rng: np.random.Generator,
) -> Bool[np.ndarray, " rows"]:
    """Choose about `most` of the `old` bags and the new rows, as evenly by category as they allow."""
    size = len(lesson.categories)
    offered, new = (
        np.bincount(category, minlength=size),
        np.bincount(category[old:], minlength=size),
    )
    # An old bag stands for the old rows that were not kept, and is as much likelier to stay.
    stands_for = np.maximum(lesson.categories.counts - new, 1) / np.maximum(offered - new, 1)
    draw = rng.random(len(category))
    draw[:old] /= stands_for[category[:old]]
    order = np.lexsort((draw, category))
    rank = np.empty(len(category), int)
    rank[order] = Ragged.from_lengths(order, offered).positions
    return rank < max(np.searchsorted(np.cumsum(np.bincount(rank)), most, side="right"), 2)


def _choose_replayed(
    category: Int[np.ndarray, " rows"],
    old: Int[np.ndarray, " old"],
    lesson: Lesson,
    rng: np.random.Generator,
) -> tuple[Int[np.ndarray, " replayed"], Float[np.ndarray, " items"]]:
    """The old bags to train on beside the new rows, and every item's weight."""
    return rng.permutation(len(old)), lesson.importance()


def _validator(
    lesson: Lesson, features: Features, rows: int, multilingual: bool
) -> Callable[[Callable[[str], np.ndarray]], float]:
    assert lesson.held_out is not None
    texts, truth = lesson.held_out
    some = np.arange(0, len(texts), -(-len(texts) // 4000))
    bags = features.weigh(count_features(texts.tokens.take(some), multilingual)).by_id(rows)
    present, truth = lesson.categories.counts > 0, truth.take(some)

    def loss(table: Callable[[str], np.ndarray]) -> float:
        ranking = leading(bags @ table("word"), table("output"), present, CANDIDATES)
        return HeldOut(ranking, truth).temperature_and_loss()[1]

    return loss
