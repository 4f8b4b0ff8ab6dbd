"""The thesis's iterated fit, for any number of texts of any length."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from catvec_jax import core
from catvec_jax.core.ragged import Ragged, batches_of, round_up
from catvec_jax.core.strips import strip_counts
from catvec_jax.core.word_batches import Cutter, halo
from catvec_jax.members.design import OWN, Design
from catvec_jax.members.forks import require_jax

_infer = jax.jit(core.infer, static_argnames=("config", "texts"))


@partial(jax.jit, static_argnums=(4, 5))
def _infer_summed(*arguments: Any) -> Float[jax.Array, "texts dim"]:
    """Format 1 took entity plus category as the vector of a user's model too."""
    rows = core.fit_rows(*arguments)
    parts = jax.numpy.stack([rows[name] for name in ("entity", "category") if name in rows], 1)
    return parts.reshape(len(parts), -1) if arguments[4].pooling == "concat" else parts.sum(1)


class IteratedFit:
    """Fits a vector to each text of word ids. It keeps the frozen tables on the device."""

    def __init__(
        self,
        name: str,
        design: Design,
        tables: dict[str, np.ndarray],
        paths: dict[str, Int[np.ndarray, "words depth"]],
        draws: Int[np.ndarray, "iterations draws"],
        rate: float,
    ) -> None:
        self._task = f"Fitting vectors to new texts with {name}"
        require_jax(self._task)
        self._config, self._draws, self._rate = design.config(name), draws, rate
        self._infer = _infer_summed if design.summed and design.model == OWN else _infer
        own, self._length = self._config.architecture.own or (), tables["output"].shape[1]
        if design.summed:
            self._length = design.dim * (len(own) if design.pooling == "concat" else 1)
        params = {n: (t[:0] if n in own else t).astype(np.float32) for n, t in tables.items()}
        self._frozen = jax.device_put((params, core.Tree(**paths) if paths else None))

    def __call__(self, texts: Ragged) -> Float[np.ndarray, "texts dim"]:
        require_jax(self._task)
        config, (params, tree) = self._config, self._frozen
        context, cutter = halo(config), Cutter(texts, config)
        vectors = np.zeros((len(texts), self._length), np.float32)
        narrow = texts.lengths <= 10
        for width, rows in ((10, narrow & (texts.lengths > 0)), (max(32, 4 * context), ~narrow)):
            index = np.flatnonzero(rows)
            size = max(round_up(1024 // width), 16)
            cuts = batches_of(strip_counts(texts.lengths[index], width, context), size, size)
            fitted = []
            for batch in np.split(index, cuts[1:-1]) if len(index) else ():
                ids, weights, text = cutter.cut(batch, width)
                spare = round_up(len(text), size) - len(text)
                chunk = core.Chunk(
                    np.pad(ids, ((0, spare), (0, 0)), constant_values=core.PAD),
                    np.pad(weights, ((0, spare), (0, 0))),
                    np.pad(text, (0, spare), constant_values=core.PAD),
                    np.zeros((0, 1), np.int32),
                    np.zeros(0, np.float32),
                )
                fit = self._infer(params, chunk, self._draws, tree, config, size, self._rate)
                fitted.append((batch, fit))
            for batch, result in fitted:
                vectors[batch] = np.asarray(result)[: len(batch)]
        return vectors
