"""A model's categories on a plane, with their neighbours and keywords."""

from typing import Any

import numpy as np
from jaxtyping import Float
from sklearn.decomposition import PCA

from catvec_jax.analysis.arrays import strongest
from catvec_jax.inference.similarity import category_means
from catvec_jax.model import Model
from catvec_jax.text.tokenizer import LANG_MARK, Numbering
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
    labels, vectors = [tree.labels[i] for i in ids], model.vectors("categories").vectors[ids]
    places, explained = _plane(vectors)
    cosines, neighbours = strongest(vectors, vectors, NEIGHBOURS, np.arange(len(ids)))
    tops = Numbering()
    top = tops.number(tree.path(label)[0] for label in labels)
    centres = np.stack([np.bincount(top, axis) / np.bincount(top) for axis in places.T], axis=1)
    return {
        "names": list(map(str, labels)),
        "leaves": [tree.path(label)[-1] for label in labels],
        "rows": tree.counts[ids].tolist(),
        "places": places.round(4).tolist(),
        "explained": explained,
        "top": top.tolist(),
        "tops": list(tops) if tree.depth > 1 else [],
        "centres": centres.round(4).tolist() if tree.depth > 1 else [],
        "neighbours": neighbours.tolist(),
        "cosines": cosines.astype(float).round(2).tolist(),
        "keywords": _keywords(model, category_means(model).vectors[ids]),
    }


def vocabulary(model: Model) -> Vocabulary:
    """The largest of the members' vocabularies."""
    return max((member.vocabulary for member in model.members), key=len, default=Vocabulary())


def _plane(vectors: Float[np.ndarray, "n dim"]) -> tuple[Float[np.ndarray, "n 2"], float | None]:
    """The first two principal components, and their share of the variance."""
    places, axes = np.zeros((len(vectors), 2)), min(2, *vectors.shape)
    if not np.ptp(vectors, axis=0).any():
        return places, None
    pca = PCA(axes, svd_solver="full")
    places[:, :axes] = pca.fit_transform(vectors.astype(np.float64))
    return places, float(pca.explained_variance_ratio_.sum())


def _keywords(model: Model, vectors: Float[np.ndarray, "n dim"]) -> list[list[str]]:
    """A model keeps no text to count, so these are the words whose vectors are nearest.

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
