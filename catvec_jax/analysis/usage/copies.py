"""Skip-gram on everything, then a copy of it trained on in one category (3.4)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax import core
from catvec_jax.analysis.arrays import strongest
from catvec_jax.core.ragged import Ragged, leaders
from catvec_jax.errors import CatvecError
from catvec_jax.members.arrays import unit
from catvec_jax.settings import Settings
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.spill import Shards
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.training import devices, layout, vector_plan
from catvec_jax.training.control import Control
from catvec_jax.training.loop import fit
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import Rows, choose_optimizer, host_tables, start_state, state_shapes

RATES = {"row-adagrad": 1.0}
SEEN = 5
"""A rarer word gets no vector."""
PRETRAINING = 20_000_000
"""Tokens in the sample of everything, at most."""
NEIGHBOURS, CONTEXTS = 30, 10


class Profile(NamedTuple):
    """All that is kept of a category's two copies: rows for its frequent words alone."""

    words: Int[np.ndarray, " frequent"]
    """Their ids, rising."""
    counts: Int[np.ndarray, " frequent"]
    vectors: Float[np.ndarray, "2 frequent dim"]
    """Of unit length, from each half of the sample."""
    neighbours: Int[np.ndarray, "2 frequent neighbours"]
    contexts: Ragged
    """Of the words seen twice near each, those that it predicts most above an average word."""


