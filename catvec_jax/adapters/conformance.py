"""The core, offered to the conformance kit. See docs/conformance.md."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

import catvec_reference as reference
from catvec_jax import core
from catvec_reference.conform.protocol import UsageError, positions

SLOTS = {"a": "sum_of_squares", "m": "mu", "v": "nu"}
"""optax's name for each of the reference's optimiser slots."""

DENSE_NODES = 3
"""Few enough that the kit's small trees reach both halves of the hierarchical softmax."""

COMPILED_CONFIGS = 8
"""How many configs' programs are kept. Each takes hundreds of memory maps on a CPU, and all of
them together are more than Linux allows one process."""


def to_core(value: Any) -> Any:
    """The core's twin of a reference `Config`, `Batch`, `Chunk` or `Tree`, or of plain arrays."""
    if isinstance(value, reference.Config):
        return core.Config(**value._asdict(), dense_nodes=DENSE_NODES)
    if isinstance(value, reference.Batch | reference.Chunk | reference.Tree):
        return getattr(core, type(value).__name__)(*map(to_core, value))
    return jax.tree.map(jnp.asarray, value)


class Core:
    """The kit's protocol on the compiled core, on the first `cpu`, `gpu` or `tpu` device."""

    dtype = "float32"

    def __init__(self, device: str | None = None) -> None:
        self._compiled: set[reference.Config] = set()
        try:
            self.device = jax.devices(device)[0]
        except RuntimeError:
            raise UsageError(
                f"JAX has no {device!r} device here, only {jax.default_backend()!r}. Install"
                " catvec-jax[cuda] or catvec-jax[tpu] on a machine with one, or use --device cpu."
            ) from None

    def __str__(self) -> str:
        return f"catvec_jax on {self.device.device_kind} (jax {jax.__version__})"

    def loss(
        self, params: reference.Params, batch: reference.Batch, config: reference.Config
    ) -> Float[np.ndarray, ""]:
        """`core.loss`."""
        return self._call(_loss_and_gradients, params, batch, config)[0]

    def gradients(
        self, params: reference.Params, batch: reference.Batch, config: reference.Config
    ) -> reference.Params:
        """`jax.grad(core.loss)`."""
        return self._call(_loss_and_gradients, params, batch, config)[1]

    def update(
        self,
        state: reference.State,
        batch: reference.Batch,
        config: reference.Config,
        optimizer: str,
        rate: float,
        scale: float,
    ) -> dict[str, Any]:
        """One call of `core.make_step`'s step."""
        return self._call(partial(_update, optimizer), state, batch, config, rate, scale)

    def infer(
        self,
        params: reference.Params,
        chunk: reference.Chunk,
        negatives: Int[np.ndarray, "iterations draws"],
        tree: reference.Tree | None,
        config: reference.Config,
        texts: int,
        rate: float,
    ) -> Float[np.ndarray, "texts vector"]:
        """`core.infer`."""
        fit = partial(_infer, texts=texts, rate=rate)
        return self._call(fit, params, chunk, negatives, tree, config)

    def negatives(
        self, seed: int, counts: Int[np.ndarray, " words"], draws: int
    ) -> Int[np.ndarray, " draws"]:
        """`core.draw_negatives`."""
        noise = core.make_noise(counts)
        return self._call(lambda: _draw_negatives(jax.random.key(seed), noise, (draws,)))

    def subsample(
        self,
        seed: int,
        words: Int[np.ndarray, " tokens"],
        counts: Int[np.ndarray, " words"],
        threshold: float,
    ) -> Int[np.ndarray, " kept"]:
        """The words that `core.sample` leaves in a strip."""
        chunk, noise = reference.make_chunk([words.tolist()]), core.make_noise(counts, threshold)
        kept = self._call(_sample, seed, chunk, noise, reference.Config()).words
        return kept[kept != core.PAD]

    def windows(
        self, seed: int, lengths: Int[np.ndarray, " texts"], window: int, shrink: bool
    ) -> Int[np.ndarray, "pairs 2"]:
        """The pairs that skip-gram weighs in a batch from `core.sample`."""
        chunk, config = (
            positions(lengths),
            reference.Config("skipgram", window=window, shrink=shrink),
        )
        weights = self._call(_pair_weights, seed, chunk, core.make_noise(np.ones(1)), config)
        text, context, centre = np.nonzero(weights)
        return np.stack([chunk.words[text, centre], chunk.words[text, context]], axis=1)

    def _call(self, function: Callable, *arguments: Any) -> Any:
        configs = {value for value in arguments if isinstance(value, reference.Config)}
        self._compiled |= configs
        if len(self._compiled) > COMPILED_CONFIGS:
            jax.clear_caches()
            self._compiled = configs
        with jax.default_device(self.device), jax.default_matmul_precision("highest"):
            return jax.device_get(function(*map(to_core, arguments)))


_loss_and_gradients = jax.jit(jax.value_and_grad(core.loss), static_argnums=2)
_infer = jax.jit(core.infer, static_argnames=("config", "texts", "rate"))
_draw_negatives = jax.jit(core.draw_negatives, static_argnums=2)


@partial(jax.jit, static_argnums=(0, 3))
def _update(
    name: str, state: Any, batch: core.Batch, config: core.Config, rate: Array, scale: Array
) -> dict[str, Any]:
    optimizer = core.OPTIMIZERS[name](rate)
    start = core.init_state(state.params, optimizer)
    for table, slots in state.optimizer.items():
        values = {SLOTS[slot]: value for slot, value in slots.items()}
        values |= {"count": state.step} if name == "adam" else {}
        start.optimizer[table] = optax.tree.set(start.optimizer[table], **values)
    after, _ = core.make_step(config, optimizer)(start, batch, scale)
    return {
        "params": after.params,
        "optimizer": {
            table: {slot: optax.tree.get(after.optimizer[table], SLOTS[slot]) for slot in slots}
            for table, slots in state.optimizer.items()
        },
    }


@partial(jax.jit, static_argnums=3)
def _sample(seed: Array, chunk: core.Chunk, noise: core.Noise, config: core.Config) -> core.Batch:
    return core.sample(jax.random.key(seed), chunk, noise, config)


@partial(jax.jit, static_argnums=3)
def _pair_weights(
    seed: Array, chunk: core.Chunk, noise: core.Noise, config: core.Config
) -> Float[Array, "strips context centre"]:
    batch = _sample(seed, chunk, noise, config)
    return core.forward(lambda _, ids: jnp.zeros((*ids.shape, 1)), batch, config).weights
