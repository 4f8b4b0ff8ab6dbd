"""The training loop, which is the same for every member."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from catvec_jax import core
from catvec_jax.members.forks import require_jax
from catvec_jax.training import checkpoint, devices
from catvec_jax.training.checkpoint import Position
from catvec_jax.training.contexts import thread_pool
from catvec_jax.training.control import Epoch
from catvec_jax.training.finite import diverged
from catvec_jax.training.job import Job, Shape, Stage, state_shapes
from catvec_jax.training.lanes import Lanes

log = logging.getLogger(__name__)

ENOUGH = 0.01
"""Training winds down once an epoch lowers the validation loss by less than this fraction."""


class Fitted(NamedTuple):
    tables: dict[str, np.ndarray]
    accumulators: dict[str, np.ndarray]
    losses: list[float]


def fit(job: Job, stage: Stage, number: int) -> Fitted:
    """Train to the end, from the start or from the checkpoint of the stage's member `number`."""
    require_jax("Training")
    control, key = stage.control, jax.random.key(job.seed)
    path = None
    if control.checkpoints is not None:
        path = Path(
            control.checkpoints, f"{stage.name}-{number}{checkpoint.SUFFIX}".replace(" ", "-")
        )
    devices.release_memory()
    state, at = _start(job, stage.mesh, key), Position(job.epochs)
    if path and control.resume and path.exists():
        state, at = checkpoint.restore(path, stage.identity, state)
    with thread_pool(1, "catvec-lane") as helper:
        lanes = Lanes(state, job.feed.lanes, helper)
        del state
        saved = time.monotonic()
        for settle in _blocks(job, stage, lanes, at):
            stop = devices.agree(control.stop.is_set())
            due = time.monotonic() - saved > control.checkpoint_seconds
            if path and lanes.merged and devices.agree(stop or due):
                settle()
                checkpoint.save(path, stage.identity, lanes.state(), at)
                saved = time.monotonic()
            if stop and (lanes.merged or not path):
                raise KeyboardInterrupt
    state = lanes.state()
    if path and devices.agree(path.exists()):
        checkpoint.save(path, stage.identity, state, at)
    control.on_progress(f"{job.member}, {stage.name}", at.epochs, at.epochs)
    sums = {name: _accumulator(table) for name, table in state.optimizer.items()}
    return Fitted(
        {name: devices.to_host(state.params[name]) for name in sorted(state.params)},
        {name: devices.to_host(sums[name]) for name in sorted(sums) if sums[name] is not None},
        at.losses,
    )


def _blocks(job: Job, stage: Stage, lanes: Lanes, at: Position) -> Iterator[Callable[[], None]]:
    """Train on from `at`, and pause after each block and epoch.

    The latest block is left running, so that the host prepares the next meanwhile. What is
    yielded waits for it, and adds its loss to `at`.
    """
    key = jax.random.key(job.seed)
    keys = [key, *(jax.random.fold_in(key, core.PAD - n) for n in range(1, job.feed.lanes))]
    noise = job.noise if stage.mesh else jax.device_put(job.noise)
    tables = state_shapes(job.shape).optimizer
    frozen = {name: np.int32(job.frozen_rows.get(name, 0)) for name in tables}
    pending: list[core.Info] = []

    def settle(keep: int = 0) -> None:
        while len(pending) > keep:
            info = pending.pop(0)
            at.loss, at.weight = at.loss + float(info.loss), at.weight + float(info.weight)
            if not at.loss <= 1e3 * max(at.weight, 1):
                raise diverged(job.member, f"its loss reached {at.loss / max(at.weight, 1):.3g}")

    while at.epoch < at.epochs:
        done = float(at.epoch)
        for index, block in enumerate(job.feed.blocks(np.random.default_rng([job.seed, at.epoch]))):
            shares = block.shares.sum(0)
            times, done = done + np.cumsum(shares) - shares, done + shares.sum()
            if index < at.block:
                continue
            scales = np.clip((at.epochs - times) / (job.cooldown or at.epochs), 1e-4, 1)
            scales = np.where(block.shares > 0, scales, 0).astype(np.float32)
            run = _runner(job.shape._replace(config=block.config), stage.mesh)
            inputs = zip(keys, block.chunks, scales, strict=True)
            pending += lanes.advance(run, [(*own, noise, frozen) for own in inputs])
            settle(keep=job.feed.lanes)
            at.block = index + 1
            total = None if job.validate else at.epochs
            stage.control.on_progress(f"{job.member}, {stage.name}", done, total)
            yield settle
        lanes.end_epoch()
        settle()
        _end_epoch(job, stage, lanes, at)
        yield settle


def _end_epoch(job: Job, stage: Stage, lanes: Lanes, at: Position) -> None:
    at.losses.append(at.loss / at.weight if at.weight else 0.0)
    at.epoch, at.block, at.loss, at.weight = at.epoch + 1, 0, 0.0, 0.0
    held_out = None
    if job.validate and at.epoch + (job.cooldown or 0) < at.epochs:
        held_out = job.validate(lambda name: devices.to_host(lanes.state().params[name]))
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
    state = _initialiser(job.shape, mesh)(key)
    for name, rows in job.start.items():
        state.params[name] = devices.overwrite(state.params[name], rows)
    for name, rows in job.accumulators.items():
        if _accumulator(table := state.optimizer[name]) is not None:
            inner = jax.tree.map(partial(devices.overwrite, rows=rows), table.inner)
            state.optimizer[name] = table._replace(inner=inner)
    return state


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
