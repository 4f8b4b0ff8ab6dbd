"""Training the `classifier` member, from nothing or from where it stands."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax import core
from catvec_jax.core.batching import Rows
from catvec_jax.inference.calibration import HeldOut
from catvec_jax.inference.ranking import CANDIDATES, leading
from catvec_jax.inference.twins import with_close_calls
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.profiles import ENTRIES, Profiles
from catvec_jax.settings import Custom
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.features import Features, count_features
from catvec_jax.text.threads import in_threads
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.training import devices
from catvec_jax.training.bag_feed import BagFeed
from catvec_jax.training.loop import fit
from catvec_jax.training.rehearsal import Rehearsal, even_sample, plan_rehearsal
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import (
    choose_optimizer,
    host_tables,
    row_sums,
    start_state,
    state_shapes,
    to_float16,
)
from catvec_jax.training.statistics import Bayes, ShardCounts, grow_features

RATES = {"row-adagrad": 3.0, "adagrad": 0.3, "adam": 0.02, "sgd": 1.0}
MARGIN = 9.0
MOST_EPOCHS, PLAIN_EPOCHS = 30, 6
"""With early stopping, and where there are no held-out rows to stop on."""

_category_codes = jax.jit(core.category_codes, static_argnums=(1, 2))

Bags = tuple[Int[np.ndarray, " _rows"], sparse.csr_array]
"""Some items, and their weighted features."""


def train_classifier(
    recipe: Custom, before: Classifier | None, stage: Stage, number: int
) -> tuple[Classifier, list[float]]:
    """The member once it has learnt the stage's rows, and the loss in each epoch."""
    labelled = np.flatnonzero(stage.corpus.categories.lengths)
    corpus, item = stage.corpus.take(labelled), stage.known + labelled
    if before is None or (not stage.known and len(corpus)):  # no old row is left to remember
        before = _untrained(recipe, multilingual=corpus.reader.langs is not None)
    member = replace(before, vocabulary=before.vocabulary.grown(stage.words, stage.min_count))
    if not len(corpus):
        return member, []
    counts = ShardCounts(corpus, member.multilingual)
    member = _with_codes(
        replace(member, features=grow_features(before.features, counts, corpus, stage)), stage
    )
    features, categories = len(member.features), len(member.codes)
    bayes = (
        Bayes(features, stage)
        if categories <= member.codes.shape[1] and not before.epochs
        else None
    )
    rehearsal, sample = plan_rehearsal(before.profiles, features, item, stage), list[Bags]()
    shards = _weighed(member.features, counts, corpus, item, stage, bayes, sample)
    del counts
    state, losses = _fit(
        member,
        stage,
        number,
        _with_rehearsal(shards, rehearsal, len(corpus.shards)),
        len(corpus) + len(rehearsal.items),
        rehearsal.importance,
    )

    devices.release_memory()
    addend = bayes.rows(member.codes) if bayes else None
    table = to_float16(member.name, host_tables(state)["word"][:features], addend)
    sums = row_sums(state.optimizer["word"])
    sums = np.zeros(0, np.float32) if sums is None else np.array(devices.to_host(sums)[:features])
    named = stage.items.categories.take(np.concatenate([items for items, _ in sample]))
    bags = sparse.vstack([bags for _, bags in sample])
    profiles = before.profiles.with_rows(bags, named, stage.sizes_before, stage.categories.counts)
    epochs = before.epochs or len(losses)
    return replace(member, table=table, accumulators=sums, profiles=profiles, epochs=epochs), losses


def _untrained(recipe: Custom, multilingual: bool) -> Classifier:
    none = np.zeros((0, 0), np.float32)
    table, sums = none.astype(np.float16), none.ravel()
    return Classifier(
        recipe.name, Vocabulary(), multilingual, Features(), table, sums, none, 0, Profiles(), 0
    )


def _with_codes(member: Classifier, stage: Stage) -> Classifier:
    """With the next codes for the new categories. Few categories need only an axis each."""
    used = member.codes_used + len(stage.categories) - len(member.codes)
    dim = min(stage.settings.dim, used + -used % 16)
    codes = np.pad(member.codes, ((0, 0), (0, dim - member.codes.shape[1])))
    if used > member.codes_used:
        drawn = _category_codes(jax.random.key(stage.settings.seed), used, dim)
        codes = np.vstack([codes, np.asarray(drawn, np.float32)[member.codes_used :]])
    return replace(member, codes=codes, codes_used=used)


