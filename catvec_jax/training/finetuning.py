"""Training a pretrained encoder's layers on the rows. Its word embeddings stay as they are."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from catvec_jax import core
from catvec_jax.core.bert import Bert, Packed, bert_vectors
from catvec_jax.core.ragged import Ragged, round_up
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.members.pretrained.member import Pretrained
from catvec_jax.members.pretrained.packing import SHORTEST, Passages, batches, fill_rows, pack
from catvec_jax.training import checkpoint, devices, layout
from catvec_jax.training.checkpoint import Position
from catvec_jax.training.control import Epoch
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import diverged

EPOCHS, LEAST_STEPS, TEXTS = 3, 100, 32
"""Few rows get more epochs, up to 10. A step has about 32 texts."""
RATE, HEAD_RATE, SCALE = 1e-4, 3e-3, 20.0
"""The rate is for 384 dimensions, and falls for a wider encoder. A logit is 20 times a cosine."""

_ADAM: Any = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


def finetune(
    start: Pretrained, stage: Stage, rows: Int[np.ndarray, " rows"], filed: Ragged
) -> tuple[Encoder, list[float]]:
    """The encoder after training on some rows of the corpus, and each epoch's loss.

    One that was tuned on most of them already gets one more epoch, at half the rate.
    """
    assert stage.corpus.originals is not None
    control, network, again = stage.control, start.encoder.network, bool(start.encoder.tuned)
    mesh = (stage if devices.on_cpu() else stage.on_devices(jax.device_count())).mesh
    passages = network.passages(
        stage.corpus.originals.take(rows).among(stage.columns).strings.tolist()
    )
    tokens = min(round_up(int(TEXTS * passages.ids.lengths.mean() * 0.75), 256), 4096)
    feed = partial(_steps, passages, filed, stage.importance()[rows], tokens, mesh)
    steps = sum(
        1 for _ in batches(fill_rows(passages.ids.lengths), tokens, mesh.size if mesh else 1)
    )
    epochs = 1 if again else stage.settings.epochs or min(max(EPOCHS, LEAST_STEPS // steps), 10)

    learnt = {name: w for name, w in network.weights.items() if name.startswith("layers.")}
    fixed = {name: w for name, w in network.weights.items() if name not in learnt}
    params = jax.tree.map(np.array, learnt | {"head": start.centres.astype(np.float32)})
    state = _placed((params, jax.tree.map(np.asarray, _ADAM.init(params))), mesh)
    fixed = layout.everywhere(jax.tree.map(np.asarray, fixed | {"mean": start.mean}), mesh)
    at, path = (
        Position(epochs),
        checkpoint.path_of(control, stage.name, len(stage.settings.recipes)),
    )
    identity = f"{stage.identity} {sorted(start.encoder.checksums.values())}"
    if path and control.resume and path.exists():
        state, at = checkpoint.restore(path, identity, state)
    saved, task = time.monotonic(), f"{start.name}, {stage.name}"
    while at.epoch < epochs:
        rng = np.random.default_rng([stage.settings.seed, at.epoch, again])
        for batch in islice(feed(rng), at.block, None):
            done = (at.epoch + (at.block + 0.5) / steps) / epochs
            scale = min(10 * done, (1 - done) / 0.9) * (0.5 if again else 1)
            state, loss = _step(state, fixed, *batch, np.float32(scale), network.usage.bert)
            at.block, at.loss, at.weight = at.block + 1, at.loss + float(loss), at.weight + 1
            if not np.isfinite(at.loss):
                raise diverged(start.name, "its loss is not a number")
            control.on_progress(task, done * epochs, epochs)
            stop = devices.agree(control.stop.is_set())
            if path and devices.agree(
                stop or time.monotonic() - saved > control.checkpoint_seconds
            ):
                checkpoint.save(path, identity, state, at)
                saved = time.monotonic()
            if stop:
                raise KeyboardInterrupt
        at.end_epoch(None, 0)
        control.on_epoch(Epoch(start.name, stage.name, at.epoch, at.losses[-1], None))
    if path:
        checkpoint.save(path, identity, state, at)
    control.on_progress(task, epochs, epochs)
    weights = {name: np.asarray(state[0][name]) for name in learnt}
    return start.encoder.tuned_to(weights), at.losses


def _placed(arrays: Any, mesh: Mesh | None) -> Any:
    """Copies that the step may overwrite."""
    return jax.tree.map(jnp.copy, layout.everywhere(arrays, mesh))


def _steps(
    passages: Passages,
    filed: Ragged,
    importance: Float[np.ndarray, " rows"],
    tokens: int,
    mesh: Mesh | None,
    rng: np.random.Generator,
) -> Iterator[tuple[Packed, np.ndarray, np.ndarray]]:
    """An epoch's batches, each passage's categories, and the weight of each of those."""
    shares = importance / np.bincount(passages.text, minlength=len(filed)).clip(1) / filed.lengths
    by_width = fill_rows(passages.ids.lengths, rng.permutation(len(passages.text)))
    for rows in by_width.values():
        rng.shuffle(rows)
    every, most = (
        list(batches(by_width, tokens, mesh.size if mesh else 1)),
        int(filed.lengths.max()),
    )
    for index in rng.permutation(len(every)):
        which, batch = pack(passages, *every[index])
        text, room = passages.text[which], (0, np.size(batch.ids) // SHORTEST - len(which))
        targets = np.pad(filed.take(text).padded(most, -1), (room, (0, 0)), constant_values=-1)
        weights = (targets >= 0) * np.pad(shares[text], room)[:, None].astype(np.float32)
        if mesh:
            batch = jax.tree.map(partial(layout.by_rows, mesh=mesh), batch)
        yield batch, targets, weights


@partial(jax.jit, static_argnums=6, donate_argnums=0)
def _step(
    state: Any,
    fixed: dict[str, Array],
    batch: Packed,
    targets: Int[Array, "passages most"],
    weights: Float[Array, "passages most"],
    scale: Float[Array, ""],
    bert: Bert,
) -> tuple[Any, Float[Array, ""]]:
    def loss(params: dict[str, Array]) -> Float[Array, ""]:
        vectors = core.normalise(bert_vectors({**fixed, **params}, batch, bert, len(targets)))
        logits = SCALE * core.normalise(vectors - fixed["mean"][None]) @ params["head"].T
        logs = jnp.take_along_axis(jax.nn.log_softmax(logits), targets.clip(0), axis=1)
        return -(logs * weights).sum() / weights.sum()

    params, moments = state
    value, slopes = jax.value_and_grad(loss)(params)
    steps, moments = _ADAM.update(slopes, moments)
    rate = RATE * min(384 / len(fixed["mean"]), 1) ** 1.5
    rates = {name: HEAD_RATE if name == "head" else rate for name in params}
    return ({n: p - scale * rates[n] * steps[n] for n, p in params.items()}, moments), value
