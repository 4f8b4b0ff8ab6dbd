"""Blocks for a model that predicts categories: strips of weighted features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int

from catvec_jax.core.blocks import Block, block_steps, stack
from catvec_jax.core.dataset import Dataset
from catvec_jax.core.ragged import batches_of, spans
from catvec_jax.core.sampling import CANDIDATES
from catvec_jax.core.strips import Strips, cut_bags
from catvec_jax.core.types import PAD, Chunk


class FeatureFeed:
    """An epoch sees only some of a text's strips. That is dropout, and it saves the step work."""

    lanes = 1

    def __init__(self, data: Dataset, texts: int, devices: int, store: Any) -> None:
        self._rows, self._shards = data, store
        self._slots_per_row = int(data.categories.lengths.max())
        self._holder = None
        """For each feature, the category of the latest text that had it."""
        if data.sizes.categories > CANDIDATES:
            self._holder = np.full(data.sizes.words + 1, PAD, np.int32)
        width, strips, self._total = 0, 0, 0
        for index, bags in data.shards:
            width = width or (8 if bags.nnz > 64 * len(index) else 4)
            ids, values, text = cut_bags(bags, width, PAD)
            counts = np.bincount(text, minlength=len(index))
            self._shards.append([ids, values, counts, index])
            self._note_holders(self._holder, ids, index[text])
            strips, self._total = strips + _kept(counts).sum(), self._total + len(index)
        self._strips = _coarse(max(texts * strips / self._total, 8))
        self._texts, self._steps = texts + texts // 4, block_steps(self._strips * 4, devices)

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
            cuts, steps = batches_of(kept, self._strips, self._texts), self._steps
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
            return stack(placed, (steps,), fill)

        own = row[cuts[0] : cuts[-1]]
        categories = self._rows.categories.take(own).padded(self._slots_per_row, PAD)
        owner = strips.text.take(strip, mode="clip") - cuts[:-1, None]
        if rivals is not None:
            rivals = place(rivals, text, spare_text, PAD).reshape(steps, -1)
        chunks = Chunk(
            place(strips.ids, strip, spare_strip, PAD),
            place(strips.weights, strip, spare_strip, 0),
            stack(np.where(spare_strip, PAD, owner).astype(np.int32), (steps,), PAD),
            place(categories, text - cuts[0], spare_text, PAD),
            place(self._rows.importance[own], text - cuts[0], spare_text, 0),
            rivals,
        )
        return Block([chunks], stack(np.diff(cuts) / self._total, (1, steps), 0))

    def _rivals(self, holder: Any, strips: Strips, row: Any, rng: np.random.Generator) -> Any:
        """Hard negatives: the categories of other texts that have one of a text's features.

        Half are looked up before this shard's texts are noted, to meet other shards' too.
        """
        bounds = strips.text.searchsorted(np.arange(len(row) + 1))
        entries = bounds[:, None] * strips.ids.shape[1]
        within = (rng.random((len(row), 8)) * (entries[1:] - entries[:-1])).astype(int)
        drawn = strips.ids.take(entries[:-1] + within, mode="clip")
        before = holder.take(drawn[:, :4], mode="clip")
        self._note_holders(holder, strips.ids, row[strips.text])
        return np.hstack([before, holder.take(drawn[:, 4:], mode="clip")])

    def _note_holders(self, holder: Any, ids: Any, row: Any) -> None:
        if holder is not None:
            named = self._rows.categories
            holder[np.minimum(ids, len(holder) - 1)] = named.values[named.offsets[row], None]
            holder[-1] = PAD


def _kept(strips: Int[np.ndarray, " texts"]) -> Int[np.ndarray, " texts"]:
    """How many of a text's strips an epoch sees: 60 %, and less of a text with over 16."""
    return np.ceil(0.6 * np.minimum(strips, np.sqrt(16 * strips))).astype(int)


def _coarse(size: float) -> int:
    """The nearest of 2, 3, 4, 6, 8, 12..."""
    power = 2 ** int(np.log2(size))
    return min((power, power * 3 // 2, power * 2), key=lambda option: abs(option - size))
