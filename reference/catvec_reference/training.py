"""Training on a small corpus, one text a step."""

from collections.abc import Sequence

import numpy as np

from catvec_reference.huffman import huffman
from catvec_reference.optimizers import Optimizer
from catvec_reference.params import init
from catvec_reference.sampling import make_noise
from catvec_reference.step import init_state, make_step, run
from catvec_reference.types import PAD, Chunk, Config, Params, Sizes

Ids = Sequence[Sequence[int]]


def make_chunk(texts: Ids, categories: Ids | None = None) -> Chunk:
    """One strip for each text, whose entity is its position."""
    words = _padded(texts)
    slots = _padded([[]] * len(texts) if categories is None else categories)
    return Chunk(words, 1.0 * (words != PAD), np.arange(len(texts)), slots, np.ones(len(texts)))


def train(
    texts: Ids,
    categories: Ids,
    config: Config,
    optimizer: Optimizer,
    epochs: int = 10,
    subsample: float = 0.0,
    seed: int = 0,
) -> tuple[Params, list[float]]:
    """Learn from each text's word ids and category ids, with a linearly falling rate.

    Each text is its own entity. Returns the tables, and each epoch's mean loss per target.
    """
    if len(texts) != len(categories):
        raise ValueError(
            f"{len(texts)} texts have {len(categories)} lists of categories, not one each."
        )
    if not any(map(len, texts)) or not any(map(len, categories)):
        raise ValueError("There is nothing to learn. Give at least one word and one category.")
    rng, classifier = np.random.default_rng(seed), config.model == "classifier"
    word_counts, category_counts = (
        np.bincount([item for ids in lists for item in ids]) for lists in (texts, categories)
    )
    counts = category_counts if classifier else word_counts
    noise = make_noise(counts, subsample, huffman(counts) if config.output == "hs" else None)
    params = init(rng, config, Sizes(len(word_counts), len(texts), len(category_counts)))
    state = init_state(params, optimizer, frozen=("output",) if classifier else ())
    chunks = [
        make_chunk([words], [own])._replace(entity=np.array([0 if classifier else text]))
        for text, (words, own) in enumerate(zip(texts, categories, strict=True))
    ]
    step, losses = make_step(config, optimizer), []
    for scales in np.linspace(1, 0, epochs * len(texts), endpoint=False).reshape(
        epochs, len(texts)
    ):
        shuffled = [chunks[text] for text in rng.permutation(len(texts))]
        state, info = run(step, state, rng, shuffled, scales.tolist(), noise, config)
        losses.append(info.loss / info.weight if info.weight else 0.0)
    return state.params, losses


def _padded(lists: Ids) -> np.ndarray:
    array = np.full((len(lists), max([1, *map(len, lists)])), PAD)
    for row, ids in enumerate(lists):
        array[row, : len(ids)] = ids
    return array
