"""From texts of word ids to shuffled chunks of one shape, many steps at a time. On the host."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.core.config import Config
from catvec_jax.core.ragged import Ragged, bag_of_words, batches_of, round_up
from catvec_jax.core.strips import Strips, cheapest, choose_widths, cut_bags, cut_windows
from catvec_jax.core.trees import path_tiles
from catvec_jax.core.types import PAD, Chunk, Tree

COMPILE_SLOTS = 8_000_000
"""Compiling a step takes as long as this many slots of DBOW with negative sampling, at 128
dimensions and in one lane."""


class Block(NamedTuple):
    """Each lane's stacked chunks, and the share of an epoch that each is: 0 for a spare step."""

    chunks: list[Chunk]
    shares: Float[np.ndarray, "lanes steps"]
    config: Config


class Feed(Protocol):
    lanes: int

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        """One epoch. It depends on `rng` alone."""


class Rows(NamedTuple):
    """What a step needs to know of each row, besides its text."""

    entity: Int[np.ndarray, " rows"]
    categories: Ragged
    importance: Float[np.ndarray, " rows"]


def block_steps(slots: int) -> int:
    """Steps to a block: enough that a call from Python costs nothing beside them."""
    return min(max(2**17 // round_up(slots), 8), 64)


def stack(values: np.ndarray, shape: tuple[int, ...], fill: float) -> np.ndarray:
    """Split the first axis into `shape`, filling what is missing."""
    missing = int(np.prod(shape)) - len(values)
    if missing:
        values = np.concatenate([values, np.full((missing, *values.shape[1:]), fill, values.dtype)])
    return values.reshape(*shape, *values.shape[1:])


def halo(config: Config) -> int:
    """The context that a model needs around a word. With none, the order of words is free."""
    return 0 if config.model in ("cv-dbow", "ev-dbow") else config.window


def _width_price(config: Config) -> float:
    """The padding that one more width must save to repay its compilation, in this model's slots.

    With windows, it need repay only half: one run then breaks even, and later ones gain a third.
    """
    slower = 6 if halo(config) else 2 if config.output == "hs" else 1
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


class TextFeed:
    """Strips of words for the thesis's models. Texts go to the strip width that suits them."""

    def __init__(
        self,
        shards: Iterable[tuple[Int[np.ndarray, " _rows"], Ragged]],
        rows: Rows,
        config: Config,
        tree: Tree | None,
        slots: int,
        epochs: int,
        gentle: bool = False,
        lanes: int = 1,
        store: Any = None,
    ) -> None:
        """`gentle` strips are narrow and merge no words, so that plain SGD takes small steps.

        `store` is a list for the cut shards, which may keep them on disk.
        """
        self.lanes = lanes
        self._rows, self._slots, self._shards = rows, slots, [] if store is None else store
        self._slots_per_row = max(int(rows.categories.lengths.max()), 1)
        self._config, self._total, self._word_tiles = config, 0, np.zeros(0, int)
        if tree is not None and isinstance(config.model, str):  # a user's model may ask for more
            tiles = path_tiles(np.asarray(tree.nodes), config.dense_nodes)
            self._word_tiles = np.asarray(tiles, np.int32)
        self._widths: list[int] = []
        for index, texts in shards:
            cutter = Cutter(texts, config, not gentle)
            if not self._widths:
                price = _width_price(config) * lanes * len(index) / (epochs * len(rows.entity))
                widest = 8 if gentle else 64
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
        return replace(self._config, tiles=int(room) // 16 * 16 + 16)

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
        categories, entity = (
            categories.reshape(*row.shape, -1),
            self._rows.entity[row] // self.lanes,
        )
        importance, spare = self._rows.importance[row], places < 0
        ids[spare], entity[spare], categories[spare] = PAD, PAD, PAD
        weights[spare], importance[spare] = 0, 0
        return Chunk(ids, weights, entity, categories, importance)


def epoch_blocks(
    feed: Feed, seed: int, epoch: int, epochs: int, cooldown: int | None = None
) -> Iterator[tuple[Block, Float[np.ndarray, "lanes steps"], float]]:
    """An epoch's blocks, each with its steps' scales of the rate and the epochs done after it.

    The scale falls linearly to zero over the last `cooldown` epochs, or over all of them.
    """
    done = float(epoch)
    for block in feed.blocks(np.random.default_rng([seed, epoch])):
        shares = block.shares.sum(0)
        times, done = done + np.cumsum(shares) - shares, done + shares.sum()
        scales = np.clip((epochs - times) / (cooldown or epochs), 1e-4, 1)
        yield block, np.where(block.shares > 0, scales, 0).astype(np.float32), done
