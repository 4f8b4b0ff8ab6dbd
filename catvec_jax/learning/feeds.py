"""Shuffled, fixed-shape chunks of a corpus, many steps at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax import core
from catvec_jax.data.features import bag_of_words
from catvec_jax.data.ragged import Ragged, batches_of, round_up, spans
from catvec_jax.data.spill import Shards
from catvec_jax.data.strips import Strips, cheapest, choose_widths, cut_bags, cut_windows

COMPILE_SLOTS = 8_000_000
"""Compiling a step takes as long as this many slots of DBOW with negative sampling."""


class Block(NamedTuple):
    """Stacked chunks, and the share of an epoch that each is. Spare steps have a share of 0."""

    chunks: core.Chunk
    shares: Float[np.ndarray, " steps"]
    config: core.Config


class Feed(Protocol):
    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        """One epoch. It depends on `rng` alone."""


class Rows(NamedTuple):
    """What a step needs to know of each row, besides its text."""

    entity: Int[np.ndarray, " rows"]
    categories: Ragged
    importance: Float[np.ndarray, " rows"]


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
        merge: bool = True,
    ) -> None:
        self._rows, self._slots, self._shards = rows, slots, Shards()
        self._slots_per_row = max(int(rows.categories.lengths.max()), 1)
        self._config, self._tree, self._total = config, tree, 0
        self._widths: list[int] = []
        for index, texts in shards:
            lengths = texts.lengths
            if merge and not halo(config):
                lengths = np.diff(bag_of_words(texts, int(texts.values.max(initial=0)) + 1).indptr)
            if not self._widths:
                passes = epochs * len(rows.entity) / len(index)
                slower = (3 if halo(config) else 1) * (1 if tree is None else 3)
                self._widths = choose_widths(lengths, halo(config), COMPILE_SLOTS / slower / passes)
            choice, arrays = cheapest(lengths, self._widths, halo(config)), []
            for number, width in enumerate(self._widths):
                chosen = np.flatnonzero(choice == number)
                strips = cut(texts.take(chosen), width, config, merge)
                arrays += [strips.ids, strips.weights, index[chosen][strips.text].astype(np.int32)]
                self._total += strips.ids.size
            self._shards.append(*arrays)
        self._configs = [self._configure(ids) for ids in self._shards[0][::3]]

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        for shard in rng.permutation(len(self._shards)):
            arrays, parts = self._shards[shard], []
            for number, width in enumerate(self._widths):
                order = rng.permutation(len(arrays[3 * number]))
                size = _steps(self._slots) * self._strips(width)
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
        shape = _steps(self._slots), self._strips(ids.shape[1])
        categories = self._rows.categories.take(row).padded(self._slots_per_row, core.PAD)
        chunks = core.Chunk(
            _stack(ids, shape, core.PAD),
            _stack(weights, shape, 0),
            _stack(self._rows.entity[row], shape, core.PAD),
            _stack(categories, shape, core.PAD),
            _stack(self._rows.importance[row], shape, 0),
        )
        if config.tiles:
            needed = int(self._tiles.take(np.asarray(chunks.words), mode="clip").sum((1, 2)).max())
            config = config if needed <= config.tiles else replace(config, tiles=round_up(needed))
        strips = np.clip(len(ids) - np.arange(shape[0]) * shape[1], 0, shape[1])
        return Block(chunks, strips * ids.shape[1] / self._total, config)


class BagFeed:
    """Features for the classifier. Dropout takes whole strips, so it saves the step their work."""

    def __init__(
        self,
        shards: Iterable[tuple[Int[np.ndarray, " _rows"], sparse.csr_array]],
        rows: Rows,
        config: core.Config,
        sizes: core.Sizes,
        texts: int,
    ) -> None:
        self._rows, self._config, self._shards = rows, config, Shards()
        self._slots_per_row = int(rows.categories.lengths.max())
        self._holder = None
        if sizes.categories > core.CANDIDATES:
            self._holder = np.full(sizes.words + 1, core.PAD, np.int32)
        width, strips, self._total = 0, 0, 0
        for index, bags in shards:
            width = width or (8 if bags.nnz > 64 * len(index) else 4)
            ids, values, text = cut_bags(bags, width, core.PAD)
            counts = np.bincount(text, minlength=len(index))
            self._shards.append(ids, values, counts, index)
            self._note_holders(self._holder, ids, index[text])
            strips, self._total = strips + _kept(counts).sum(), self._total + len(index)
        self._strips = _coarse(max(texts * strips / self._total, 8))
        self._texts = texts + texts // 4

    def blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        holder = None if self._holder is None else self._holder.copy()
        for shard in rng.permutation(len(self._shards)):
            ids, values, counts, index = self._shards[shard]
            order = rng.permutation(len(index))
            starts, counts = (np.cumsum(counts) - counts)[order], counts[order]
            kept = np.minimum(_kept(counts), self._strips)
            text = np.repeat(np.arange(len(order)), kept)
            turn = spans(rng.integers(np.maximum(counts, 1)), kept)
            source = starts[text] + turn % counts[text]
            gain = (counts / np.maximum(kept, 1)).astype(np.float32)[text, None]
            strips = Strips(ids.take(source, axis=0), values.take(source, axis=0) * gain, text)
            rivals = None if holder is None else self._rivals(holder, strips, index[order], rng)
            cuts, steps = batches_of(kept, self._strips, self._texts), _steps(self._strips * 4)
            for at in range(0, len(cuts) - 1, steps):
                yield self._block(strips, rivals, index[order], cuts[at : at + steps + 1], steps)

    def _block(self, strips: Strips, rivals: Any, row: Any, cuts: Any, steps: int) -> Block:
        bounds = strips.text.searchsorted(cuts)
        strip = bounds[:-1, None] + np.arange(self._strips)[None]
        text = cuts[:-1, None] + np.arange(self._texts)[None]
        spare_strip, spare_text = strip >= bounds[1:, None], text >= cuts[1:, None]

        def place(values: Any, index: Any, spare: Any, fill: float) -> Any:
            placed = values.take(index, axis=0, mode="clip")
            placed[spare] = fill
            return _stack(placed, (steps,), fill)

        own = row[cuts[0] : cuts[-1]]
        categories = self._rows.categories.take(own).padded(self._slots_per_row, core.PAD)
        owner = strips.text.take(strip, mode="clip") - cuts[:-1, None]
        chunks = core.Chunk(
            place(strips.ids, strip, spare_strip, core.PAD),
            place(strips.weights, strip, spare_strip, 0),
            _stack(np.where(spare_strip, core.PAD, owner).astype(np.int32), (steps,), core.PAD),
            place(categories, text - cuts[0], spare_text, core.PAD),
            place(self._rows.importance[own], text - cuts[0], spare_text, 0),
            None
            if rivals is None
            else place(rivals, text, spare_text, core.PAD).reshape(steps, -1),
        )
        return Block(chunks, _stack(np.diff(cuts) / self._total, (steps,), 0), self._config)

    def _rivals(self, holder: Any, strips: Strips, row: Any, rng: np.random.Generator) -> Any:
        """Hard negatives: the categories of other texts that have one of a text's features.

        Half are looked up before this shard's texts are noted, to meet other shards' too.
        """
        bounds = strips.text.searchsorted(np.arange(len(row) + 1))
        strip = bounds[:-1, None] + (rng.random((len(row), 8)) * np.diff(bounds)[:, None]).astype(
            int
        )
        drawn = strips.ids.take(
            strip * strips.ids.shape[1] + rng.integers(strips.ids.shape[1], size=strip.shape),
            mode="clip",
        )
        before = holder.take(drawn[:, :4], mode="clip")
        self._note_holders(holder, strips.ids, row[strips.text])
        return np.hstack([before, holder.take(drawn[:, 4:], mode="clip")])

    def _note_holders(self, holder: Any, ids: Any, row: Any) -> None:
        if holder is not None:
            categories = self._rows.categories
            holder[np.minimum(ids, len(holder) - 1)] = categories.values[
                categories.offsets[row], None
            ]
            holder[-1] = core.PAD


def _kept(strips: Int[np.ndarray, " texts"]) -> Int[np.ndarray, " texts"]:
    """How many of a text's strips an epoch sees: 60 %, and less of a text with over 16."""
    return np.ceil(0.6 * np.minimum(strips, np.sqrt(16 * strips))).astype(int)


def _steps(slots: int) -> int:
    """Steps to a block: enough that a call from Python costs nothing beside them."""
    return min(max(2**17 // round_up(slots), 8), 64)


def _coarse(size: float) -> int:
    """The nearest of 2, 3, 4, 6, 8, 12..."""
    power = 2 ** int(np.log2(size))
    return min((power, power * 3 // 2, power * 2), key=lambda option: abs(option - size))


def _stack(values: np.ndarray, shape: tuple[int, ...], fill: float) -> np.ndarray:
    """Split the first axis into `shape`, filling what is missing."""
    missing = int(np.prod(shape)) - len(values)
    if missing:
        values = np.concatenate([values, np.full((missing, *values.shape[1:]), fill, values.dtype)])
    return values.reshape(*shape, *values.shape[1:])
