"""Training the pretrained member: encoding the rows and the names, and fitting over them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.arrays import unit
from catvec_jax.members.items import Directions, Items
from catvec_jax.members.names import titles
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.members.pretrained.member import Pretrained, centred, name_vectors
from catvec_jax.text.categories import Categories
from catvec_jax.text.reader import Originals
from catvec_jax.training.finetuning import finetune
from catvec_jax.training.rehearsal import even_sample
from catvec_jax.training.stage import Stage

MOST_ROWS = 100_000
"""Labelled rows that are encoded. Past this, the largest categories give a sample."""
START, PENALTY, RATE = 15.0, 0.2, 0.5
"""A softmax row starts at 15 times its anchor, and an L2 penalty holds it near there."""
EPOCHS, LEAST_STEPS, STEP_ROWS = 5, 60, 256
_PART = 2_048
"""Texts that are encoded between two reports of progress."""


def train_pretrained(before: Pretrained | None, stage: Stage) -> tuple[Pretrained, list[float]]:
    """The member once it has learnt the stage's rows, and each epoch's loss in fine-tuning."""
    corpus, originals, losses = stage.corpus, stage.corpus.originals, list[float]()
    assert originals is not None
    columns = before.columns if before else stage.columns
    originals = originals.among(columns)
    encoder = before.encoder if before else cast(Encoder, stage.encoder)
    categories = stage.model.categories.counted(stage.items.categories.values)
    filed, chosen = corpus.category_ids(categories), np.ones(len(corpus), bool)
    labelled = np.flatnonzero(filed.lengths)
    # By hash, so that every fold chooses much the same rows.
    chosen[labelled] = even_sample(filed.take(labelled), MOST_ROWS, corpus.hashes[labelled])

    def encode(strings: Iterable[str]) -> np.ndarray:
        return _encode(replace(originals, strings=np.array(strings, object)), encoder, stage)

    if stage.settings.finetune and not before:
        used = labelled[chosen[labelled]]
        few = used[even_sample(filed.take(used), 8 * len(categories), corpus.hashes[used])]
        vectors = encode(originals.strings[few])
        start = _fitted(encoder, vectors, filed.take(few), _names(None, categories, encode))
        encoder, losses = finetune(start, stage, used, filed.take(used))
    vectors = encode(originals.strings[chosen])
    old = before.items if before else Directions.none(vectors.shape[1])
    encoded = np.append(before.encoded, chosen) if before else chosen
    known = old.vectors(np.flatnonzero(encoded[: stage.known]))
    member = _fitted(
        encoder,
        np.vstack([known, vectors]),
        stage.items.categories.take(np.flatnonzero(encoded)),
        _names(before, categories, encode),
        stage.importance()[encoded],
        stage.settings.seed,
    )
    means = filed.take(np.flatnonzero(chosen)).matrix(len(categories)).T @ vectors
    parts = _with_means(vectors, chosen, filed, means)
    return replace(
        member, items=old.then(parts, len(corpus)), encoded=encoded, columns=columns
    ), losses


def refitted(member: Pretrained, items: Items, categories: Categories, seed: int) -> Pretrained:
    """For the same items under other categories. Only names that have no vector are encoded."""
    used = np.flatnonzero(member.encoded)
    names = _names(member, categories, member.encoder)
    weights = items.weights[used] / (items.weights.mean() if len(used) else 1)
    vectors, filed = member.items.vectors(used), items.categories.take(used)
    fitted = _fitted(member.encoder, vectors, filed, names, weights, seed)
    return replace(fitted, items=member.items, encoded=member.encoded, columns=member.columns)


def from_names(encoder: Encoder, categories: Categories) -> Pretrained:
    """The member of a model that has no rows."""
    names = _names(None, categories, encoder)
    return _fitted(encoder, names[:0], Ragged.from_lists([]), names)


def _encode(texts: Originals, encoder: Encoder, stage: Stage) -> Float[np.ndarray, "texts dim"]:
    parts, task = [], f"encoding, {stage.name}"
    for rows in np.array_split(np.arange(len(texts)), len(texts) // _PART + 1):
        if stage.control.stop.is_set():
            raise KeyboardInterrupt
        parts.append(texts.take(rows).vectors(encoder))
        stage.control.on_progress(task, sum(map(len, parts)), len(texts))
    return np.vstack(parts)


def _names(
    before: Pretrained | None, categories: Categories, encode: Callable[[list[str]], np.ndarray]
) -> Float[np.ndarray, "categories dim"]:
    """Only the names that have no vector yet are encoded."""
    named = titles(categories)
    if before is None:
        return name_vectors(named, encode)
    names = before.with_categories(np.arange(len(named))).names.astype(np.float32)
    if missing := [index for index in np.flatnonzero(~names.any(1)) if any(named[index])]:
        names[missing] = name_vectors([named[index] for index in missing], encode)
    return names


def _with_means(
    vectors: Float[np.ndarray, "chosen dim"],
    chosen: Bool[np.ndarray, " rows"],
    filed: Ragged,
    means: Float[np.ndarray, "categories dim"],
) -> Iterator[Float[np.ndarray, "_rows dim"]]:
    """Every row's vector, a part at a time. One that was not chosen gets its categories' mean."""
    place = np.cumsum(chosen) - 1
    for rows in np.array_split(np.arange(len(chosen)), len(chosen) // 2**14 + 1):
        part = filed.take(rows).matrix(len(means)) @ means
        part[chosen[rows]] = vectors[place[rows[chosen[rows]]]]
        yield part


def _fitted(
    encoder: Encoder,
    vectors: Float[np.ndarray, "rows dim"],
    filed: Ragged,
    names: Float[np.ndarray, "categories dim"],
    importance: Float[np.ndarray, " rows"] | None = None,
    seed: int = 0,
) -> Pretrained:
    """The member over these vectors, with no items."""
    labelled, count = np.flatnonzero(filed.lengths), len(names)
    weights = np.ones(len(labelled), np.float32) if importance is None else importance[labelled]
    vectors, filed = vectors[labelled], filed.take(labelled)
    members = filed.matrix(count, weights[filed.rows]).T.tocsr()
    means = unit(members @ vectors)
    by_name = ~means.any(1) | (names.any(1) & _names_help(means, names))
    anchors = np.where(np.reshape(by_name, (-1, 1)), names, means)
    # One more in the divisor, so that a lone vector is not its own mean.
    mean = (vectors.sum(0) + anchors.sum(0)) / np.float32(len(vectors) + anchors.any(1).sum() + 1)
    vectors, start = centred(vectors, mean), centred(anchors, mean)
    rows = _softmax_rows(vectors, filed, weights, START * start, seed)
    tables = {
        "names": names,
        "anchors": anchors,
        "centres": unit(members @ vectors + start),
        "rows": rows,
    }
    halves: dict[str, Any] = {name: table.astype(np.float16) for name, table in tables.items()}
    return Pretrained(encoder, Directions.none(len(mean)), np.zeros(0, bool), mean=mean, **halves)


def _names_help(
    means: Float[np.ndarray, "categories dim"], names: Float[np.ndarray, "categories dim"]
) -> bool:
    """False if the rows show that they are hardly nearer to their own names than to others."""
    both = np.flatnonzero(means.any(1) & names.any(1))
    if len(both := both[:: len(both) // 2_000 + 1]) < 2:
        return True
    cosines = means[both] @ names[both].T
    ahead = (cosines.diagonal()[:, None] > cosines).sum() / (len(both) * (len(both) - 1))
    return bool(ahead + 0.5 / np.sqrt(len(both)) > 0.75)  # by chance, 0.5 ± 0.3 / sqrt(n)


def _softmax_rows(
    vectors: Float[np.ndarray, "rows dim"],
    filed: Ragged,
    weights: Float[np.ndarray, " rows"],
    start: Float[np.ndarray, "categories dim"],
    seed: int,
) -> Float[np.ndarray, "categories dim"]:
    """A softmax regression by row-wise AdaGrad, whose rate falls over the second half."""
    if not (size := min(STEP_ROWS, len(vectors))):
        return start
    steps, rng = max(LEAST_STEPS, EPOCHS * len(vectors) // size), np.random.default_rng(seed)
    passes = [rng.permutation(len(vectors)) for _ in range(steps * size // len(vectors) + 1)]
    order: Int[np.ndarray, "steps size"] = np.concatenate(passes)[: steps * size].reshape(
        steps, size
    )
    rows, sums = start.copy(), np.full((len(start), 1), 1e-3, np.float32)
    for step, some in enumerate(order):
        errors, truth = softmax(vectors[some] @ rows.T, axis=1), filed.take(some)
        errors[truth.rows, truth.values] -= 1 / truth.lengths[truth.rows]
        slope = errors.T @ (vectors[some] * weights[some, None])
        slope += PENALTY * size / len(vectors) * (rows - start)
        sums += np.square(slope).mean(1, keepdims=True)
        rows -= slope * (RATE * min(1, 2 - 2 * step / steps) / np.sqrt(sums))
    return rows
