"""What an implementation can offer: each operation, as the reference performs it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Int

import catvec_reference as reference
from catvec_reference import PAD, Batch, Chunk, Config, Params, State, Tree

NUMERIC = ("loss", "gradients", "update", "infer")
SAMPLERS = ("negatives", "subsample", "windows", "empty_windows")
OPERATIONS = NUMERIC + SAMPLERS
DTYPES = ("float32", "float64")


class UsageError(ValueError):
    """The kit was asked for something that it cannot do. The message gives the remedy."""


class Reference:
    """The protocol. Offer any of these methods; arguments are passed by position.

    Raise `NotImplementedError` for a model, output layer or optimiser that you do not have.
    """

    dtype = "float64"
    """The type of the float arrays passed in. It sets the tolerances, and defaults to float32."""

    def loss(self, params: Params, batch: Batch, config: Config) -> float:
        """The batch's loss, summed over its targets."""
        return reference.loss(params, batch, config)

    def gradients(self, params: Params, batch: Batch, config: Config) -> Params:
        """The loss's gradient for every table, in the table's shape."""
        return reference.gradients(params, batch, config)

    def update(
        self, state: State, batch: Batch, config: Config, optimizer: str, rate: float, scale: float
    ) -> Mapping[str, Any]:
        """The `params` and the `optimizer` slots after one step at `scale` times `rate`."""
        step = reference.make_step(config, reference.OPTIMIZERS[optimizer](rate))
        after = step(state, batch, scale)[0]
        return {"params": after.params, "optimizer": after.optimizer}

    def infer(
        self,
        params: Params,
        chunk: Chunk,
        negatives: Int[np.ndarray, "iterations draws"],
        tree: Tree | None,
        config: Config,
        texts: int,
        rate: float,
    ) -> Float[np.ndarray, "texts vector"]:
        """The vectors of new texts, by the iterated fit."""
        return reference.infer(params, chunk, negatives, tree, config, texts, rate)

    def negatives(
        self, seed: int, counts: Int[np.ndarray, " words"], draws: int
    ) -> Int[np.ndarray, " draws"]:
        """Independent draws in proportion to `count^0.75`."""
        noise = reference.make_noise(counts)
        return reference.draw_negatives(np.random.default_rng(seed), noise, (draws,))

    def subsample(
        self,
        seed: int,
        words: Int[np.ndarray, " tokens"],
        counts: Int[np.ndarray, " words"],
        threshold: float,
    ) -> Int[np.ndarray, " kept"]:
        """The words of one text that subsampling keeps, in order."""
        chunk, noise = (
            reference.make_chunk([words.tolist()]),
            reference.make_noise(counts, threshold),
        )
        kept = reference.sample(np.random.default_rng(seed), chunk, noise, Config()).words
        return kept[kept != PAD]

    def windows(
        self, seed: int, lengths: Int[np.ndarray, " texts"], window: int, shrink: bool
    ) -> Int[np.ndarray, "pairs 2"]:
        """Every `(centre, context)` pair, as positions in the texts laid end to end."""
        return _pairs(seed, lengths, Config("skipgram", window=window, shrink=shrink))

    def empty_windows(
        self, seed: int, lengths: Int[np.ndarray, " texts"], window: int
    ) -> Int[np.ndarray, "pairs 2"]:
        """The same pairs, where each reach is drawn from 0 to `window`."""
        return _pairs(seed, lengths, Config("skipgram", window=window, empty_windows=True))


def _pairs(
    seed: int, lengths: Int[np.ndarray, " texts"], config: Config
) -> Int[np.ndarray, "pairs 2"]:
    noise = reference.make_noise(np.ones(1))
    batch = reference.sample(np.random.default_rng(seed), positions(lengths), noise, config)
    return np.array([(p.target, p.inputs[0].row) for p in reference.forward(batch, config)])


def positions(lengths: Int[np.ndarray, " texts"]) -> Chunk:
    """Texts of these lengths in which each word's id is its position in the whole."""
    ends = np.cumsum(lengths).tolist()
    return reference.make_chunk([range(a, b) for a, b in zip([0, *ends[:-1]], ends, strict=True)])
