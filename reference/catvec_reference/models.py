"""The models. Each lists a batch's predictions: which input rows predict which target."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from jaxtyping import Int

from catvec_reference.types import PAD, Batch, Config, Input, Prediction


def dbow(batch: Batch, config: Config, *, tables: tuple[str, ...]) -> Iterator[Prediction]:
    """The text's own rows predict each of its words (eq. 3.7 and 3.11)."""
    for text, words in enumerate(batch.words.tolist()):
        inputs = _pool(_own_parts(batch, text, tables), config)
        for place, word, weight in _targets(batch, text):
            yield Prediction(inputs, word, weight, text, place, words)


def dm(batch: Batch, config: Config, *, tables: tuple[str, ...]) -> Iterator[Prediction]:
    """The text's own rows and the words around a position predict the word there.

    With no rows of the text's own, this is CBOW. A position with no input at all is skipped.
    """
    for text in range(len(batch.words)):
        own = _own_parts(batch, text, tables)
        for place, word, weight in _targets(batch, text):
            inputs = _pool(own + _window_parts(batch, text, place, config.window), config)
            if inputs:
                yield Prediction(inputs, word, weight, text, place, [word])


def skipgram(batch: Batch, config: Config) -> Iterator[Prediction]:
    """Each word in the window around a position predicts the word there."""
    for text, words in enumerate(batch.words.tolist()):
        for place, word, weight in _targets(batch, text):
            for inputs in _window_parts(batch, text, place, config.window):
                if inputs:
                    yield Prediction(inputs, word, weight, text, place, words)


def classifier(batch: Batch, config: Config) -> Iterator[Prediction]:
    """The weighted sum of a text's features predicts its categories, which share its weight."""
    for text, slots in enumerate(batch.categories.tolist()):
        inputs = [
            Input("word", int(feature), float(value))
            for strip in range(len(batch.words))
            if batch.entity[strip] == text
            for feature, value in zip(batch.words[strip], batch.weights[strip], strict=True)
            if feature != PAD
        ]
        categories = [category for category in slots if category != PAD]
        for place, category in enumerate(slots):
            if category != PAD and batch.importance[text]:
                weight = float(batch.importance[text]) / len(categories)
                yield Prediction(inputs, category, weight, text, place, categories)


OWN_TABLES = {"ev": ("entity",), "cv": ("entity", "category")}
"""The rows that a text has to itself, by the first part of the model's name."""

MODELS: dict[str, Callable[[Batch, Config], Iterator[Prediction]]] = {
    "ev-dbow": partial(dbow, tables=OWN_TABLES["ev"]),
    "cv-dbow": partial(dbow, tables=OWN_TABLES["cv"]),
    "ev-dm": partial(dm, tables=OWN_TABLES["ev"]),
    "cv-dm": partial(dm, tables=OWN_TABLES["cv"]),
    "skipgram": skipgram,
    "cbow": partial(dm, tables=()),
    "classifier": classifier,
}


def forward(batch: Batch, config: Config) -> list[Prediction]:
    """Run the configured model."""
    if callable(config.model):
        return list(config.model(batch, config))
    if config.model not in MODELS:
        raise ValueError(f"config.model is {config.model!r}. Choose from: {', '.join(MODELS)}.")
    return list(MODELS[config.model](batch, config))


def own_tables(model: str | Callable) -> tuple[str, ...]:
    """The tables in which a text has rows of its own: none for the word models."""
    return OWN_TABLES.get(str(model).partition("-")[0], ())


def category_nodes(batch: Batch) -> Int[np.ndarray, "texts slots levels"]:
    """The nodes of each of a text's categories, from the top of the tree down, then `PAD`."""
    if batch.ancestors is None:
        raise ValueError("The batch has no category tree. Give make_noise(..., ancestors=...).")
    nodes = np.full((*batch.categories.shape, batch.ancestors.shape[1]), PAD)
    for place, category in np.ndenumerate(batch.categories):
        if category != PAD:
            nodes[place] = batch.ancestors[category]
    return nodes


def _targets(batch: Batch, text: int) -> Iterator[tuple[int, int, float]]:
    """The place, id and weight of each word that is predicted."""
    for place, word in enumerate(batch.words[text].tolist()):
        weight = float(batch.weights[text, place]) * float(batch.importance[text])
        if word != PAD and weight:
            yield place, word, weight


def _own_parts(batch: Batch, text: int, tables: tuple[str, ...]) -> list[list[Input]]:
    """The entity's row, and the mean of the categories' rows. A missing part is empty."""
    ids = {"entity": [int(batch.entity[text])], "category": batch.categories[text].tolist()}
    parts = []
    for table in tables:
        rows = [row for row in ids[table] if row != PAD]
        parts.append([Input(table, row, 1 / len(rows)) for row in rows])
    return parts


def _window_parts(batch: Batch, text: int, centre: int, window: int) -> list[list[Input]]:
    """The word at each offset, left to right. It is empty out of reach and outside the text."""
    words, reach = batch.words[text].tolist(), batch.reach[text, centre]
    parts = []
    for offset in [*range(-window, 0), *range(1, window + 1)]:
        place = centre + offset
        seen = abs(offset) <= reach and 0 <= place < len(words) and words[place] != PAD
        parts.append([Input("word", words[place])] if seen else [])
    return parts


def _pool(parts: list[list[Input]], config: Config) -> list[Input]:
    """Add the parts, average those that exist, or give each its own slot."""
    if config.pooling == "sum":
        return [term for part in parts for term in part]
    if config.pooling == "mean":
        count = sum(1 for part in parts if part)
        return [term._replace(share=term.share / count) for part in parts for term in part]
    if config.pooling == "concat":
        return [term._replace(slot=slot) for slot, part in enumerate(parts) for term in part]
    raise ValueError(f"config.pooling is {config.pooling!r}. Choose from: sum, mean, concat.")
