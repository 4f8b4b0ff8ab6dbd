"""The core, offered to the conformance kit. See docs/conformance.md."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.core.step import read
from catvec_reference.conform import Report, Selection, custom, inputs
from catvec_reference.conform.cases import validate
from catvec_reference.conform.nested import cast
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
        return self._call(_loss_and_gradients, params, batch, _drawn(config))[0]

    def gradients(
        self, params: reference.Params, batch: reference.Batch, config: reference.Config
    ) -> reference.Params:
        """`jax.grad(core.loss)`."""
        return self._call(_loss_and_gradients, params, batch, _drawn(config))[1]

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
        return self._call(partial(_update, optimizer), state, batch, _drawn(config), rate, scale)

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
        return self._pairs(
            seed, lengths, reference.Config("skipgram", window=window, shrink=shrink)
        )

    def empty_windows(
        self, seed: int, lengths: Int[np.ndarray, " texts"], window: int
    ) -> Int[np.ndarray, "pairs 2"]:
        """The same, where each reach is drawn from 0."""
        config = reference.Config("skipgram", window=window, empty_windows=True)
        return self._pairs(seed, lengths, config)

    def _pairs(
        self, seed: int, lengths: Int[np.ndarray, " texts"], config: reference.Config
    ) -> Int[np.ndarray, "pairs 2"]:
        chunk = positions(lengths)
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


def check_custom(
    config: core.Config | core.Architecture | core.Output,
    twin: Any = None,
    device: str | None = None,
    *,
    dim: int | None = None,
    rounds: int = 1,
    seed: int = 0,
) -> Report:
    """Check your own model or loss against its NumPy twin, or else against finite differences.

    `twin(params, batch, config)` gives the loss in float64. A record alone is checked with the
    defaults of `Config`, at 4 dimensions. Noise draws are tried in each of their layouts.
    """
    validate(Selection(dim=dim, rounds=rounds, seed=seed))
    if isinstance(config, core.Architecture):
        config = core.Config(model=config, dim=4)
    elif isinstance(config, core.Output):
        config = core.Config(output=config, dim=4)
    elif not isinstance(config, core.Config):
        raise UsageError(f"Cannot check {config!r}. Give a core.Config, Architecture or Output.")
    config = replace(config, dim=dim or config.dim, dense_nodes=DENSE_NODES)
    try:
        needs = config.output_layer.needs or ()
    except ValueError as error:
        raise UsageError(str(error)) from error
    layouts: dict[str, Any] = {"custom": config.shared}
    if "noise" in needs:
        layouts = {"one-group": (1, 3), "two-groups": (2, 3), "unshared": None}
    with jax.default_device(Core(device).device), jax.default_matmul_precision("highest"):
        subjects = [_subject(name, config, shared) for name, shared in layouts.items()]
        return custom.check_subjects(subjects, twin, rounds, seed)


def _subject(name: str, described: core.Config, shared: tuple[int, int] | None) -> custom.Subject:
    model, layer = described.architecture, described.output_layer
    config = replace(described, model=model, output=layer, shared=shared)
    fields = {field: getattr(config, field) for field in reference.Config._fields}
    like = reference.Config(**fields)._replace(
        model="classifier" if model.predicts == "categories" else "cv-dm",
        output="softmax" if "candidates" in (layer.needs or ()) else "neg",
    )
    # The twin sees the name of a built-in part, so that it can hand that part to the reference.
    names = core.builtin_equivalent(described)
    for_twin = like._replace(model=names[0] or "custom", output=names[1] or "custom")

    @jax.jit
    @jax.value_and_grad
    def evaluate(params: core.Params, batch: core.Batch, offset: Array) -> Array:
        def take(name: str, ids: Any = None) -> Array:
            rows = read(params, name, ids)
            return (
                rows if ids is None else rows + offset * (jnp.asarray(ids) == core.PAD)[..., None]
            )

        return layer(take, core.forward(take, batch, config), batch, config)

    @jax.jit
    def descend(params: core.Params, batch: core.Batch, rate: Array) -> core.Params:
        optimizer = optax.sgd(rate)
        return core.make_step(config, optimizer)(core.init_state(params, optimizer), batch)[
            0
        ].params

    def call(function: Callable, dtype: str, *arguments: Any) -> Any:
        with jax.enable_x64(dtype == "float64"):
            return jax.device_get(function(*(to_core(cast(a, dtype)) for a in arguments)))

    return custom.Subject(
        name,
        for_twin,
        like,
        core.table_shapes(described, core.Sizes(*inputs.SIZES)),
        loss=lambda *arguments: call(evaluate, "float64", *arguments)[0],
        gradients=lambda *arguments: call(evaluate, "float64", *arguments, 0.0)[1],
        descend=partial(call, descend, "float32"),
    )


def _drawn(config: reference.Config) -> reference.Config:
    """A batch's reaches are drawn already, so one program serves with empty windows or without."""
    return config._replace(empty_windows=False)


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
