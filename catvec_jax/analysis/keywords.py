"""The words that set each category apart: TF-IDF, with each category as one document (5.2)."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from catvec_jax.analysis.arrays import presence
from catvec_jax.analysis.inputs import TOKENISING, labelled
from catvec_jax.core.ragged import Ragged, bag_of_words, leaders
from catvec_jax.errors import require_whole
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import split_options
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.tokenizer import are_words


class Keywords(NamedTuple):
    category: Label
    rows: int
    words: list[str]
    """The most telling first."""


def find_keywords(
    data: Any,
    categories: Any = None,
    *,
    top: int = 20,
    level: int | None = None,
    plain: bool = False,
    **options: Any,
) -> list[Keywords]:
    """Each category's keywords, the largest category first.

    The data, the options of reading and `tokenizer` are as for `train`.

    Args:
        top: Words for each category, at most.
        level: Describe the categories at this level of the tree, from 1 at the top.
        plain: Use the thesis's `count * log(categories / categories with the word)`. It gives
            nothing to a word that every category has even once, however lopsided its counts.
    """
    require_whole(top=top, level=level)
    reading, settings = split_options({"categories": categories} | options, TOKENISING)
    corpus, tree = labelled(data, reading, settings)
    labels = [tree.ancestor(label, level) for label in corpus.labels] if level else corpus.labels
    tree = Categories(separator=tree.separator).grown(labels)
    members = presence(corpus.categories.renumber(tree.ids(labels)), len(tree))
    rows = np.bincount(members.indices, minlength=len(tree)).tolist()
    found = map(Keywords, tree.labels, rows, describe(corpus, members, top, plain), strict=True)
    return sorted(found, key=lambda keywords: -keywords.rows)


def describe(corpus: Corpus, members: sparse.csr_array, top: int, plain: bool) -> list[list[str]]:
    """The keywords of each group, given a matrix of rows by groups."""
    worded = are_words(corpus.words, corpus.reader.edition)
    tally = bag_of_words if plain else presence
    total = sparse.csr_array((members.shape[1], len(worded)), dtype=np.float64)
    for rows in corpus.runs():
        texts = corpus.word_ids(rows)
        total += members[rows].T @ tally(texts.keep(worded[texts.values]), len(worded))
    counts = total.tocoo()
    scores = _scores(counts, plain)
    telling = np.flatnonzero(scores > 1e-9)
    best = leaders(counts.row[telling], scores[telling], members.shape[1], top)
    words = Ragged(counts.col[telling[best.values]], best.offsets)
    return [[corpus.words[word] for word in row] for row in words]


def _scores(counts: sparse.coo_array, plain: bool) -> Float[np.ndarray, " entries"]:
    groups = len(np.unique(counts.row))
    if groups < 2:
        return counts.data
    if plain:
        return counts.data * np.log(groups / np.bincount(counts.col)[counts.col])
    return np.sqrt(counts.data) * np.log(groups / _soft_frequency(counts))


def _soft_frequency(counts: sparse.coo_array) -> Float[np.ndarray, " entries"]:
    """The groups that have a word. One that uses it at half this group's rate counts a half."""
    rates = counts.data / np.bincount(counts.row, counts.data)[counts.row]
    order = leaders(counts.col, rates, counts.shape[1], counts.shape[0])
    falling = rates[order.values]
    running = np.cumsum(falling)
    after = running[order.offsets[order.rows + 1] - 1] - running
    frequency = np.empty(len(rates))
    frequency[order.values] = order.positions + 1 + after / falling
    return frequency
