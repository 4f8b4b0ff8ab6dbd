"""The models. Each pools input rows into hidden vectors and says which targets they predict."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from catvec_jax.core.products import pool
from catvec_jax.core.records import Architecture
from catvec_jax.core.types import PAD, BaseConfig, Batch, Take, Task


def dbow(take: Take, batch: Batch, config: BaseConfig, *, tables: tuple[str, ...]) -> Task:
    """The text's own rows predict each of its words (eq. 3.7 and 3.11)."""
    parts, count = _text_rows(take, batch, tables)
    hidden = _pool(parts, count, config)
    return Task(hidden[:, None], batch.words, _target_weights(batch)[:, None])


def dm(take: Take, batch: Batch, config: BaseConfig, *, tables: tuple[str, ...]) -> Task:
    """The text's own rows and the words around a position predict the word there.

    With no rows of the text's own, this is CBOW.
    """
    strips, width = batch.words.shape
    words, within = take("word", batch.words), _windows(batch)
    own, count = _text_rows(take, batch, tables)
    # Copy the text's rows to each position by a matrix product. A broadcast would do the same,
    # but its gradient is a sum that XLA runs slowly in wide strips.
    filled = (batch.words != PAD).astype(words.dtype)
    parts = [filled[..., None] @ rows[:, None] for rows in own]
    if config.pooling == "concat":
        parts += _window_rows(words, within, config.window)
    else:
        parts.append(_window_sums(within, words))
    count = count[:, None] + within.sum(-1)
    return Task(
        _pool(parts, count, config).reshape(strips * width, 1, -1),
        batch.words.reshape(-1, 1),
        (_target_weights(batch) * (count > 0)).reshape(-1, 1, 1),
    )


def skipgram(take: Take, batch: Batch, config: BaseConfig) -> Task:
    """Each word in the window around a position predicts the word there."""
    weights = _windows(batch).mT * _target_weights(batch)[:, None]
    return Task(take("word", batch.words), batch.words, weights)


def classifier(take: Take, batch: Batch, config: BaseConfig) -> Task:
    """The weighted sum of a text's features predicts its categories, which share its weight."""
    hidden = pool(take, "word", batch.words, batch.weights, (batch.entity, len(batch.categories)))
    weights = _shares(batch) * batch.importance[:, None]
    return Task(hidden[:, None], batch.categories, weights[:, None])


def _word_model(function: Callable, own: tuple[str, ...], windows: bool) -> Architecture:
    return Architecture(
        function,
        "words",
        windows,
        pooling="mean" if windows else "sum",
        empty_windows=windows and bool(own),
        inputs=(*own, "word") if windows else own,
        own=own,
        ancestors=False,
    )


_EV, _CV = ("entity",), ("category", "entity")

MODELS: dict[str, Architecture] = {
    "ev-dbow": _word_model(partial(dbow, tables=_EV), _EV, windows=False),
    "cv-dbow": _word_model(partial(dbow, tables=_CV), _CV, windows=False),
    "ev-dm": _word_model(partial(dm, tables=_EV), _EV, windows=True),
    "cv-dm": _word_model(partial(dm, tables=_CV), _CV, windows=True),
    "skipgram": _word_model(skipgram, (), windows=True),
    "cbow": _word_model(partial(dm, tables=()), (), windows=True),
    "classifier": Architecture(
        classifier,
        "categories",
        windows=False,
        pooling="sum",
        empty_windows=False,
        inputs=("word",),
        own=(),
        ancestors=False,
    ),
}
"""The built-in models. Their records are written out, so that describing one traces nothing."""


def category_nodes(batch: Batch) -> Int[Array, "texts slots levels"]:
    """The nodes of each of a text's categories, from the top of the tree down, then `PAD`."""
    return jnp.asarray(batch.ancestors).at[batch.categories].get(mode="fill", fill_value=PAD)


def _target_weights(batch: Batch) -> Float[Array, "strips width"]:
    return jnp.where(batch.words == PAD, 0, batch.weights * batch.importance[:, None])


def _shares(batch: Batch) -> Float[Array, "texts slots"]:
    """One over the number of a text's categories, for each of them."""
    present = batch.categories != PAD
    return present / jnp.maximum(present.sum(-1, keepdims=True), 1)


def _text_rows(
    take: Take, batch: Batch, tables: tuple[str, ...]
) -> tuple[list[Float[Array, "strips dim"]], Float[Array, " strips"]]:
    """The entity's row and the mean of the categories' rows, and how many of the two exist."""
    parts, count = [], jnp.zeros(len(batch.words))
    if "entity" in tables:
        present = batch.entity != PAD
        parts.append(pool(take, "entity", batch.entity[:, None], jnp.ones((len(present), 1))))
        count += present
    if "category" in tables:
        parts.append(pool(take, "category", batch.categories, _shares(batch)))
        count += (batch.categories != PAD).any(-1)
    return parts, count


def _windows(batch: Batch) -> Bool[Array, "strips centre context"]:
    """Whether the word at `context` lies in the window around `centre`."""
    position = jnp.arange(batch.words.shape[1])
    distance = jnp.abs(position[:, None] - position[None])[None]
    return (distance > 0) & (distance <= batch.reach[..., None]) & (batch.words != PAD)[:, None]


@jax.custom_jvp
def _window_sums(
    within: Bool[Array, "strips width width"], words: Float[Array, "strips width dim"]
) -> Float[Array, "strips width dim"]:
    """`within @ words`. The gradient needs the mask transposed, and is four times as fast if that
    is done apart from the product. The barrier below keeps XLA from merging the two."""
    return within.astype(words.dtype) @ words


@_window_sums.defjvp
def _window_sums_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    within, words = primals
    transposed = jax.lax.optimization_barrier(within.mT.astype(words.dtype))
    return _window_sums(within, words), jnp.einsum("sxc,sxd->scd", transposed, tangents[1])


def _window_rows(
    words: Float[Array, "strips width dim"], within: Bool[Array, "strips width width"], window: int
) -> list[Float[Array, "strips width dim"]]:
    """The row at each offset from left to right, or zero where the window has none."""
    return [
        jnp.roll(words, -offset, axis=1)
        * (within & jnp.eye(words.shape[1], k=offset, dtype=bool)[None]).any(-1, keepdims=True)
        for offset in range(-window, window + 1)
        if offset
    ]


def _pool(
    parts: list[Float[Array, "*batch dim"]], count: Float[Array, "*batch"], config: BaseConfig
) -> Float[Array, "*batch hidden"]:
    if config.pooling == "concat":
        return jnp.concatenate(parts, axis=-1)
    total = sum(parts[1:], parts[0])
    return total * (1 / jnp.maximum(count, 1))[..., None] if config.pooling == "mean" else total
