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
from catvec_jax.training.encoding import Encoded
from catvec_jax.training.state import to_float16

Vectors = Callable[[Int[np.ndarray, " rows"]], Float[np.ndarray, "rows dim"]]

POWERS = (0.25, 0.5)
SAMPLE, QUERIES = 8192, 1024
FIT_WORDS = 100_000
"""About this many words of training texts are fitted to find `fit_centre`."""

_closed_form = jax.jit(core.closed_form, static_argnames="config")


def with_offsets(
    member: VectorModel,
    output: Float[np.ndarray, "rows dim"],
    data: Encoded,
    before: VectorModel | None,
) -> VectorModel:
    """The member with the closed form's offset for each word. Old words keep theirs."""
    design, counts = member.design, data.target_counts
    # Under mean pooling, the hidden vector is the stored sum over the number of its terms.
    terms = len(design.rows) - 1 if design.summed and design.pooling == "mean" else 1
    shares, static = counts / counts.sum(), core.Config(negatives=design.negatives)
    found = _closed_form(
        output, member.centre / terms, shares.astype(np.float32), data.noise.tree, static
    )
    offsets = np.asarray(found)[: len(member.vocabulary)]
    if before:  # new words take the map that `aligned` gave the old ones
        old = before.tables["offsets"]
        mapping = linear_map(offsets[: len(old)][:SAMPLE], old[:SAMPLE].astype(np.float32))
        kept = np.vstack([old, to_float16(member.name, offsets[len(old) :] @ mapping)])
    else:
        kept = to_float16(member.name, offsets)
    return replace(member, tables=member.tables | {"offsets": kept})


def aligned(member: VectorModel, corpus: Corpus, trained: Vectors) -> VectorModel:
    """The member, corrected so that a training text is encoded near its trained vector.

    The closed form divides by the Hessian, which shrinks the very directions in which categories
    differ. A linear map restores them. The iterated fit has the same negatives for every text,
    which shifts every vector alike. Its own mean takes that shift off.
    """
    rows = np.random.default_rng(0).permutation(corpus.shards[0])[:SAMPLE]
    if member.fitted:
        rows = rows[: min(QUERIES, int(FIT_WORDS / corpus.lengths.mean()) + 32)]
    word_ids = member.vocabulary.find(corpus.vocabulary.hashes)
    encoded = member.from_centre(corpus.word_ids(rows).renumber(word_ids))
    if member.fitted:
        return replace(member, fit_centre=member.centre + encoded.mean(0))
    mapping = linear_map(unit(encoded), unit(trained(rows) - member.centre))
    mapped = to_float16(member.name, member.tables["offsets"].astype(np.float32) @ mapping)
    return replace(member, tables=member.tables | {"offsets": mapped})


def linear_map(
    given: Float[np.ndarray, "rows dim"], wanted: Float[np.ndarray, "rows dim"]
) -> Float[np.ndarray, "dim dim"]:
    """Least squares for `given @ map = wanted`, drawn towards the identity where rows are few."""
    given = given.astype(np.float64)
    gram = given.T @ given
    ridge = (np.trace(gram) / len(given) + 1e-12) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, given.T @ wanted + ridge).astype(np.float32)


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

    def placed(rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        vectors = member.whitened(stored(rows))
        return (
            member.marked(vectors, corpus.texts(rows).tokens)
            if encoded and lacks_words
            else vectors
        )

    lacks_words = (word_ids[corpus.vocabulary.order] < 0).any()
    parts = map(placed, corpus.runs())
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
