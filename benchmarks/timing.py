"""Timing the training of one member by itself, on rows that are already tokenised."""

import time
from dataclasses import replace
from typing import Any

import jax

from catvec_jax import Control, Model, Settings
from catvec_jax.training.members import train_members
from catvec_jax.training.start import prepare


class Prepared:
    def __init__(self, texts: list[Any], categories: list[Any]) -> None:
        self._run = prepare(texts, {"categories": categories}, Control())
        self.corpus = self._run.corpus

    def train(self, **options: Any) -> tuple[Model, list[float]]:
        """The model, and the seconds from the start to the end of each epoch.

        They count the vocabulary, the batches and compilation, which starts from nothing.
        """
        jax.clear_caches()
        ends, began = [], time.perf_counter()
        control = Control(on_epoch=lambda _: ends.append(time.perf_counter() - began))
        run = replace(self._run, settings=Settings(**options), control=control, encodings=(False,))
        return Model(**train_members(run)[0].fields()), ends
