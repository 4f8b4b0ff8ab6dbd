"""Made-up old texts for the update of a vector model.

A new word's output row must learn where the word does not occur. With new texts alone it would
fire for every text, and a new category would need no direction of its own.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.vectors import VectorModel
from catvec_jax.training.encoding import Encoded

MOST_TEXTS, MOST_WORDS = 8192, 32
CANDIDATES = 1024
"""The words, drawn by frequency, from which made-up texts are chosen."""
SHARPNESS = 2.0
"""A word's odds rise by this power of e for each standard deviation of its score."""


def with_old_texts(data: Encoded, before: VectorModel) -> Encoded:
    """With a made-up text for each of some old items, twice as many as there are new rows.

    Each has its item's categories and an entity row of its own, which is thrown away.
    """
    stage, rows = data.stage, len(data.entity)
    comparable = before.tables["output"].shape[1] == before.dim and stage.known
    if not comparable or len(data.vocabulary) == len(before.vocabulary):
        return data
    rng = np.random.default_rng([stage.settings.seed, len(stage.items)])
    items = rng.integers(stage.known, size=min(2 * rows, MOST_TEXTS))
    length = int(np.clip(stage.corpus.lengths.mean(), 2, MOST_WORDS))
    words, parts = _likely_words(before, items, length, rng), len(stage.corpus.shards)

    def shards() -> Iterator[tuple[Int[np.ndarray, " _rows"], Ragged]]:
        for part, (index, texts) in enumerate(data.shards):
            own = np.arange(part, len(items), parts)
            yield np.append(index, rows + own), Ragged.concatenate([texts, words.take(own)])

    entities = data.sizes.entities + np.arange(len(items), dtype=np.int32)
    return replace(
        data,
        shards=shards(),
        entity=np.append(data.entity, entities),
        categories=Ragged.concatenate([data.categories, stage.items.categories.take(items)]),
        importance=np.append(data.importance, np.ones(len(items), np.float32)),
        sizes=data.sizes._replace(entities=data.sizes.entities + len(items)),
    )


def _likely_words(
    member: VectorModel, items: Int[np.ndarray, " items"], length: int, rng: np.random.Generator
) -> Ragged:
    """For each item, words that its vector predicts more strongly than the mean vector does."""
    counts, vectors = member.vocabulary.counts, member.unwhitened_items(items)
    candidates = rng.choice(len(counts), CANDIDATES, p=counts / counts.sum()).astype(np.int32)
    scores = vectors @ member.output_rows(candidates).T
    scores *= SHARPNESS / (scores.std(1, keepdims=True) + 1e-12)
    # Adding Gumbel noise and taking the highest draws from the softmax without replacement.
    chosen = np.argsort(-(scores + rng.gumbel(size=scores.shape)), axis=1)[:, :length]
    return Ragged.from_lengths(candidates[chosen].ravel(), np.full(len(items), length))
