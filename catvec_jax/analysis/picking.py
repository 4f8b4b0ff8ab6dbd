"""`pick`: the rows most worth labelling next (active learning).

A labelled row helps with the rows near it, so each pick is the row that is nearest to the most
rows which are still doubtful, and not yet near a labelled or a picked one. That is a greedy
cover, as in Bae, Sutherland and Oliveira's uncertainty herding.
"""

import heapq
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError, require_whole
from catvec_jax.files.records import Records
from catvec_jax.inference.prediction import Prediction, Question, predict_texts
from catvec_jax.inference.trained import Trained
from catvec_jax.members.arrays import unit
from catvec_jax.members.names import spelt_tokens
from catvec_jax.members.search import CELLS, highest
from catvec_jax.text.reader import Texts

POOL = 20_000
"""Rows that are compared. A larger file gives a sample, of at least twice the rows asked for."""
MOST = 50_000
NEIGHBOURS, REACH = 50, 2
"""A row covers its 50 nearest, each by `cosine ** 2`. A row counts by `1 - confidence`."""
SPELLING = 0.3
"""What spelling counts for in a cosine, beside an encoder."""


class Pick(NamedTuple):
    row: int
    """Its place in the input, from 0."""
    suggestion: Prediction


def pick(
    model: Trained, data: Any, rows: int = 100, *, seed: int = 0, **reading: Any
) -> list[Pick]:
    """The rows of `data` that would teach the model most, the best first.

    Texts that the model has learnt are never picked, nor is one text twice. Rows that have a
    category are picked only if every row has one.
    """
    require_whole(rows=rows)
    if rows > MOST:
        raise CatvecError(f"rows is {rows:,}, and the limit is {MOST:,}. Pick in several rounds.")
    model.require_whole("pick")
    blocks = list(model.read(data, filed=True, **reading))
    if not blocks:
        return []
    surveys = zip(*(_survey(model, b) for b in blocks), strict=True)
    hashes, free, labelled = (np.concatenate(list(part)) for part in surveys)
    learnt = np.isin(hashes, model.items.hashes[model.items.labelled]) & free
    free &= ~learnt & (~labelled | labelled[free].all())
    rng, size = np.random.default_rng(seed), max(POOL, 2 * rows)
    some = np.sort(
        np.concatenate([rng.permutation(np.flatnonzero(m))[:size] for m in (free, learnt)])
    )
    if not free.any():
        return []
    texts = model.reader.texts(_take(blocks, some))
    answers = predict_texts(model, texts, Question(top=3))
    doubt = np.array([1 - answer.confidence for answer in answers])
    chosen = _cover(_nearness(model, texts), doubt, learnt[some], hashes[some], rows)
    return [Pick(int(some[place]), answers[place]) for place in chosen]


def _survey(model: Trained, records: Records) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's hash, whether it has a word, and whether it has a category."""
    tokens = replace(model.reader, encoders={}).texts(records).tokens
    return (
        tokens.hashes,
        tokens.having(tokens.worded),
        np.array(list(map(bool, records.categories))),
    )


def _take(blocks: list[Records], rows: Int[np.ndarray, " rows"]) -> Records:
    def some(columns: Iterable[list[Any] | None]) -> list[Any]:
        cells = [cell for column in columns for cell in column or ()]
        return [cells[row] for row in rows] if cells else []

    parts = [some(column) for column in zip(*(b.parts or () for b in blocks), strict=False)]
    texts, langs = some(b.texts for b in blocks), some(b.langs for b in blocks)
    return Records(texts, [()] * len(rows), langs=langs or None, parts=parts or None)


def _nearness(model: Trained, texts: Texts) -> sparse.csr_array:
    """How far each text covers those nearest to it: by spelling, and by the encoder if any."""
    spelt, vectors = spelt_tokens(texts.tokens, model.reader.langs is not None), None
    if model.pretrained:
        vectors = model.pretrained.embed(texts)
        vectors = unit(vectors - vectors.mean(0))
    # A spelling that many texts have says little, and would make the product dense.
    common = np.bincount(spelt.indices, minlength=spelt.shape[1]) > 1000
    spelt.data[common[spelt.indices]] = 0
    spelt.eliminate_zeros()
    others, parts = spelt.T.tocsr(), []
    for rows in np.array_split(np.arange(len(texts)), len(texts) ** 2 // (2 * CELLS) + 1):
        cosines = (spelt[rows] @ others).toarray()
        if vectors is not None:
            cosines = SPELLING * cosines + (1 - SPELLING) * (vectors[rows] @ vectors.T)
        parts.append(highest(cosines, NEIGHBOURS))
    near, cosines = (np.vstack(part) for part in zip(*parts, strict=True))
    nearest = Ragged.from_lengths(near.ravel(), np.full(len(near), near.shape[1]))
    return nearest.matrix(len(texts), cosines.ravel().clip(0) ** REACH).T.tocsr()


def _cover(
    nearness: sparse.csr_array,
    doubt: Float[np.ndarray, " texts"],
    learnt: Bool[np.ndarray, " texts"],
    hashes: np.ndarray,
    count: int,
) -> list[int]:
    """A gain can only fall as more is covered, so it is worked out again only when it leads."""
    covered = np.zeros(len(doubt))
    if learnt.any():
        covered = nearness[np.flatnonzero(learnt)].max(axis=0).toarray().ravel()

    def reach(row: int) -> tuple[np.ndarray, np.ndarray]:
        own = slice(*nearness.indptr[row : row + 2])
        return nearness.indices[own], nearness.data[own]

    distinct = np.unique(hashes, return_index=True)[1]
    queue, chosen = (
        [(-np.inf, int(row)) for row in np.sort(distinct[~learnt[distinct]])],
        list[int](),
    )
    while queue and len(chosen) < count:
        near, by = reach(row := heapq.heappop(queue)[1])
        entry = -float(doubt[near] @ (by - covered[near]).clip(0)), row
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen.append(row)
            covered[near] = np.maximum(covered[near], by)
    return chosen
