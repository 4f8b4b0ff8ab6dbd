"""Chunks for the thesis's models: strips of words."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Int

from catvec_jax import core
from catvec_jax.data.features import bag_of_words
from catvec_jax.data.ragged import Ragged, round_up
from catvec_jax.data.spill import Shards
from catvec_jax.data.strips import Strips, cheapest, choose_widths, cut_bags, cut_windows
from catvec_jax.learning.feeds import Block, Rows, block_steps, stack

COMPILE_SLOTS = 8_000_000
"""Compiling a step takes as long as this many slots of DBOW with negative sampling."""


def halo(config: core.Config) -> int:
    """The context that a model needs around a word. With none, the order of words is free."""
    return 0 if config.model in ("ev-dbow", "cv-dbow") else config.window


def cut(texts: Ragged, width: int, config: core.Config, merge: bool = True) -> Strips:
    """With `merge`, a word that a DBOW text repeats takes one slot, with its count as weight."""
    if halo(config) or not merge:
        return cut_windows(texts, width, halo(config), core.PAD)
    return cut_bags(bag_of_words(texts, int(texts.values.max(initial=0)) + 1), width, core.PAD)


class TextFeed:
    """Strips of words for the thesis's models. Texts go to the strip width that suits them."""

    def __init__(
        self,
        shards: Iterable[tuple[Int[np.ndarray, " _rows"], Ragged]],
        rows: Rows,
        config: core.Config,
        tree: core.Tree | None,
        slots: int,
        epochs: int,
        gentle: bool = False,
    ) -> None:
        """`gentle` strips are narrow and merge no words, so that plain SGD takes small steps."""
        self._rows, self._slots, self._shards = rows, slots, Shards()
        self._slots_per_row = max(int(rows.categories.lengths.max()), 1)
        self._config, self._tree, self._total = config, tree, 0
        self._widths: list[int] = []
        for index, texts in shards:
            lengths = texts.lengths
            if not gentle and not halo(config):
                lengths = np.diff(bag_of_words(texts, int(texts.values.max(initial=0)) + 1).indptr)
            if not self._widths:
                passes = epochs * len(rows.entity) / len(index)
                slower = (3 if halo(config) else 1) * (1 if tree is None else 3)
                price, widest = COMPILE_SLOTS / slower / passes, 8 if gentle else 64
                self._widths = choose_widths(lengths, halo(config), price, widest)
            choice, arrays = cheapest(lengths, self._widths, halo(config)), []
            for number, width in enumerate(self._widths):
                chosen = np.flatnonzero(choice == number)
                strips = cut(texts.take(chosen), width, config, not gentle)
                arrays += [strips.ids, strips.weights, index[chosen][strips.text].astype(np.int32)]
                self._total += strips.ids.size
            self._shards.append(*arrays)
        self._configs = [self._configure(ids) for ids in self._shards[0][::3]]

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        for shard in rng.permutation(len(self._shards)):
            arrays, parts = self._shards[shard], []
            for number, width in enumerate(self._widths):
                order = rng.permutation(len(arrays[3 * number]))
                size = block_steps(self._slots) * self._strips(width)
                parts += [(number, order[at : at + size]) for at in range(0, len(order), size)]
            for part in rng.permutation(len(parts)):
                number, order = parts[part]
                ids, weights, row = (a.take(order, axis=0) for a in arrays[3 * number :][:3])
                yield self._block(ids, weights, row, self._configs[number])

    def _strips(self, width: int) -> int:
        groups = self._groups()
        return -(-self._slots // (width * groups)) * groups

    def _groups(self) -> int:
        return self._config.shared[0] if self._config.shared else 1

    def _configure(self, ids: Int[np.ndarray, "strips width"]) -> core.Config:
        """Under hierarchical softmax, leave room for all but the rarest batch of paths."""
        if self._tree is None:
            return self._config
        self._tiles = np.append(
            core.path_tiles(np.asarray(self._tree.nodes), self._config.dense_nodes), 0
        )
        tiles, strips = self._tiles.take(ids, mode="clip").sum(1), self._strips(ids.shape[1])
        room = tiles.mean() * strips + 5 * tiles.std() * strips**0.5 if len(ids) else 0
        return replace(self._config, tiles=int(room) // 32 * 32 + 32)

    def _block(self, ids: Any, weights: Any, row: Any, config: core.Config) -> Block:
        shape = block_steps(self._slots), self._strips(ids.shape[1])
        categories = self._rows.categories.take(row).padded(self._slots_per_row, core.PAD)
        chunks = core.Chunk(
            stack(ids, shape, core.PAD),
            stack(weights, shape, 0),
            stack(self._rows.entity[row], shape, core.PAD),
            stack(categories, shape, core.PAD),
            stack(self._rows.importance[row], shape, 0),
        )
        if config.tiles:
            needed = int(self._tiles.take(np.asarray(chunks.words), mode="clip").sum((1, 2)).max())
            config = config if needed <= config.tiles else replace(config, tiles=round_up(needed))
        strips = np.clip(len(ids) - np.arange(shape[0]) * shape[1], 0, shape[1])
        return Block(chunks, strips * ids.shape[1] / self._total, config)
