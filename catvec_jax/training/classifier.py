"""Training the `classifier` member, from nothing or from where it stands."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import jax
import numpy as np
from scipy import sparse

from catvec_jax import core
from catvec_jax.inference.calibration import HeldOut
from catvec_jax.inference.ranking import CANDIDATES, leading
from catvec_jax.inference.twins import with_close_calls
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.profiles import ENTRIES, Profiles
from catvec_jax.text.features import Features, count_features
from catvec_jax.text.threads import in_threads
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.training import devices
from catvec_jax.training.bag_feed import BagFeed
from catvec_jax.training.feeds import Rows
from catvec_jax.training.finite import halve
from catvec_jax.training.job import Job, Shape, state_shapes
from catvec_jax.training.lesson import Lesson
from catvec_jax.training.loop import fit
from catvec_jax.training.rehearsal import even_sample, plan_rehearsal
from catvec_jax.training.statistics import Bayes, ShardCounts, grow_features

RATES = {"row-adagrad": 3.0, "adagrad": 0.3, "adam": 0.02, "sgd": 1.0}
MARGIN = 9.0
MOST_EPOCHS, PLAIN_EPOCHS = 30, 6
"""With early stopping, and where there are no held-out rows to stop on."""


def learn_classifier(
    name: str, before: Classifier | None, lesson: Lesson, number: int
) -> tuple[Classifier, list[float]]:
    """The member once it has learnt the lesson, and the loss in each epoch."""
    settings, multilingual = lesson.settings, lesson.corpus.reader.langs is not None
    if not lesson.known and len(lesson.corpus.categories.values):
        before = None  # every old row was replaced, so there is nothing to keep
    labelled = np.flatnonzero(lesson.corpus.categories.lengths)
    corpus, item = lesson.corpus.take(labelled), lesson.known + labelled
    vocabulary = (before.vocabulary if before else Vocabulary()).grown(
        lesson.words, lesson.min_count
    )
    if before and not len(corpus):
        return replace(before, vocabulary=vocabulary), []
    counts = ShardCounts(corpus, multilingual)
    features = grow_features(before.features if before else Features(), counts, corpus, lesson)

    categories = len(lesson.categories)
    used = categories + (before.codes_used - len(before.codes) if before else 0)
    dim = min(settings.dim, used + -used % 16)
    sizes = core.Sizes(devices.capacity(len(features), lesson.stage.mesh), 1, categories)
    config = core.Config("classifier", "softmax", dim, margin=MARGIN)
    shape = Shape(config, sizes, lesson.optimizer(RATES), frozen=("output",))
    devices.require_memory(
        devices.size_of(state_shapes(shape)) * 3 // 2,
        lesson.stage.mesh,
        f"The classifier's {len(features):,} features at {dim} dimensions",
    )

    profiles, named = before.profiles if before else Profiles(), lesson.items.categories
    plan = plan_rehearsal(profiles, len(features), item, lesson)
    room = ENTRIES * len(item) / counts.entries / named.take(item).lengths.mean()
    sampled, sample = even_sample(named.take(item), room, np.random.default_rng(settings.seed)), []
    bayes = Bayes(len(features), lesson) if categories <= dim and not before else None

    def shards(counts: ShardCounts) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        weighed = in_threads(lambda kinds: features.weigh(kinds).by_id(len(features)), counts)
        for part, (rows, bags) in enumerate(zip(corpus.shards, weighed, strict=True)):
            keep = sampled[rows]
            if bayes:
                bayes.add(item[rows], bags)
            sample.append((item[rows[keep]], bags[keep]))
            if len(plan.items):
                again = slice(part, None, len(corpus.shards))
                yield (
                    np.append(item[rows], plan.items[again]),
                    sparse.vstack([bags, plan.bags[again]]),
                )
            else:
                yield item[rows], bags

    rows = Rows(np.zeros(0, np.int32), with_close_calls(lesson.items), plan.importance)
    texts = settings.batch_size or _batch_size(len(corpus) + len(plan.items))
    epochs = settings.epochs or lesson.epochs or (before.epochs if before else None)
    stopping = lesson.held_out is not None and epochs is None
    job = Job(
        name,
        shape,
        BagFeed(shards(counts), rows, config, sizes, texts),
        core.make_noise(np.ones(categories)),
        epochs or (MOST_EPOCHS if stopping else PLAIN_EPOCHS),
        settings.seed,
        cooldown=1,
        start={"word": before.table, "output": _codes(before, used, dim, settings.seed)}
        if before
        else {},
        accumulators={"word": before.accumulators} if before else {},
        validate=_validator(lesson, features, sizes.words, multilingual) if stopping else None,
    )
    del counts
    fitted = fit(job, lesson.stage, number)
    del job
    devices.release_memory()
    codes, table = np.array(fitted.tables["output"]), fitted.tables["word"][: len(features)]
    member = Classifier(
        name,
        vocabulary,
        multilingual,
        features,
        halve(name, table, bayes.rows(codes) if bayes else None),
        np.array(fitted.accumulators.get("word", np.zeros(0, np.float32))[: len(features)]),
        codes,
        used,
        profiles.with_rows(
            sparse.vstack([bags for _, bags in sample]),
            named.take(np.concatenate([items for items, _ in sample])),
            lesson.sizes_before,
            lesson.categories.counts,
        ),
        before.epochs if before else len(fitted.losses),
    )
    return member, fitted.losses


def _codes(before: Classifier, used: int, dim: int, seed: int) -> np.ndarray:
    """The old categories' codes, and the next ones for the new."""
    old = np.pad(before.codes, ((0, 0), (0, dim - before.codes.shape[1])))
    if used == before.codes_used:
        return old
    draw = jax.jit(core.category_codes, static_argnums=(1, 2))
    return np.vstack([old, np.asarray(draw(jax.random.key(seed), used, dim))[before.codes_used :]])


def _batch_size(texts: int) -> int:
    """64 on a CPU and up to 1,024 elsewhere, but enough steps an epoch for a small corpus."""
    most = 64 if devices.on_cpu() or texts < 2**16 else min(1024, texts // 1024)
    return max(4, 2 ** int(np.log2(min(most, max(texts // 16, 1)))))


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
