"""Which of a model's items the rows of an update replace."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import as_code
from catvec_jax.inference import ranking
from catvec_jax.inference.trained import Trained
from catvec_jax.members.items import Items
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.ids import looks_generated

log = logging.getLogger(__name__)

SAME_FILE = 0.9
"""If the model has this share of a file's texts, it is taken for a learnt file, reordered."""


class Replacement(NamedTuple):
    corpus: Corpus
    """With the ids that its rows will have in the model."""
    item: Int[np.ndarray, " rows"]
    """An item that each row replaces, or -1."""
    gone: Bool[np.ndarray, " items"]


def find_replaced(model: Trained, corpus: Corpus) -> Replacement:
    """A user's id names its item whatever the text. A generated one counts rows from `#1` in
    every file, so it names an item only together with the text that it was made for."""
    items, ids = model.items, corpus.ids.copy()
    taken = set(items.ids[~items.generated].tolist()) if items.generated.any() else None
    numbered = corpus.audited > 0
    if taken is not None:
        looks = [bool(looks_generated(name)) and name not in taken for name in ids.tolist()]
        numbered |= np.array(looks) & ~corpus.generated
    item, gone = np.full(len(corpus), -1), np.zeros(len(items), bool)
    given, ours = np.flatnonzero(~numbered & ~corpus.generated), np.flatnonzero(numbered)
    item[given] = _by_given_id(items, corpus.take(given), gone)
    item[ours] = _by_generated_id(model, corpus.take(ours)) if len(ours) else -1
    found, strangers = ours[item[ours] >= 0], ours[item[ours] < 0]
    gone[item[found]], ids[found] = True, items.ids[item[found]]
    if len(strangers):
        log.warning(
            "%d rows have generated ids, such as %r, that were made for other texts than the "
            "model's. They are added as new rows.",
            *(len(strangers), ids[strangers[0]]),
        )
    ids[strangers] = [f"#{model.rows_read + row + 1}" for row in corpus.stored[strangers].tolist()]
    generated = corpus.generated.copy()
    generated[ours] = True
    return Replacement(replace(corpus, ids=ids, generated=generated), item, gone)


def _by_given_id(
    items: Items, corpus: Corpus, gone: Bool[np.ndarray, " items"]
) -> Int[np.ndarray, " rows"]:
    """The item that each row replaces, or -1. The replaced items are marked in `gone`.

    If an id has more items than the update has rows, only those with the same texts are replaced.
    """
    names = list(map(as_code, corpus.ids.tolist()))
    rows, owners = Counter(names), defaultdict(list)
    for number, name in enumerate(map(as_code, items.ids.tolist()) if rows else ()):
        if name in rows and not items.generated[number]:
            owners[name].append(number)
    found = np.full(len(names), -1)
    free = {name: _by_text(items, np.array(own)) for name, own in owners.items() if len(own) > 1}
    for row, (name, text) in enumerate(zip(names, corpus.hashes.tolist(), strict=True)):
        if name in free and free[name][text]:
            found[row] = free[name][text].pop()
        elif rows[name] < len(owners.get(name, ())):
            raise CatvecError(
                f"The model has {len(owners[name]):,} rows with the id {name!r}, and the update "
                f"has {rows[name]:,}, so it cannot tell which to replace. Give all the rows of "
                "that id, or a new id to add a row."
            )
        elif name in owners:
            found[row] = owners[name][0]
    gone[found[found >= 0]] = True
    wholly_given = (own for name, own in owners.items() if rows[name] >= len(own))
    gone[[number for own in wholly_given for number in own]] = True
    return found


def _by_generated_id(model: Trained, corpus: Corpus) -> Int[np.ndarray, " rows"]:
    items, generated = model.items, np.flatnonzero(model.items.generated)
    numbers = dict(zip(items.ids[generated].tolist(), generated.tolist(), strict=True))
    named = np.array([numbers.get(name, -1) for name in corpus.ids.tolist()])
    stored = items.hashes[named]
    same = (named >= 0) & (stored > 0) & ((stored == corpus.hashes) | (stored == corpus.audited))
    if len(unhashed := np.flatnonzero((named >= 0) & (stored == 0))):
        same[unhashed] = _resemble(model, corpus.take(unhashed), named[unhashed])
    found = np.where(same, named, -1)
    free, moved = _by_text(items, np.setdiff1d(generated, found)), found.copy()
    for row in np.flatnonzero(~same).tolist():
        if twins := free[corpus.audited[row]] or free[corpus.hashes[row]]:
            moved[row] = twins.pop()
    return moved if np.mean(moved >= 0) >= SAME_FILE else found


def _by_text(items: Items, some: Int[np.ndarray, " some"]) -> dict[int, list[int]]:
    """The items with each text's hash, in falling order, so that `pop` gives the first."""
    numbers = defaultdict(list)
    for number, text in zip(some[::-1].tolist(), items.hashes[some[::-1]].tolist(), strict=True):
        if text:
            numbers[text].append(number)
    return numbers


def _resemble(
    model: Trained, corpus: Corpus, item: Int[np.ndarray, " rows"]
) -> Bool[np.ndarray, " rows"]:
    """Whether each row has the text of its item from format 1, which kept no hashes.

    Unless most do, the ids are another file's, and any likeness is chance.
    """
    spatial, parts = ranking.spatial(model.members), []
    exact = [member for member in spatial if not isinstance(member, VectorModel) or member.encoded]
    for rows in corpus.runs():
        texts = corpus.texts(rows)
        if not spatial:  # a small classifier knows every feature of the texts that it learnt
            parts.append(ranking.classifiers(model.members)[0].knows_all(texts))
            continue
        vectors = ranking.embed(exact or spatial, texts)
        own = np.einsum("rd,rd->r", vectors, ranking.item_vectors(exact or spatial, item[rows]))
        every = np.arange(len(model.items))
        best = 1 if exact else ranking.nearest_items(spatial, vectors, every, 1)[0][:, 0]
        parts.append((own > 0) & (own > best - 0.001))
    alike = np.concatenate(parts)
    return alike & (alike.mean() > 0.5)
