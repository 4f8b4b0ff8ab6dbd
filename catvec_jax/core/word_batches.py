"""Blocks for a model that predicts words: strips of word ids, in a few widths."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int

from catvec_jax.core.blocks import Block, block_steps, stack
from catvec_jax.core.config import Config
from catvec_jax.core.dataset import Dataset
from catvec_jax.core.ragged import Ragged, bag_of_words
from catvec_jax.core.strips import Strips, cheapest, choose_widths, cut_bags, cut_windows
from catvec_jax.core.types import PAD, Chunk

COMPILE_SLOTS = 8_000_000
"""Compiling a step takes as long as this many slots of DBOW with negative sampling, at 128
dimensions and in one lane."""


def halo(config: Config) -> int:
    """The context that a model needs around a word. With none, the order of words is free."""
    return config.window if config.architecture.windows else 0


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
        devices: int,
        store: Any,
    ) -> None:
        self.lanes, self._steps = lanes, block_steps(slots, devices)
        self._rows, self._slots, self._shards = data, slots, store
        self._slots_per_row = max(int(data.categories.lengths.max()), 1)
        self._config, self._total = config, 0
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

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        size = self._steps
        for shard in rng.permutation(len(self._shards)).tolist():
            parts = []
            for strips in self._by_width(shard):
                order, count = rng.permutation(len(strips.ids)), self._strips_in_step(strips)
                lane = self._rows.entity[strips.text[order]] % self.lanes
                lanes = [order[lane == n] for n in range(self.lanes)]
                for at in range(0, max(map(len, lanes)), size * count):
                    places = [
                        stack(own[at : at + size * count], (size, count), -1) for own in lanes
                    ]
                    parts.append((strips, places))
            for part in rng.permutation(len(parts)):
                strips, places = parts[part]
                slots = (np.stack(places) >= 0).sum(-1) * strips.ids.shape[1]
                yield Block([self._chunks(strips, p) for p in places], slots / self._total)

    def _by_width(self, shard: int) -> list[Strips]:
        arrays = self._shards[shard]
        return [Strips(*arrays[at : at + 3]) for at in range(0, len(arrays), 3)]

    def _strips_in_step(self, strips: Strips) -> int:
        groups = self._config.shared[0] if self._config.shared else 1
        return -(-self._slots // (strips.ids.shape[1] * groups)) * groups

    def _chunks(self, strips: Strips, places: Int[np.ndarray, "steps strips"]) -> Chunk:
        ids, weights, row = (array.take(places, axis=0) for array in strips)
        categories = self._rows.categories.take(row.ravel()).padded(self._slots_per_row, PAD)
        categories = categories.reshape(*row.shape, -1)
        entity = self._rows.entity[row] // self.lanes
        importance, spare = self._rows.importance[row], places < 0
        ids[spare], entity[spare], categories[spare] = PAD, PAD, PAD
        weights[spare], importance[spare] = 0, 0
        return Chunk(ids, weights, entity, categories, importance)
