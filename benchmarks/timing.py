"""Timing the training of one member by itself, on rows that are already tokenised."""

import time
from typing import Any

import jax

from catvec_jax import Control, Model, Settings
from catvec_jax.files.columns import Columns
from catvec_jax.files.records import read_records
from catvec_jax.text.reader import Reader
from catvec_jax.training.learn import Teacher
from catvec_jax.training.runs import prepare


class Prepared:
    def __init__(self, texts: list[Any], categories: list[Any]) -> None:
        blocks = read_records(texts, categories=categories)
        self.corpus, self._empty = prepare(blocks, Reader(), Columns(), Settings(), Control())

    def train(self, **options: Any) -> tuple[Model, list[float]]:
        """The model, and the seconds from the start to the end of each epoch.

        They count the vocabulary, the batches and compilation, which starts from nothing.
        """
        jax.clear_caches()
        ends, began = [], time.perf_counter()
        control = Control(on_epoch=lambda _: ends.append(time.perf_counter() - began))
        teacher = Teacher(Settings(**options), control, "")
        return teacher.teach(self._empty, self.corpus, "all rows", sources=(False,))[0], ends
