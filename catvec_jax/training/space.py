"""The space in which a trained vector model compares texts, and its training rows' places in it."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int

from catvec_jax import core
from catvec_jax.members.arrays import unit
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.corpus import Corpus

Vectors = Callable[[Int[np.ndarray, " rows"]], Float[np.ndarray, "rows dim"]]

POWERS = (0.25, 0.5)
SAMPLE, QUERIES = 8192, 1024

_closed_form = jax.jit(core.closed_form, static_argnames="config")


def offsets(
    tables: dict[str, np.ndarray],
    centre: Float[np.ndarray, " dim"],
    counts: Int[np.ndarray, " words"],
    tree: core.Tree | None,
    config: core.Config,
) -> Float[np.ndarray, "words dim"]:
    """DBOW's closed form. Under mean pooling, the hidden vector is a share of the stored one."""
    hidden = centre / (len(tables) - 1 if config.pooling == "mean" else 1)
    shares, static = (
        (counts / counts.sum()).astype(np.float32),
        core.Config(negatives=config.negatives),
    )
    return np.asarray(_closed_form(tables["output"], hidden, shares, tree, static))


def with_items(
    member: VectorModel, corpus: Corpus, trained: Vectors, encoded: bool, whiten: bool
) -> VectorModel:
    """The member with the corpus's rows among its items."""
    word_ids = member.vocabulary.find(corpus.vocabulary.hashes)

    def encode(rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        return member.from_centre(corpus.word_ids(rows).renumber(word_ids))

    def stored(rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        return encode(rows) if encoded else trained(rows) - member.centre

    some = corpus.shards[0][corpus.categories.lengths[corpus.shards[0]] > 0]
    if whiten and len(some) > 1:
        some = np.random.default_rng(0).permutation(some)[:SAMPLE]
        categories = corpus.categories.values[corpus.categories.offsets[some]]
        texts = corpus.word_ids(some[:QUERIES]).renumber(word_ids)
        sample, asked = unit(stored(some)), member.from_centre(texts.keep(texts.positions < 48))
        member = replace(member, whitening=_whitening(sample, asked, categories))
    parts = (member.whitened(stored(rows)) for rows in corpus.runs())
    return replace(member, items=member.items.then(parts, len(corpus)), encoded=encoded)


def _whitening(
    items: Float[np.ndarray, "items dim"],
    queries: Float[np.ndarray, "queries dim"],
    categories: Int[np.ndarray, " items"],
) -> Float[np.ndarray, "dim dim"] | None:
    """A matrix that divides each direction by a power of its variance, if that clearly helps.

    With many categories, and under DM above all, a few directions hold most of a vector's length
    and little of its meaning. With few, those directions are the categories. So each power is
    tried on training rows: `queries` are the first items' opening words, encoded, and must find
    another item of their category.
    """
    variances, axes = np.linalg.eigh(items.T.astype(np.float64) @ items)
    floor = variances.mean() * (0.01 + len(axes) / len(items)) + 1e-12

    def accuracy(matrix: Float[np.ndarray, "dim dim"]) -> float:
        cosines = (queries @ matrix) @ unit(items @ matrix).T
        np.fill_diagonal(cosines, -np.inf)
        return float(np.mean(categories[cosines.argmax(1)] == categories[: len(queries)]))

    matrices = [
        ((axes * (1 + variances / floor) ** -p) @ axes.T).astype(np.float32) for p in POWERS
    ]
    scores = list(map(accuracy, matrices))
    plain = accuracy(np.eye(len(axes), dtype=np.float32))
    return matrices[int(np.argmax(scores))] if max(scores) > plain + 0.005 else None
