"""From a dataset to shuffled blocks of chunks, epoch after epoch. On the host."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from jaxtyping import Float

from catvec_jax.core.blocks import Block
from catvec_jax.core.config import Config
from catvec_jax.core.dataset import Dataset
from catvec_jax.core.feature_batches import FeatureFeed
from catvec_jax.core.types import Chunk
from catvec_jax.core.word_batches import WordFeed


@dataclass(frozen=True, repr=False)
class Batches:
    """Yields the `chunks` and `scales` of `run`, for every epoch. Each pass yields the same."""

    feed: WordFeed | FeatureFeed
    config: Config
    epochs: int
    seed: int
    cooldown: int | None

    def __iter__(self) -> Iterator[tuple[Chunk, Float[np.ndarray, " steps"]]]:
        for number in range(self.epochs):
            for block, scales, _ in self.epoch(number, self.epochs):
                yield from zip(block.chunks, scales, strict=True)

    def epoch(
        self, number: int, epochs: int
    ) -> Iterator[tuple[Block, Float[np.ndarray, "lanes steps"], float]]:
        """One epoch's blocks, each with its scales and the epochs that are done after it.

        `epochs` is where training will end, which early stopping may bring forward.
        """
        done, falling = float(number), epochs if self.cooldown is None else self.cooldown
        for block in self.feed.blocks(np.random.default_rng([self.seed, number])):
            shares = block.shares.sum(0)
            times, done = done + np.cumsum(shares) - shares, done + shares.sum()
            scales = np.clip((epochs - times) / falling, 1e-4, 1) if falling else 1
            yield block, np.where(block.shares > 0, scales, 0).astype(np.float32), done


def batches(
    data: Dataset,
    config: Config,
    epochs: int = 1,
    *,
    seed: int = 0,
    size: int | None = None,
    cooldown: int | None = None,
    merge: bool = True,
    widest: int = 64,
    lanes: int = 1,
    devices: int = 1,
    store: Any = None,
) -> Batches:
    """Cut the texts into strips for the config's model, and shuffle them anew in each epoch.

    Args:
        size: Words a step, or texts for a model that predicts categories. By default, up to
            1,024 words or 64 texts, and few enough for 16 steps an epoch.
        cooldown: The last epochs, over which the scale falls linearly to zero. By default all,
            and 0 keeps it at 1.
        merge: In a bag of words, a repeated word takes one slot, weighted by its count.
        widest: No strip of words is wider, unless its windows need it.
        lanes: Deal the entities to this many lanes, each with an entity table of its own.
        devices: A step takes a chunk for each of this many, so a block has a multiple of them.
        store: A list for the cut shards, which may keep them on disk.
    """
    if not isinstance(data, Dataset):
        raise ValueError(f"data is a {type(data).__name__}. Give the result of catvec_jax.encode.")
    for name, value, least in (("epochs", epochs, 1), ("size", size, 1), ("cooldown", cooldown, 0)):
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise ValueError(f"{name} is {value!r}. Give a whole number from {least}.")
    if data.featured != (config.architecture.predicts == "categories"):
        raise ValueError(
            f"The model predicts {config.architecture.predicts}, and the data holds "
            f"{'features' if data.featured else 'words'}. "
            f"Use encode(..., features={not data.featured})."
        )
    store = [] if store is None else store
    if data.featured:
        size = size or step_size(len(data.categories), 4, 64)
        return Batches(FeatureFeed(data, size, devices, store), config, epochs, seed, cooldown)
    size = size or step_size(int(data.counts.sum()), 64, 1024)
    feed = WordFeed(data, config, size, epochs, merge, widest, lanes, devices, store)
    return Batches(feed, config, epochs, seed, cooldown)


def step_size(total: int, least: int, most: int) -> int:
    """The power of two that gives an epoch 16 steps or more, held between two bounds."""
    return max(least, min(most, 2 ** int(np.log2(max(total, 1))) // 16))
