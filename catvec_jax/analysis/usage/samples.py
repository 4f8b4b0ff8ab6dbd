"""Samples of one size from each category, in two halves (3.4)."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from jaxtyping import Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.split import group_rows

LEAST_TOKENS, MOST_TOKENS = 100, 2_000_000
"""Tokens in a category's sample: the fewest allowed, and the most that are taken unasked."""


def choose(
    tree: Categories,
    tokens: Int[np.ndarray, " categories"],
    only: Iterable[Label] | None,
    size: int | None,
    most: int,
) -> tuple[Int[np.ndarray, " chosen"], int]:
    """The categories to compare, and the tokens to take from each.

    A small category would shrink every sample, so one with under a quarter of the median's
    tokens is left out unless it is asked for.
    """
    if only is None:
        chosen = np.sort(np.argsort(-tokens, kind="stable")[:most])
        needed = size or max(int(np.median(tokens[chosen])) // 4, LEAST_TOKENS)
        chosen = chosen[tokens[chosen] >= needed]
    else:
        names = [only] if isinstance(only, str | int) else only
        chosen, needed = (
            np.array(list(dict.fromkeys(map(tree.id, names))), int),
            size or LEAST_TOKENS,
        )
        for small in chosen[tokens[chosen] < needed]:
            raise CatvecError(
                f"The category {tree.labels[small]!r} has {tokens[small]:,} tokens, and "
                f"{needed:,} are needed. Leave it out, or lower --size."
            )
    if len(chosen) < 2:
        raise CatvecError(
            f"Usage compares two or more categories of at least {needed:,} tokens, and there are "
            f"{len(chosen)}. Give more text or more categories, or lower --size."
        )
    return chosen, size or min(int(tokens[chosen].min()), MOST_TOKENS)


def shares(corpus: Corpus, members: sparse.csc_array) -> sparse.csc_array:
    """The tokens that each row may give to each of its categories' samples.

    That is no more than a row at the category's 95th percentile has. Otherwise a few pasted
    logs or attachments can be most of a sample.
    """
    lengths = corpus.lengths[members.indices].astype(np.int64)
    for start, end in pairwise(members.indptr):
        if end > start:
            most = np.quantile(lengths[start:end], 0.95, method="lower")
            lengths[start:end] = np.minimum(lengths[start:end], most)
    return sparse.csc_array((lengths, members.indices, members.indptr), members.shape)


def halves(
    corpus: Corpus, given: sparse.csc_array, size: int, rng: np.random.Generator
) -> Iterator[tuple[Ragged, Ragged]]:
    """For each column of `shares`, two samples of `size / 2` tokens.

    They are the two ends of its shuffled rows. An entity's rows, or else near-duplicates, stay
    together in that order, so one author's habit does not pass for the category's.
    """
    groups = group_rows(corpus.bands, None) if corpus.entities is None else corpus.entities
    for start, end in pairwise(given.indptr):
        _, group, sizes = np.unique(
            groups[given.indices[start:end]], return_inverse=True, return_counts=True
        )
        own, place = rng.random(len(group)), rng.random(len(sizes))[group]
        if corpus.entities is None:
            # A group of over 10 rows and 2 % of the category is a topic, not copies: spread it.
            place = np.where(sizes[group] > max(len(group) // 50, 10), own, place)
        order = start + np.lexsort((own, place))
        rows, lengths, half = given.indices[order], given.data[order], size // 2
        total = int(lengths.sum())
        yield (
            _span(corpus, rows, lengths, 0, half),
            _span(corpus, rows, lengths, total - half, total),
        )


def _span(
    corpus: Corpus,
    rows: Int[np.ndarray, " rows"],
    lengths: Int[np.ndarray, " rows"],
    start: int,
    stop: int,
) -> Ragged:
    """The tokens from `start` to `stop`, with the first `lengths` of each row laid end to end."""
    ends = np.cumsum(lengths)
    used = np.flatnonzero((ends > start) & (ends - lengths < stop))
    texts = corpus.word_ids(rows[used])
    row, position = used[texts.rows], texts.positions
    place = (ends - lengths)[row] + position
    return texts.keep((position < lengths[row]) & (place >= start) & (place < stop))