@dataclass(frozen=True, repr=False)
class SkipGram:
    vocabulary: Vocabulary
    word_ids: Int[np.ndarray, " corpus_words"]
    config: core.Config
    sizes: core.Sizes
    slots: int
    stage: Stage
    tables: Mapping[str, Float[np.ndarray, "capacity dim"]]
    frozen: tuple[str, ...] = ()
    lanes: int = 1

    @classmethod
    def pretrain(
        cls, corpus: Corpus, settings: Settings, control: Control, rng: np.random.Generator
    ) -> SkipGram:
        order = rng.permutation(len(corpus))
        enough = np.cumsum(corpus.lengths[order]).searchsorted(PRETRAINING) + 1
        sample = corpus.take(np.sort(order[:enough]))
        seen = sample.word_counts()
        vocabulary = Vocabulary().grown(seen._replace(counts=seen.counts * seen.public), SEEN)
        if len(vocabulary) < 2:
            raise CatvecError(f"Fewer than two words are seen {SEEN} times. Give more text.")
        tokens = int(vocabulary.counts.sum())
        slots = 256 if tokens < 200_000 else 1024
        config = core.Config(
            "skipgram",
            "neg",
            settings.dim,
            window=settings.window,
            negatives=settings.negatives,
            shared=(slots // 128, 16),
        )
        sizes = core.Sizes(layout.capacity(len(vocabulary), None))
        shapes = state_shapes(config, sizes, choose_optimizer(settings, RATES, config))
        what = f"The {len(vocabulary):,} words at {settings.dim} dimensions"
        devices.require_memory(4 * devices.size_of(shapes), None, what)
        ids = vocabulary.ids(corpus.words)
        stage = Stage(sample, settings, replace(control, checkpoints=None, shard=False))
        lanes = vector_plan.lane_count(config, stage, shapes, tokens)
        blank = cls(vocabulary, ids, config, sizes, slots, stage, {}, lanes=lanes)
        shards = ((rows, sample.word_ids(rows).renumber(ids)) for rows in sample.shards)
        epochs = int(np.clip(round(1e7 / tokens), 2, 8))
        tables = blank._train(shards, len(sample), vocabulary.counts, epochs, "everything", 0)
        return replace(blank, tables=tables, lanes=1)

    def profile(self, name: str, halves: Iterable[Ragged], min_count: int, seed: int) -> Profile:
        """Train a copy on each half, note what it makes of the frequent words, and let it go."""
        size, samples = len(self.vocabulary), [half.renumber(self.word_ids) for half in halves]
        seen = np.stack([np.bincount(sample.values, minlength=size) for sample in samples])
        counts = seen.sum(0)
        words = np.flatnonzero((counts >= min_count) & (seen.min(0) >= min_count / 4))
        if not len(words):
            none = np.zeros((2, 0, min(NEIGHBOURS, size - 1)), np.int32)
            return Profile(
                words, words, np.zeros((2, 0, self.stage.settings.dim)), none, Ragged.from_lists([])
            )
        inputs, neighbours, strengths = [], [], []
        start = self._forgetting(words) if self.frozen else self
        first, second = (
            _met(sample, words, size, self.stage.settings.window) for sample in samples
        )
        met = ((first + second) > 1).tocoo()
        for half, sample in enumerate(samples):
            shards = [(np.arange(len(sample)), sample)]
            epochs, stage = self.stage.settings.epochs or 1, f"{name}, half {half + 1}"
            tables = start._train(shards, len(sample), seen[half], epochs, stage, seed + half)
            table = tables["word"][:size]
            inputs.append(table[words])
            neighbours.append(strongest(inputs[-1], table, NEIGHBOURS, words)[1])
            average = (seen[half] / seen[half].sum()).astype(np.float32) @ table
            strengths.append(_products(inputs[-1] - average, tables["output"], met))
        best = leaders(met.row, np.add(*strengths), len(words), CONTEXTS)
        return Profile(
            words,
            counts[words],
            np.stack(list(map(unit, inputs))),
            np.stack(neighbours).astype(np.int32),
            Ragged(met.col[best.values], best.offsets),
        )

    def with_fixed_outputs(self) -> SkipGram:
        """Copies then share one space, in which each learns its frequent words anew."""
        return replace(self, frozen=("output",))

    def _forgetting(self, words: Int[np.ndarray, " frequent"]) -> SkipGram:
        """With these words at the average vector.

        A pretrained vector holds all of a word's senses, and nothing in one category's texts
        would take the others out.
        """
        table, counts = self.tables["word"].copy(), self.vocabulary.counts
        table[words] = (counts / counts.sum()).astype(np.float32) @ table[: len(counts)]
        return replace(self, tables={**self.tables, "word": table})

    def _train(
        self,
        shards: Iterable[tuple[Int[np.ndarray, " _rows"], Ragged]],
        texts: int,
        counts: Int[np.ndarray, " words"],
        epochs: int,
        name: str,
        seed: int,
    ) -> dict[str, np.ndarray]:
        """Go on from `tables`, with the rate and the optimiser's state reset."""
        nothing = np.zeros(texts, np.int32)
        data = core.Dataset(
            shards=shards,
            entity=np.arange(texts, dtype=np.int32),  # by which texts are dealt to lanes
            categories=Ragged.from_lengths(nothing[:0], nothing),
            importance=np.ones(texts, np.float32),
            counts=counts,
            sizes=self.sizes,
            subsample=self.stage.settings.subsample,
        )
        settings = replace(self.stage.settings, seed=(self.stage.settings.seed + seed) % 2**31)
        stage = replace(self.stage, name=name, settings=settings)
        batches = core.batches(
            data,
            self.config,
            epochs,
            seed=settings.seed,
            size=self.slots,
            lanes=self.lanes,
            store=Shards(),
        )
        optimizer = choose_optimizer(settings, RATES, self.config)
        rows = {name: Rows(table) for name, table in self.tables.items()}
        state = start_state(self.config, self.sizes, optimizer, stage, rows, frozen=self.frozen)
        return host_tables(fit(state, stage, 0, batches, data.noise, optimizer)[0])


def _met(
    texts: Ragged, words: Int[np.ndarray, " frequent"], size: int, window: int
) -> sparse.csr_array:
    """How often each of `words` has each other word within its window."""
    met, rows, ids = sparse.csr_array((size, size), dtype=np.int32), texts.rows, texts.values
    for gap in range(1, window + 1):
        near = (rows[:-gap] == rows[gap:]) & (ids[:-gap] != ids[gap:])
        ends = ids[:-gap][near], ids[gap:][near]
        met += sparse.csr_array((np.ones(len(ends[0]), np.int32), ends), (size, size))
    return (met + met.T).tocsr()[words]


def _products(
    inputs: Float[np.ndarray, "rows dim"],
    outputs: Float[np.ndarray, "columns dim"],
    at: sparse.coo_array,
) -> Float[np.ndarray, " entries"]:
    """`inputs @ outputs.T`, only where `at` has an entry."""
    parts = np.array_split(np.arange(at.nnz), at.nnz // 2**15 + 1)
    return np.concatenate([np.vecdot(inputs[at.row[i]], outputs[at.col[i]]) for i in parts])
