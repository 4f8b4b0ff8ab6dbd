"""Why a text got its category: the words that decided it, and the nearest training items."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.core.ragged import Ragged, leaders
from catvec_jax.inference import ranking
from catvec_jax.inference.trained import Trained
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.reader import Texts
from catvec_jax.text.tokenizer import LANG_MARK, Tokens

WORDS, SHORTLIST, NEIGHBOURS = 5, 8, 3
_TEXTS = 1024


def explain(
    model: Trained, texts: Texts, categories: Int[np.ndarray, " texts"]
) -> Iterator[tuple[list[str], list[str]]]:
    """For each text and its category (or -1), the deciding words and the ids of its neighbours.

    A word's weight is how far the category's score falls when the word is left out. Only the
    words that score highest by themselves are tried.
    """
    found = np.zeros((len(texts), 0), int)
    known = categories >= 0
    placed = known
    if ranking.spatial(model.members):
        queries = ranking.embed(model.members, texts)
        _, found = ranking.nearest_items(model.members, queries, model.items.labelled, NEIGHBOURS)
        placed = known & queries.any(1)
    for start in range(0, len(texts), _TEXTS):
        rows = np.arange(start, min(start + _TEXTS, len(texts)))
        words = _deciding_words(model, texts.tokens.take(rows), categories[rows], found[rows])
        for row, own in zip(rows.tolist(), words, strict=True):
            yield own * int(known[row]), model.items.ids[found[row]].tolist() * int(placed[row])


def _deciding_words(
    model: Trained,
    tokens: Tokens,
    categories: Int[np.ndarray, " texts"],
    found: Int[np.ndarray, "texts k"],
) -> list[list[str]]:
    members: list = ranking.classifiers(model.members)
    if members:
        aims = np.hstack([member.codes[categories] for member in members])
        vector: Callable[[Any, Texts], np.ndarray] = Classifier.hidden
    elif members := [member for member in model.members if isinstance(member, VectorModel)]:
        aims = ranking.item_vectors(members, found[:, 0])
        vector = VectorModel.embed
    else:
        return [[] for _ in range(len(tokens))]

    def vectors(ids: Ragged) -> Float[np.ndarray, "rows dim"]:
        texts = Texts(replace(tokens, ids=ids))
        return np.hstack([vector(member, texts) for member in members])

    def scores(vectors: np.ndarray, text: np.ndarray) -> Float[np.ndarray, " rows"]:
        return np.einsum("rd,rd->r", vectors, aims[text])

    size = max(len(tokens.words), 1)
    worded = tokens.ids.keep(tokens.worded[tokens.ids.values])
    text, word = np.divmod(np.unique(worded.rows * np.int64(size) + worded.values), size)
    alone = vectors(Ragged.singles(np.arange(len(tokens.words))))
    tried = leaders(text, scores(alone[word], text), len(tokens), SHORTLIST).values
    text, word = text[tried], word[tried]
    copies = tokens.ids.take(text)
    without = vectors(copies.keep(copies.values != word[copies.rows]))
    fall = scores(vectors(tokens.ids)[text] - without, text)
    best = leaders(text, fall, len(tokens), WORDS)
    names = tokens.words
    if model.reader.langs is not None:
        names = [name.partition(LANG_MARK)[2] for name in names]
    return [[names[word[at]] for at in row if fall[at] > 0] for row in best]
