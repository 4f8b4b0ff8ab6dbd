"""The training loop, which is the same for every member."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import Mesh

from catvec_jax import core
from catvec_jax.errors import DivergedError
from catvec_jax.learning import checkpoint, devices
from catvec_jax.learning.checkpoint import Position
from catvec_jax.learning.control import Control, Epoch
from catvec_jax.learning.feeds import Feed

log = logging.getLogger(__name__)

ENOUGH = 0.01
"""Training winds down once an epoch lowers the validation loss by less than this fraction."""


class Shape(NamedTuple):
    """All that decides the shapes of a member's state."""

    config: core.Config
    sizes: core.Sizes
    optimizer: optax.GradientTransformation
    frozen: tuple[str, ...] = ()
    zeroed: tuple[str, ...] = ()
    """Tables that start at zero, whatever `core.init` gives them."""

    def initial(self, key: jax.Array) -> core.State:
        params = core.init(key, self.config, self.sizes)
        params |= {name: jax.numpy.zeros_like(params[name]) for name in self.zeroed}
        return core.init_state(params, self.optimizer, self.frozen)


@dataclass(frozen=True)
class Job:
    """One member's training."""

    member: str
    shape: Shape
    feed: Feed
    noise: core.Noise
    epochs: int
    seed: int
    cooldown: int | None = None
    """The last epochs, over which the rate falls linearly to zero. `None` for all of them."""
    start: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The first rows of some tables. The rest start as `core.init` has them."""
    accumulators: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Likewise for the state of `row-adagrad`."""
    frozen_rows: Mapping[str, int] = field(default_factory=dict)
    validate: Callable[[Callable[[str], np.ndarray]], float] | None = None
    """From the tables to a loss on held-out rows. With it, training may stop early."""


class Fitted(NamedTuple):
    tables: dict[str, np.ndarray]
    accumulators: dict[str, np.ndarray]
    losses: list[float]


@dataclass(frozen=True)
class Stage:
    """One pass of training all the members, such as a fold."""

    name: str
    identity: str
    """Stands for the data and the settings, so that no other run's checkpoint is resumed."""
    control: Control
    mesh: Mesh | None


@lru_cache(maxsize=64)
def named_optimizer(name: str, rate: float) -> optax.GradientTransformation:
    """The same object for the same arguments, so that compiled steps are used again."""
    return core.OPTIMIZERS[name](rate)


def fit(job: Job, stage: Stage, number: int) -> Fitted:
    """Train to the end, from the start or from the checkpoint of the stage's member `number`."""
    control, key = stage.control, jax.random.key(job.seed)
    path = None
    if control.checkpoints is not None:
        path = Path(
            control.checkpoints, f"{stage.name}-{number}{checkpoint.SUFFIX}".replace(" ", "-")
        )
    state, at = _start(job, stage.mesh, key), Position(job.epochs)
    if path and control.resume and path.exists():
        state, at = checkpoint.restore(path, stage.identity, state)
    noise = job.noise if stage.mesh else jax.device_put(job.noise)
    frozen_rows = {name: np.int32(job.frozen_rows.get(name, 0)) for name in state.optimizer}
    saved, task = time.monotonic(), f"{job.member}, {stage.name}"
    pending: list[core.Info] = []

    def settle(keep: int = 0) -> None:
        # The latest block is left running, so that the host prepares the next meanwhile.
        while len(pending) > keep:
            info = pending.pop(0)
            at.loss, at.weight = at.loss + float(info.loss), at.weight + float(info.weight)
            if not at.loss <= 1e3 * max(at.weight, 1):
                raise diverged(job.member, f"its loss reached {at.loss / max(at.weight, 1):.3g}")

    while at.epoch < at.epochs:
        done = float(at.epoch)
        for index, block in enumerate(job.feed.blocks(np.random.default_rng([job.seed, at.epoch]))):
            times, done = done + np.cumsum(block.shares) - block.shares, done + block.shares.sum()
            if index < at.block:
                continue
            scales = np.clip((at.epochs - times) / (job.cooldown or at.epochs), 1e-4, 1)
            scales = np.where(block.shares > 0, scales, 0).astype(np.float32)
            run = _runner(job.shape._replace(config=block.config), stage.mesh)
            state, info = run(state, key, block.chunks, scales, noise, frozen_rows)
            pending.append(info)
            settle(keep=1)
            at.block = index + 1
            control.on_progress(task, done, None if job.validate else at.epochs)
            stop = devices.agree(control.stop.is_set())
            if path and devices.agree(
                stop or time.monotonic() - saved > control.checkpoint_seconds
            ):
                settle()
                checkpoint.save(path, stage.identity, state, at)
                saved = time.monotonic()
            if stop:
                raise KeyboardInterrupt
        settle()
        _end_epoch(job, stage, state, at)
    if path and devices.agree(path.exists()):
        checkpoint.save(path, stage.identity, state, at)
    control.on_progress(task, at.epochs, at.epochs)
    sums = {name: _accumulator(table) for name, table in state.optimizer.items()}
    return Fitted(
        {name: devices.to_host(state.params[name]) for name in sorted(state.params)},
        {name: devices.to_host(sums[name]) for name in sorted(sums) if sums[name] is not None},
        at.losses,
    )


