"""Timing one member's training, or its step alone, on rows that are already tokenised."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import jax
import numpy as np

from catvec_jax import Control, Model, Settings, core
from catvec_jax.training import classifier_plan, layout, vector_plan
from catvec_jax.training.configs import classifies, member_configs
from catvec_jax.training.encoding import encode_features, encode_words
from catvec_jax.training.members import train_members
from catvec_jax.training.runner import runner
from catvec_jax.training.start import prepare
from catvec_jax.training.state import choose_optimizer, start_state


class Prepared:
    def __init__(self, texts: list[Any], categories: list[Any], shard: bool = False) -> None:
        self.stage = prepare(texts, {"categories": categories}, Control(shard=shard))

    def train(
        self, between: Callable[[], object] = lambda: None, **options: Any
    ) -> tuple[Model, list[float]]:
        """The model, and the seconds that each epoch took. `between` runs after each, untimed.

        The first counts the vocabulary, the batches and compilation, which starts from nothing.
        """
        jax.clear_caches()
        seconds, began = [], time.perf_counter()

        def note(_: Any) -> None:
            nonlocal began
            seconds.append(time.perf_counter() - began)
            between()
            began = time.perf_counter()

        control = replace(self.stage.control, on_epoch=note)
        run = replace(self.stage, settings=Settings(**options), control=control, encodings=(False,))
        return Model(**train_members(run)[0].fields()), seconds


class Steps:
    """A model's compiled steps, and its blocks, with `size` words or texts for each device."""

    def __init__(self, prepared: Prepared, model: str, size: int, devices: int = 0) -> None:
        """Given `devices`, the blocks are cut for so many, and must not be run."""
        stage = replace(prepared.stage, settings=Settings(model=model, min_count=2))
        config: Any = member_configs(stage.settings)[0]
        if classifies(config):
            data, rates, frozen = encode_features(stage, None), classifier_plan.RATES, ("output",)
            sizes = data.sizes._replace(words=layout.capacity(data.sizes.words, stage.mesh))
        else:
            config, frozen = vector_plan.with_sampling(config, stage, size), ()
            data, rates = encode_words(stage, None, config.needs_tree), vector_plan.rates(config, 5)
            sizes = core.Sizes(*(layout.capacity(count, stage.mesh) for count in data.sizes))
        self.data, self.config = replace(data, sizes=sizes), config
        self.batches = core.batches(self.data, config, size=size, devices=devices or stage.devices)
        optimizer = choose_optimizer(stage.settings, rates, config)
        self._state = start_state(config, sizes, optimizer, stage, {}, frozen=frozen)
        self._run = runner(self._state, config, optimizer, stage.mesh)
        self._shared = layout.everywhere(self.data.noise, stage.mesh), {}

    def blocks(self, most: int | None = None) -> Iterator[tuple[core.Chunk, np.ndarray]]:
        return islice(self.batches, most)

    def rate(self, blocks: Any) -> float:
        """Targets a second. As in training, the host makes a block while the last one runs."""
        infos, key, began = [], jax.random.key(0), time.perf_counter()
        for chunks, scales in blocks:
            self._state, info = self._run(self._state, key, chunks, scales, *self._shared)
            infos.append(info)
            jax.block_until_ready(infos[-2:-1])
        return sum(float(info.weight) for info in infos) / (time.perf_counter() - began)
