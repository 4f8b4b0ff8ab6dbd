"""What counting alone tells the classifier: which features matter, and naive Bayes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.features import Counts, Features, with_values
from catvec_jax.text.spill import Shards
from catvec_jax.text.threads import in_threads
from catvec_jax.training.stage import Stage

ENTRIES = 8_000_000
"""Shards are random samples, so counts by category stop growing at this many."""
BAYES, SMOOTHING = 0.3, 0.03


class ShardCounts:
    """Each shard's feature counts, made once and read several times."""

    def __init__(self, corpus: Corpus, features: Features) -> None:
        self._shards, self.entries = Shards(), 0
        tokens = (corpus.texts(rows).tokens for rows in corpus.shards)
        for kinds in in_threads(
            partial(features.count, multilingual=corpus.reader.langs is not None), tokens
        ):
            self._shards.append([a for k, m in kinds for a in (k, m.data, m.indices, m.indptr)])
            self.entries += sum(kind.matrix.nnz for kind in kinds)

    def __iter__(self) -> Iterator[Sequence[Counts]]:
        for arrays in self._shards:
            kinds = (arrays[start : start + 4] for start in range(0, len(arrays), 4))
            yield [
                Counts(keys, sparse.csr_array((data, ids, ends), (len(ends) - 1, len(keys))))
                for keys, data, ids, ends in kinds
            ]


def grow_features(old: Features, counts: ShardCounts, corpus: Corpus, stage: Stage) -> Features:
    """The features with the corpus's new ones, each weighted by how few categories it falls in.

    The weight is the IDF times `sqrt(1.15 - H / H0)`. `H0` is the entropy of the categories, and
    `H` that of the texts with the feature, smoothed by two texts' worth of `H0`.
    """
    features, categories = old.grown(counts, len(corpus)), stage.categories
    truth = corpus.category_ids(categories)
    texts = sparse.csr_array((len(categories), len(features)), dtype=np.float32)

    def by_category(shard: tuple[np.ndarray, Sequence[Counts]]) -> sparse.csr_array:
        rows, kinds = shard
        member = _membership(truth.take(rows), np.ones(len(rows), np.float32), len(categories))
        summed = [Counts(k, member @ with_values(m, np.ones_like(m.data))) for k, m in kinds]
        return features.known(summed).by_id(len(features))

    for more in in_threads(by_category, zip(corpus.shards, counts, strict=True)):
        texts += more
        if texts.nnz > ENTRIES:
            break
    shares = categories.counts[categories.counts > 0] / categories.counts.sum()
    entropy = max(float(-(shares * np.log(shares)).sum()), 1e-6)
    seen = np.bincount(texts.indices, texts.data, len(features))
    spread = seen * np.log(seen + 2)
    spread -= np.bincount(texts.indices, texts.data * np.log(texts.data), len(features))
    weight = np.sqrt(np.maximum(1.15 - (spread / entropy + 2) / (seen + 2), 0.1))
    weight[seen == 0], weight[: len(old)] = Features.UNSEEN, 1
    return replace(features, weights=features.weights * weight[features.ids].astype(np.float32))


class Bayes:
    """Naive Bayes over the same bags, to add to the trained rows.

    It errs differently from the margin loss, most of all on few rows, and being linear it costs
    nothing to predict with. It needs orthogonal codes: others blur it into noise. An
    update adds none, since its rows are trained to beat what the table already holds.
    """

    def __init__(self, features: int, stage: Stage) -> None:
        self._stage = stage
        self._sums = sparse.csr_array((len(stage.categories), features), dtype=np.float32)

    def add(self, items: Int[np.ndarray, " rows"], bags: sparse.csr_array) -> None:
        if self._sums.nnz <= ENTRIES:
            own = self._stage.items
            weights = own.weights[items] / own.weights.mean()
            size = len(self._stage.categories)
            self._sums += _membership(own.categories.take(items), weights, size) @ bags

    def rows(self, codes: Float[np.ndarray, "categories dim"]) -> Callable[[slice], np.ndarray]:
        """What to add to a run of the table's rows. Every category counts as of equal size."""
        totals, weights = self._sums.sum(axis=1), self._sums.copy()
        scale = totals[totals > 0].mean() / SMOOTHING / np.maximum(totals, 1e-30)
        weights.data *= np.repeat(scale.astype(np.float32), np.diff(weights.indptr))
        weights.data = BAYES * np.log1p(weights.data)
        by_feature = weights.T.tocsr()
        return lambda rows: by_feature[rows] @ codes


def _membership(truth: Ragged, weights: Float[np.ndarray, " rows"], size: int) -> sparse.csr_array:
    """Categories by rows."""
    return truth.matrix(size, weights[truth.rows]).T.tocsr()
