"""The training loop, which is the same for every member."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import dropwhile, islice
from typing import Any

import jax
import numpy as np

from catvec_jax import core
from catvec_jax.core.batching import Batches
from catvec_jax.core.step import Optimizers
from catvec_jax.training import checkpoint, devices, layout
from catvec_jax.training.checkpoint import Position
from catvec_jax.training.control import Epoch
from catvec_jax.training.lanes import Lanes
from catvec_jax.training.parallel import thread_pool
from catvec_jax.training.runner import runner
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import diverged

log = logging.getLogger(__name__)


def fit(
    state: core.State,
    stage: Stage,
    number: int,
    batches: Batches,
    noise: core.Noise,
    optimizer: Optimizers,
    frozen_rows: Mapping[str, Any] | None = None,
    validate: Callable[[core.State], float] | None = None,
) -> tuple[core.State, list[float]]:
    """Train the stage's member `number`, from `state` or from its checkpoint.

    Args:
        frozen_rows: As for `core.make_step`.
        validate: Gives a loss on held-out rows. With it, training may stop early.

    Returns:
        The last state, and each epoch's loss.
    """
    control, seed, member = stage.control, stage.settings.seed, stage.settings.recipes[number].name
    feed, epochs, cooldown = batches.feed, batches.epochs, batches.cooldown
    at, path = Position(epochs), checkpoint.path_of(control, stage.name, number)
    if path and control.resume and path.exists():
        state, at = checkpoint.restore(path, stage.identity, state)
    key = jax.random.key(seed)
    keys = [key, *(jax.random.fold_in(key, core.PAD - n) for n in range(1, feed.lanes))]
    noise = layout.everywhere(noise, layout.mesh_for(stage.mesh, optimizer))
    frozen = {name: np.asarray((frozen_rows or {}).get(name, 0)) for name in state.optimizer}
    run = runner(state, batches.config, optimizer, stage.mesh)
    running: list[core.Info] = []

    def collect(keep: int = 0) -> None:
        """Wait for the blocks that are running, but the last `keep`, and add up their loss."""
        while len(running) > keep:
            info = running.pop(0)
            at.loss, at.weight = at.loss + float(info.loss), at.weight + float(info.weight)
            if not at.loss <= 1e3 * max(at.weight, 1):
                raise diverged(member, f"its loss reached {at.loss / max(at.weight, 1):.3g}")

    def blocks_and_epochs() -> Iterator[None]:
        """The latest block is left running, so that the host prepares the next meanwhile."""
        while at.epoch < at.epochs:
            for block, scales, done in _remaining(batches, at):
                inputs = zip(keys, block.chunks, scales, strict=True)
                running.extend(lanes.advance(run, [(*own, noise, frozen) for own in inputs]))
                collect(keep=feed.lanes)
                at.block, at.done = at.block + 1, float(done)
                control.on_progress(f"{member}, {stage.name}", done, None if validate else epochs)
                yield
            lanes.end_epoch()
            collect()
            held_out = at.end_epoch(
                partial(validate, lanes.state()) if validate else None, cooldown or 0
            )
            epoch = Epoch(member, stage.name, at.epoch, at.losses[-1], held_out)
            log.debug("%s", epoch)
            control.on_epoch(epoch)
            yield

    with thread_pool(1, "catvec-lane") as helper:
        lanes, saved = Lanes(state, feed.lanes, helper), time.monotonic()
        del state
        for _ in blocks_and_epochs():
            stop = devices.agree(control.stop.is_set())
            due = time.monotonic() - saved > control.checkpoint_seconds
            if path and lanes.merged and devices.agree(stop or due):
                collect()
                checkpoint.save(path, stage.identity, lanes.state(), at)
                saved = time.monotonic()
            if stop and (lanes.merged or not path):
                raise KeyboardInterrupt
    state = lanes.state()
    if path and devices.agree(path.exists()):
        checkpoint.save(path, stage.identity, state, at)
    control.on_progress(f"{member}, {stage.name}", at.epochs, at.epochs)
    return state, at.losses


def _remaining(batches: Batches, at: Position) -> Iterator[Any]:
    """The rest of the epoch. A checkpoint of 0.1.0 gives only the number of blocks."""
    blocks, done = batches.epoch(at.epoch, at.epochs), at.done
    if at.block and done:
        return dropwhile(lambda block: block[2] <= done, blocks)
    return islice(blocks, at.block, None)