def _weighed(
    features: Features,
    counts: ShardCounts,
    corpus: Corpus,
    item: Int[np.ndarray, " rows"],
    stage: Stage,
    bayes: Bayes | None,
    sample: list[Bags],
) -> Iterator[Bags]:
    """Each shard's bags. On the way they are counted by `bayes`, and some go into `sample`."""
    named = stage.items.categories.take(item)
    room = ENTRIES * len(item) / counts.entries / named.lengths.mean()
    sampled = even_sample(named, room, np.random.default_rng(stage.settings.seed))
    weighed = in_threads(lambda kinds: features.weigh(kinds).by_id(len(features)), counts)
    for rows, bags in zip(corpus.shards, weighed, strict=True):
        if bayes:
            bayes.add(item[rows], bags)
        sample.append((item[rows[sampled[rows]]], bags[sampled[rows]]))
        yield item[rows], bags


def _with_rehearsal(shards: Iterator[Bags], rehearsal: Rehearsal, count: int) -> Iterator[Bags]:
    for part, (items, bags) in enumerate(shards):
        if len(old := rehearsal.items[part::count]):
            items, bags = np.append(items, old), sparse.vstack([bags, rehearsal.bags[part::count]])
        yield items, bags


def _fit(
    member: Classifier,
    stage: Stage,
    number: int,
    shards: Iterator[Bags],
    texts: int,
    importance: Float[np.ndarray, " items"],
) -> tuple[core.State, list[float]]:
    settings, (categories, dim) = stage.settings, member.codes.shape
    config = core.Config("classifier", "softmax", dim, margin=MARGIN)
    sizes = core.Sizes(devices.capacity(len(member.features), stage.mesh), 1, categories)
    optimizer = choose_optimizer(settings, RATES)
    needed = devices.size_of(state_shapes(config, sizes, optimizer)) * 3 // 2
    what = f"The classifier's {len(member.features):,} features at {dim} dimensions"
    devices.require_memory(needed, stage.mesh, what)
    rows = Rows(np.zeros(0, np.int32), with_close_calls(stage.items), importance)
    feed = BagFeed(shards, rows, config, sizes, settings.batch_size or _batch_size(texts))
    epochs = settings.epochs or stage.epochs or member.epochs
    validate = _validator(member, stage, sizes.words) if stage.held_out and not epochs else None
    start, sums = {"word": member.table, "output": member.codes}, {"word": member.accumulators}
    return fit(
        start_state(config, sizes, optimizer, settings.seed, stage.mesh, start, sums, ("output",)),
        stage,
        number,
        feed,
        core.make_noise(np.ones(categories)),
        optimizer,
        epochs or (MOST_EPOCHS if validate else PLAIN_EPOCHS),
        cooldown=1,
        validate=validate,
    )


def _batch_size(texts: int) -> int:
    """64 on a CPU and up to 1,024 elsewhere, but enough steps an epoch for a small corpus."""
    most = 64 if devices.on_cpu() or texts < 2**16 else min(1024, texts // 1024)
    return max(4, 2 ** int(np.log2(min(most, max(texts // 16, 1)))))


def _validator(member: Classifier, stage: Stage, rows: int) -> Callable[[core.State], float]:
    """The log loss of up to 4,000 held-out rows, given a table of so many `rows`."""
    assert stage.held_out is not None
    texts, truth = stage.held_out
    some = np.arange(0, len(texts), -(-len(texts) // 4000))
    kinds = count_features(texts.tokens.take(some), member.multilingual)
    bags, truth = member.features.weigh(kinds).by_id(rows), truth.take(some)

    def loss(state: core.State) -> float:
        hidden = bags @ devices.to_host(state.params["word"])
        ranking = leading(hidden, member.codes, stage.categories.counts > 0, CANDIDATES)
        return HeldOut(ranking, truth).temperature_and_loss()[1]

    return loss
