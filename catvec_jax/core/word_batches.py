"""Blocks for a model that predicts words: strips of word ids, in a few widths."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Int

from catvec_jax.core.blocks import Block, block_steps, stack
from catvec_jax.core.config import Config
from catvec_jax.core.dataset import Dataset
from catvec_jax.core.identity import builtin_equivalent
from catvec_jax.core.ragged import Ragged, bag_of_words, batches_of
from catvec_jax.core.strips import Strips, cheapest, choose_widths, cut_bags, cut_windows
from catvec_jax.core.trees import path_tiles
from catvec_jax.core.types import PAD, Chunk

COMPILE_SLOTS = 8_000_000
"""Compiling a step takes as long as this many slots of DBOW with negative sampling, at 128
dimensions and in one lane."""


def halo(config: Config) -> int:
    """The context that a model needs around a word. With none, the order of words is free."""
    return config.window if config.architecture.windows else 0


def with_tiles(config: Config, tiles: int) -> Config:
    """Given the tiles of a batch's words. A user's function may ask for more, and is checked."""
    return replace(config, tiles=tiles, tiles_suffice=all(builtin_equivalent(config)))


def _width_price(config: Config) -> float:
    """How many slots of padding one more width must save to be worth compiling.

    A slot of hierarchical softmax takes twice as long as one of negative sampling. A slot with
    windows takes three times, and counts as six, since later runs find the code in their cache.
    """
    slower = 6 if halo(config) else 2 if config.needs_tree else 1
    return COMPILE_SLOTS / (slower * max(config.dim / 128, 1))


class Cutter:
    """Texts as a model's strips hold them."""

    def __init__(self, texts: Ragged, config: Config, merge: bool = True) -> None:
        """With `merge`, a word that a DBOW text repeats takes one slot, weighted by its count."""
        self._texts, self._halo, self._bags = texts, halo(config), None
        self.lengths = texts.lengths
        if merge and not self._halo:
            self._bags = bag_of_words(texts, int(texts.values.max(initial=0)) + 1)
            self.lengths = np.diff(self._bags.indptr)

    def cut(self, rows: Int[np.ndarray, " rows"], width: int) -> Strips:
        if self._bags is None:
            return cut_windows(self._texts.take(rows), width, self._halo, PAD)
        return cut_bags(self._bags[rows], width, PAD)


class WordFeed:
    """Cuts each text once, at the strip width that suits it. The arguments are `batches`'s."""

    def __init__(
        self,
        data: Dataset,
        config: Config,
        slots: int,
        epochs: int,
        merge: bool,
        widest: int,
        lanes: int,
        store: Any,
    ) -> None:
        self.lanes = lanes
        self._rows, self._slots, self._shards = data, slots, store
        self._slots_per_row = max(int(data.categories.lengths.max()), 1)
        self._config, self._total, self._word_tiles = config, 0, np.zeros(0, int)
        if data.tree is not None and config.needs_tree:
            tiles = path_tiles(np.asarray(data.tree.nodes), config.dense_nodes)
            self._word_tiles = np.pad(np.asarray(tiles, np.int32), (0, 1))
        self._widths: list[int] = []
        for index, texts in data.shards:
            cutter = Cutter(texts, config, merge)
            if not self._widths:
                price = _width_price(config) * lanes * len(index) / (epochs * len(data.entity))
                self._widths = choose_widths(cutter.lengths, halo(config), price, widest)
            choice, arrays = cheapest(cutter.lengths, self._widths, halo(config)), []
            for number, width in enumerate(self._widths):
                chosen = np.flatnonzero(choice == number)
                ids, weights, text = cutter.cut(chosen, width)
                arrays += [ids, weights, index[chosen][text].astype(np.int32)]
                self._total += ids.size
            self._shards.append(arrays)
        self._configs = list(map(self._configure, self._by_width(0)))

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        size = block_steps(self._slots)
        for shard in rng.permutation(len(self._shards)):
            parts = []
            for strips, config in zip(self._by_width(shard), self._configs, strict=True):
                order = rng.permutation(len(strips.ids))
                lane = self._rows.entity[strips.text[order]] % self.lanes
                lanes = self._steps(strips, [order[lane == n] for n in range(self.lanes)], config)
                for at in range(0, max(map(len, lanes)), size):
                    places = [stack(steps[at : at + size], (size,), -1) for steps in lanes]
                    parts.append((strips, places, config))
            for part in rng.permutation(len(parts)):
                strips, places, config = parts[part]
                slots = (np.stack(places) >= 0).sum(-1) * strips.ids.shape[1]
                yield Block([self._chunks(strips, p) for p in places], slots / self._total, config)

    def _by_width(self, shard: int) -> list[Strips]:
        arrays = self._shards[shard]
        return [Strips(*arrays[at : at + 3]) for at in range(0, len(arrays), 3)]

    def _strips_in_step(self, strips: Strips) -> int:
        groups = self._config.shared[0] if self._config.shared else 1
        return -(-self._slots // (strips.ids.shape[1] * groups)) * groups

    def _tiles_of(self, strips: Strips) -> Int[np.ndarray, " strips"]:
        return self._word_tiles.take(strips.ids, mode="clip").sum(1, where=strips.weights > 0)

    def _configure(self, strips: Strips) -> Config:
        """Under hierarchical softmax, a step has room for average paths, or any one strip's."""
        if not len(self._word_tiles):
            return self._config
        mean = self._tiles_of(strips).sum() / max(len(strips.ids), 1)
        most = self._word_tiles.max() * strips.ids.shape[1]
        room = max(mean * self._strips_in_step(strips), most)
        return with_tiles(self._config, int(room) // 16 * 16 + 16)

    def _steps(
        self, strips: Strips, orders: list[Int[np.ndarray, " _some"]], config: Config
    ) -> list[Int[np.ndarray, "_steps strips"]]:
        """Each lane's strips by step, and -1 in spare places. Long paths end a step early."""
        count = self._strips_in_step(strips)
        if config.tiles is None:
            return [stack(order, (-(-len(order) // count), count), -1) for order in orders]
        tiles = self._tiles_of(strips)
        steps = (Ragged(order, batches_of(tiles[order], config.tiles, count)) for order in orders)
        return [lane.padded(count, -1) for lane in steps]

    def _chunks(self, strips: Strips, places: Int[np.ndarray, "steps strips"]) -> Chunk:
        ids, weights, row = (array.take(places, axis=0) for array in strips)
        categories = self._rows.categories.take(row.ravel()).padded(self._slots_per_row, PAD)
        categories = categories.reshape(*row.shape, -1)
        entity = self._rows.entity[row] // self.lanes
        importance, spare = self._rows.importance[row], places < 0
        ids[spare], entity[spare], categories[spare] = PAD, PAD, PAD
        weights[spare], importance[spare] = 0, 0
        return Chunk(ids, weights, entity, categories, importance)
