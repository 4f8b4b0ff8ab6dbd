"""A model's categories on a plane, with their neighbours and keywords."""

from collections import Counter
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from catvec_jax.analysis.arrays import strongest
from catvec_jax.analysis.report.plane import lay_out, neighbours_kept
from catvec_jax.core.ragged import Ragged, leaders
from catvec_jax.inference.ranking import classifiers
from catvec_jax.inference.similarity import category_means
from catvec_jax.members.classifier import Classifier
from catvec_jax.model import Model
from catvec_jax.text.tokenizer import LANG_MARK
from catvec_jax.text.vocabulary import Vocabulary

NEIGHBOURS, KEYWORDS = 6, 10
CANDIDATES = 40_000
"""Keywords are chosen from this many of the commonest words."""


def atlas(model: Model) -> dict[str, Any] | None:
    """Columns with an entry for each category that has rows, the largest first."""
    tree = model.categories
    ids = np.argsort(-tree.counts, kind="stable")[: np.count_nonzero(tree.counts)]
    if not len(ids):
        return None
    # The categories' trained rows would do too, but they differ above all by their sizes.
    labels, vectors = [tree.labels[i] for i in ids], category_means(model).vectors[ids]
    places = lay_out(vectors)
    cosines, neighbours = strongest(vectors, vectors, NEIGHBOURS, np.arange(len(ids)))
    tops = [tree.path(label)[0] for label in labels]
    order = {name: number for number, (name, _) in enumerate(Counter(tops).most_common())}
    counted = next(iter(classifiers(model.members)), None)
    return {
        "names": list(map(str, labels)),
        "leaves": [tree.path(label)[-1] for label in labels],
        "rows": tree.counts[ids].tolist(),
        "places": places.round(3).tolist(),
        "kept": neighbours_kept(places, neighbours),
        "top": [order[name] for name in tops],
        "tops": list(order) if tree.depth > 1 else [],
        "neighbours": neighbours.tolist(),
        "cosines": cosines.astype(float).round(2).tolist(),
        "keywords": _telling_words(model, counted, ids) if counted else _near_words(model, vectors),
    }


def vocabulary(model: Model) -> Vocabulary:
    """The largest of the members' vocabularies."""
    return max((member.vocabulary for member in model.members), key=len, default=Vocabulary())


def _telling_words(model: Model, member: Classifier, ids: Int[np.ndarray, " n"]) -> list[list[str]]:
    """The words that a larger share of each category's rows have than of the other rows, and
    that few categories use."""
    words = [word for word in member.vocabulary.spelt()[1] if word not in ENGLISH_STOP_WORDS]
    profiles = member.profiles.take(ids)
    word_of = np.full(len(member.features) + 1, -1)
    word_of[member.features.word_ids(words)] = np.arange(len(words))
    word, category = word_of[profiles.features.values], profiles.features.rows
    word, category, share = (part[word >= 0] for part in (word, category, profiles.shares))
    sizes = model.categories.counts[ids]
    own = share * sizes[category].astype(np.float32)
    others = (np.bincount(word, own)[word] - own + 1) / (sizes.sum() - sizes[category] + 2)
    # Two more rows, like the others, keep a small category's chance words down.
    ratio = (own + 2 * others) / (sizes[category] + 2) / others
    scores = np.sqrt(share) * np.log(ratio / 2) * np.log(1 + len(ids) / np.bincount(word)[word])
    best = leaders(category, scores, len(ids), KEYWORDS)
    best = best.keep(scores[best.values] > 0)
    names = [one.partition(LANG_MARK)[2] for one in words] if model.reader.langs else words
    found = Ragged(word[best.values], best.offsets)
    return [list(dict.fromkeys(names[one] for one in row)) for row in found]


def _near_words(model: Model, vectors: Float[np.ndarray, "n dim"]) -> list[list[str]]:
    """Only a classifier has counts by category, so these are the words whose vectors are nearest.

    A rare word sits exactly on its row's category, so a cosine is scaled by how often its
    word was seen, up to about ten times.
    """
    known = vocabulary(model)
    ids, spelt = known.spelt()
    order = np.argsort(-known.counts[ids], kind="stable")[:CANDIDATES]
    common, words, langs = ids[order], [spelt[place] for place in order], None
    if not words:
        return [[] for _ in vectors]
    if model.reader.langs is not None:
        parts = [word.partition(LANG_MARK) for word in words]
        langs, words = [part[0] for part in parts], [part[2] for part in parts]
    trust = (known.counts[common] / (known.counts[common] + 2)).astype(np.float32)
    alone = model.embed([(word,) for word in words], langs=langs) * trust[:, None]
    scores, rows = strongest(vectors, alone, KEYWORDS)
    near = scores > np.maximum(0.4 * scores[:, :1], 0)
    return [
        list(dict.fromkeys(words[row] for row in own[kept]))
        for own, kept in zip(rows, near, strict=True)
    ]
