"""The thesis's iterated fit, for any number of texts of any length."""

import weakref
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from catvec_jax import core
from catvec_jax.core.ragged import Ragged, batches_of, round_up
from catvec_jax.core.strips import strip_counts
from catvec_jax.members.forks import require_jax
from catvec_jax.members.vectors import VectorModel
from catvec_jax.training.text_feed import Cutter, halo

_infer = jax.jit(core.infer, static_argnames=("config", "texts"))
_on_device: dict[int, tuple[core.Params, core.Tree | None]] = {}


def core_config(member: VectorModel) -> core.Config:
    """The member's settings, as the core takes them."""
    parts = member.recipe
    dim = next(member.tables[name] for name in ("entity", "word") if name in member.tables).shape[1]
    pooling: Any = member.pooling
    return core.Config(
        parts.model,
        parts.output,
        dim,
        pooling,
        member.window,
        empty_windows=member.empty_windows,
        negatives=member.negatives,
    )


def iterated_fit(member: VectorModel, texts: Ragged) -> Float[np.ndarray, "texts dim"]:
    """Fit a vector to each text of word ids."""
    require_jax(f"Fitting vectors to new texts with {member.name}")
    config = core_config(member)
    params, tree = _tables(member)
    context, cutter = halo(config), Cutter(texts, config)
    vectors = np.zeros((len(texts), len(member.centre)), np.float32)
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
            if member.tree and isinstance(config.model, str):
                paths = member.tree["nodes"][ids[weights > 0]]
                tiles = round_up(int(core.path_tiles(paths, config.dense_nodes).sum()), 512)
                config = replace(config, tiles=tiles)
            fit = _infer(params, chunk, member.draws, tree, config, size, member.fit_rate)
            fitted.append((batch, fit))
        for batch, result in fitted:
            vectors[batch] = np.asarray(result)[: len(batch)]
    return vectors


def _tables(member: VectorModel) -> tuple[core.Params, core.Tree | None]:
    """The frozen tables on the device, kept for as long as the member lives."""
    if id(member) not in _on_device:
        tables = {
            name: (table[:0] if name in ("entity", "category") else table).astype(np.float32)
            for name, table in member.tables.items()
            if name != "offsets"
        }
        tree = core.Tree(**member.tree) if member.tree else None
        _on_device[id(member)] = jax.device_put((tables, tree))
        weakref.finalize(member, _on_device.pop, id(member))
    return _on_device[id(member)]
