"""A stage's rows as the ids that the core trains on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Int
from scipy import sparse

from catvec_jax import core
from catvec_jax.errors import CatvecError
from catvec_jax.inference.twins import with_close_calls
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.profiles import ENTRIES
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.categories import Label
from catvec_jax.text.features import Features
from catvec_jax.text.threads import in_threads
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.text.word_lookup import find_rows
from catvec_jax.training.rehearsal import even_sample
from catvec_jax.training.stage import Stage
from catvec_jax.training.statistics import ShardCounts, grow_features

Bags = tuple[Int[np.ndarray, " _rows"], sparse.csr_array]
"""Some items, and their weighted features."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Encoded(core.Dataset):
    """A dataset that also knows what its ids stand for, so that tables can become a model."""

    stage: Stage
    vocabulary: Vocabulary
    features: Features = field(default_factory=Features)
    entities: list[str] = field(default_factory=list)
    """The entities that have a name. A row that is its own entity has a later id."""
    nodes: list[str] = field(default_factory=list)
    pretrained: np.ndarray | None = None
    """The vectors of the first words, if some were given."""
    sample: list[Bags] = field(default_factory=list)
    """Rows for the categories' profiles. It fills as the `shards` are read."""

    def __repr__(self) -> str:
        return f"Encoded({len(self.stage.corpus):,} rows, {self.sizes})"

    @property
    def words(self) -> list[str | None]:
        """By id. `None` is a word that only one row has, which is known by its hash."""
        return self.vocabulary.words

    @property
    def labels(self) -> list[Label]:
        """The categories, by id."""
        return self.stage.categories.labels


def encode_words(
    stage: Stage, before: VectorModel | None, huffman: bool = True, nodes: bool = True
) -> Encoded:
    """For a model that predicts words. Ids go on from those of `before`."""
    corpus, (vocabulary, pretrained) = stage.corpus, _vocabulary(before, stage)
    word_ids, (entity, names) = vocabulary.find(stage.words.hashes), _entities(before, stage)
    entities = int(entity.max(initial=len(names) - 1)) + 1
    data = Encoded(
        shards=((some, corpus.word_ids(some).renumber(word_ids)) for some in corpus.shards),
        entity=entity,
        categories=stage.items.categories.take(np.arange(stage.known, len(stage.items))),
        importance=stage.importance()[stage.known :],
        counts=vocabulary.counts,
        sizes=core.Sizes(len(vocabulary), entities, max(len(stage.categories), 1)),
        subsample=stage.settings.subsample,
        tree=_huffman(before, vocabulary) if huffman else None,
        stage=stage,
        vocabulary=vocabulary,
        entities=names,
        pretrained=pretrained,
    )
    return _with_nodes(data, before.design.nodes if before else []) if nodes else data


def encode_features(stage: Stage, before: Classifier | None, nodes: bool = True) -> Encoded:
    """For a model that predicts categories. Its rows are all the items, old ones too."""
    labelled = np.flatnonzero(stage.corpus.categories.lengths)
    corpus, item = stage.corpus.take(labelled), stage.known + labelled
    old = before.features if before else Features(columns=stage.columns)
    counts = ShardCounts(corpus, old)
    features = grow_features(old, counts, corpus, stage)
    named, sample = stage.items.categories.take(item), list[Bags]()
    room = ENTRIES * len(item) / counts.entries / named.lengths.mean()
    sampled = even_sample(
        named, room, np.random.default_rng(stage.settings.seed).random(len(named))
    )

    def shards(counts: ShardCounts) -> Iterator[Bags]:
        weighed = in_threads(lambda kinds: features.weigh(kinds).by_id(len(features)), counts)
        for rows, bags in zip(corpus.shards, weighed, strict=True):
            sample.append((item[rows[sampled[rows]]], bags[sampled[rows]]))
            yield item[rows], bags

    vocabulary = before.vocabulary if before else Vocabulary()
    data = Encoded(
        shards=shards(counts),
        featured=True,
        entity=np.zeros(0, np.int32),
        categories=with_close_calls(stage.items),
        importance=stage.importance(),
        counts=np.ones(len(stage.categories)),
        sizes=core.Sizes(len(features), 1, len(stage.categories)),
        stage=stage,
        vocabulary=vocabulary.grown(stage.words, stage.min_count),
        features=features,
        sample=sample,
    )
    return _with_nodes(data, before.design.nodes if before else []) if nodes else data


def _with_nodes(data: Encoded, known: list[str]) -> Encoded:
    nodes, paths = data.stage.categories.lineages(known)
    ancestors = paths.padded(data.stage.categories.depth, core.PAD)
    sizes = data.sizes._replace(nodes=max(len(nodes), 1))
    return replace(data, nodes=nodes, ancestors=ancestors, sizes=sizes)


def _vocabulary(before: VectorModel | None, stage: Stage) -> tuple[Vocabulary, np.ndarray | None]:
    """The words, and the pretrained vectors of the first of them."""
    seen, pretrained, given = stage.words, stage.settings.word_vectors, None
    vocabulary = before.vocabulary if before else Vocabulary()
    if pretrained and not before:
        rows = find_rows(pretrained, seen.words, stage.corpus.reader.langs is not None)
        vocabulary = vocabulary.grown(seen._replace(counts=seen.counts * (rows >= 0)), 1)
        seen = seen._replace(counts=seen.counts * (rows < 0))
        if not len(vocabulary):
            raise CatvecError(
                f"None of the {len(pretrained):,} pretrained words, such as "
                f"{pretrained.keys[0]!r}, is in the texts. Use vectors for their language."
            )
        ids = vocabulary.find(seen.hashes)
        given = pretrained.vectors[rows[ids >= 0][np.argsort(ids[ids >= 0])]]
    grown = vocabulary.grown(seen, stage.min_count)
    if not len(grown) and not stage.settings.min_count:
        grown = vocabulary.grown(seen, 1)
    if not len(grown):
        raise CatvecError(
            f"No word is seen {stage.min_count} times, so none can be learnt. Lower --min-count."
        )
    return grown, given


def _entities(
    before: VectorModel | None, stage: Stage
) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """Each row's entity id, and the names of the entities that have one."""
    corpus, names = stage.corpus, before.entities if before else []
    if corpus.entities is None:
        return np.arange(len(names), len(names) + len(corpus), dtype=np.int32), names
    present, place = np.unique(corpus.entities, return_inverse=True)
    index = {name: number for number, name in enumerate(names)}
    ids = [index.setdefault(corpus.entity_names[i], len(index)) for i in present.tolist()]
    return np.array(ids, np.int32)[place], list(index)


def _huffman(before: VectorModel | None, vocabulary: Vocabulary) -> core.Tree:
    if before is None:
        return core.huffman(vocabulary.counts)
    new = vocabulary.counts[len(before.vocabulary) :]
    return core.graft(core.Tree(**before.tree), new)
