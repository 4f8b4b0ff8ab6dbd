"""Why a text got its category: the words that decided it, and the nearest training items."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.core.ragged import Ragged, leaders
from catvec_jax.files.cells import Label
from catvec_jax.inference import ranking
from catvec_jax.inference.trained import Trained
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.search import highest
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.reader import Texts
from catvec_jax.text.threads import in_threads
from catvec_jax.text.tokenizer import LANG_MARK, Tokens

WORDS, SHORTLIST, NEIGHBOURS = 5, 8, 3
EXACT_BELOW, CATEGORIES = 50_000, 5
"""With more items, a classifier's neighbours are sought in a text's 5 leading categories."""
_TEXTS = 2048

Vectors = Callable[[Ragged], Any]
Scores = Callable[[Any, np.ndarray, np.ndarray], Float[np.ndarray, " pairs"]]
"""From what `Vectors` gave, some of its rows, and the text whose category each is scored for."""


def explain(
    model: Trained, texts: Texts, categories: Int[np.ndarray, "texts n"]
) -> Iterator[tuple[list[str], list[str], list[list[Label]]]]:
    """For each text, given its leading categories or -1: its deciding words, and its neighbours'
    ids and categories.

    A word's weight is how far the category's score falls when the word is left out. Only the
    words that score highest by themselves are tried.
    """
    found = np.zeros((len(texts), 0), int)
    if ranking.spatial(model.members) and len(model.items.labelled):
        queries = ranking.embed(model.members, texts)
        found = np.where(queries.any(1, keepdims=True), _neighbours(model, queries, categories), -1)

    def deciding(start: int) -> list[list[str]]:
        rows = np.arange(start, min(start + _TEXTS, len(texts)))
        return _deciding_words(model, texts.tokens.take(rows), categories[rows, 0], found[rows])

    each = in_threads if ranking.suits_threads(model.members) else map
    words = chain.from_iterable(each(deciding, range(0, len(texts), _TEXTS)))
    near = Ragged.from_lengths(found.ravel(), np.full(len(found), found.shape[1]))
    near = near.keep(near.values >= 0)
    names, filed = Ragged(model.items.ids[near.values], near.offsets), model.filed(near.values)
    for own, ids, best in zip(words, names, categories[:, 0].tolist(), strict=True):
        theirs = list(islice(filed, len(ids)))
        yield (own, ids, theirs) if best >= 0 else ([], [], [])


def _neighbours(
    model: Trained, queries: Float[np.ndarray, "texts dim"], categories: Int[np.ndarray, "texts n"]
) -> Int[np.ndarray, "texts k"]:
    """The nearest items, or -1."""
    members, items = model.members, model.items
    if len(items) < EXACT_BELOW or not ranking.classifiers(members):
        return ranking.nearest_items(members, queries, items.labelled, NEIGHBOURS)[1]
    near = ranking.nearest_within(members, items, queries, categories[:, :CATEGORIES], NEIGHBOURS)
    cosines, found = (part.reshape(len(queries), -1) for part in near)
    again = np.tril(found[:, :, None] == found[:, None], -1).any(2)  # an item of several of them
    best, _ = highest(np.where(again, -2, cosines), NEIGHBOURS)
    return np.take_along_axis(np.where(again, -1, found), best, axis=1)


def _deciding_words(
    model: Trained,
    tokens: Tokens,
    categories: Int[np.ndarray, " texts"],
    found: Int[np.ndarray, "texts k"],
) -> list[list[str]]:
    """A category's score is the first members'. If it has no rows, it is that of its name."""
    words: list[list[str]] = [[] for _ in range(len(tokens))]
    filled = model.categories.counts[categories] > 0
    for rows, scorer in (
        (np.flatnonzero(filled), _by_members),
        (np.flatnonzero(~filled), _by_name),
    ):
        some = tokens.take(rows)
        if len(rows) and (score := scorer(model, some, categories[rows], found[rows])):
            for row, own in zip(rows, _left_out_in_turn(model, some, *score), strict=True):
                words[row] = own
    return words


def _by_members(
    model: Trained, tokens: Tokens, categories: np.ndarray, found: np.ndarray
) -> tuple[Vectors, Scores] | None:
    members: list = ranking.classifiers(model.members)
    if members:
        hidden = [m.hidden(Texts(tokens)) if len(m.merged_into) else None for m in members]
        best = [
            categories if own is None else m.best_codes(own, categories)
            for m, own in zip(members, hidden, strict=True)
        ]
        aims = np.hstack([m.every_code[own] for m, own in zip(members, best, strict=True)])
        vector: Callable[[Any, Texts], np.ndarray] = Classifier.hidden
    elif members := [member for member in model.members if isinstance(member, VectorModel)]:
        aims = ranking.item_vectors(members, found[:, 0])
        vector = VectorModel.embed
    else:
        return None

    def vectors(ids: Ragged) -> Float[np.ndarray, "rows dim"]:
        texts = Texts(replace(tokens, ids=ids))
        return np.hstack([vector(member, texts) for member in members])

    return vectors, lambda vectors, rows, text: np.einsum("rd,rd->r", vectors[rows], aims[text])


def _by_name(
    model: Trained, tokens: Tokens, categories: np.ndarray, found: np.ndarray
) -> tuple[Vectors, Scores]:
    def cosines(ids: Ragged) -> Any:
        return model.advisers.names.cosines(replace(tokens, ids=ids))

    return cosines, lambda cosines, rows, text: cosines[rows, categories[text]]


def _left_out_in_turn(
    model: Trained, tokens: Tokens, vectors: Vectors, scores: Scores
) -> list[list[str]]:
    if not tokens.worded.any():
        return [[] for _ in range(len(tokens))]
    size = max(len(tokens.words), 1)
    worded = tokens.ids.keep(tokens.worded[tokens.ids.values])
    text, word = np.divmod(np.unique(worded.rows * np.int64(size) + worded.values), size)
    alone = vectors(Ragged.singles(np.arange(len(tokens.words))))
    tried = leaders(text, scores(alone, word, text), len(tokens), SHORTLIST).values
    text, word = text[tried], word[tried]
    copies = tokens.ids.take(text)
    without = vectors(copies.keep(copies.values != word[copies.rows]))
    fall = scores(vectors(tokens.ids), text, text) - scores(without, np.arange(len(text)), text)
    best = leaders(text, fall, len(tokens), WORDS)
    names = tokens.words
    if model.reader.langs is not None:
        names = [name.partition(LANG_MARK)[2] for name in names]
    return [[names[word[at]] for at in row if fall[at] > 0] for row in best]