def halve(
    member: str, table: np.ndarray, addend: Callable[[slice], np.ndarray] | None = None
) -> np.ndarray:
    """A table, plus any addend's rows, in the half precision that a model keeps."""
    halved = np.empty(table.shape, np.float16)
    for start in range(0, len(table), 8192):
        rows = slice(start, min(start + 8192, len(table)))
        values = table[rows] + addend(rows) if addend else table[rows]
        if not max(values.max(), -values.min()) < 6e4:
            raise diverged(member, "its tables overflowed")
        halved[rows] = values
    return halved


def diverged(member: str, sign: str) -> DivergedError:
    return DivergedError(
        f"Training {member} diverged: {sign}. Nothing was saved. Lower --rate or --batch-size, "
        "or use --optimizer row-adagrad."
    )


def _end_epoch(job: Job, stage: Stage, state: core.State, at: Position) -> None:
    at.losses.append(at.loss / at.weight if at.weight else 0.0)
    at.epoch, at.block, at.loss, at.weight = at.epoch + 1, 0, 0.0, 0.0
    held_out = None
    if job.validate and at.epoch + (job.cooldown or 0) < at.epochs:
        held_out = job.validate(lambda name: devices.to_host(state.params[name]))
        if held_out > (1 - ENOUGH) * min(at.validation_losses, default=math.inf):
            at.epochs = at.epoch + (job.cooldown or 0)
        at.validation_losses.append(held_out)
    epoch = Epoch(job.member, stage.name, at.epoch, at.losses[-1], held_out)
    log.debug("%s", epoch)
    stage.control.on_epoch(epoch)


def _accumulator(table: Any) -> Any:
    """The per-row sums of `row-adagrad`, or `None` under another optimiser."""
    leaves = jax.tree.leaves(table.inner)
    return leaves[0] if len(leaves) == 1 and leaves[0].ndim == 1 else None


def _start(job: Job, mesh: Mesh | None, key: jax.Array) -> core.State:
    def overlay(array: jax.Array, rows: np.ndarray) -> jax.Array:
        values = np.array(devices.to_host(array))
        values[tuple(map(slice, rows.shape))] = rows
        return devices.place_like(values, array)

    state = _initialiser(job.shape, mesh)(key)
    for name, rows in job.start.items():
        state.params[name] = overlay(state.params[name], rows)
    for name, rows in job.accumulators.items():
        if _accumulator(table := state.optimizer[name]) is not None:
            inner = jax.tree.map(partial(overlay, rows=rows), table.inner)
            state.optimizer[name] = table._replace(inner=inner)
    return state


@lru_cache(maxsize=64)
def state_shapes(shape: Shape) -> core.State:
    return jax.eval_shape(lambda: shape.initial(jax.random.key(0)))


@lru_cache(maxsize=64)
def _initialiser(shape: Shape, mesh: Mesh | None) -> Callable[..., core.State]:
    return jax.jit(
        shape.initial, out_shardings=mesh and devices.shardings(state_shapes(shape), mesh)
    )


@lru_cache(maxsize=64)
def _runner(shape: Shape, mesh: Mesh | None) -> Callable[..., tuple[core.State, core.Info]]:
    def run(state: core.State, key: Any, chunks: Any, scales: Any, noise: Any, frozen: Any) -> Any:
        step = core.make_step(shape.config, shape.optimizer, frozen)
        return core.run(step, state, key, chunks, scales, noise, shape.config)

    layout = mesh and (devices.shardings(state_shapes(shape), mesh), None)
    options = devices.compiler_options()
    return jax.jit(run, donate_argnums=0, out_shardings=layout, compiler_options=options)
