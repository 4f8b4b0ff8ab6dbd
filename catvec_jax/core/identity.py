"""Whether two functions compute the same: a user's and a built-in one, or today's and a saved."""

import zlib
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from catvec_jax.core.config import Config, forward
from catvec_jax.core.losses import OUTPUTS
from catvec_jax.core.models import MODELS
from catvec_jax.core.params import table_shapes
from catvec_jax.core.tracing import Probe, Trace, trace_model, trace_output
from catvec_jax.core.trees import huffman
from catvec_jax.core.types import PAD, Batch, Params, Sizes

PROBES = (Probe(1, 1, 1, 1), Probe(), Probe(2**11, 2**13, 2**9, 2**6))
"""The least, a usual and a huge batch, so that a function that branches on a shape is seen."""

ROWS = 12
"""The rows of each table in the fingerprint's batch."""


def builtin_equivalent(config: Config) -> tuple[str | None, str | None]:
    """The names of the built-in model and output layer that the config's functions equal.

    A function equals a built-in one if it traces to the same program, as a plain wrapper does.
    One that reaches the same numbers by other operations gets `None`.
    """
    return builtin_model(config), _builtin_output(config)


def fingerprint(config: Config) -> Float[np.ndarray, " 8"]:
    """Eight numbers that the model and its loss give on a fixed batch with fixed tables.

    They depend on `dim`, `pooling`, `window`, `negatives` and `margin`, but not on the settings
    of sampling or speed. Saved models hold them, so never change the batch or the sums.
    """
    shared = config.shared and (1, config.negatives)
    plain = replace(config, shrink=True, empty_windows=False, shared=shared, dense_nodes=4)
    return np.array(_fingerprint(plain))


def same_fingerprint(first: ArrayLike | list, second: ArrayLike | list) -> bool:
    """Whether two fingerprints differ by no more than rounding on another device could."""
    return bool(np.allclose(np.array(first), np.array(second), 2e-4, 2e-4, equal_nan=True))


@lru_cache(maxsize=256)
def builtin_model(config: Config) -> str | None:
    """The first half of `builtin_equivalent`."""
    model = config.architecture
    if isinstance(config.model, str):
        return config.model
    for name, known in MODELS.items():
        alike = all(getattr(model, f) == getattr(known, f) for f in ("predicts", "inputs"))
        if model == known or (alike and _same_programs(trace_model, model, known, [(config,)])):
            return name
    return None


@lru_cache(maxsize=256)
def _builtin_output(config: Config) -> str | None:
    layer, model = config.output_layer, config.architecture
    for name, known in OUTPUTS.items():
        layouts = (None, (1, 8), (4, 8)) if known.needs == ("noise",) else (config.shared,)
        settings = [(model, replace(config, shared=shared)) for shared in layouts]
        alike = layer.needs == known.needs
        if layer == known or (alike and _same_programs(trace_output, layer, known, settings)):
            return name
    return None


def _same_programs(trace: Any, first: Any, second: Any, settings: list[tuple]) -> bool:
    def same(a: Trace, b: Trace) -> bool:
        same_text = a.reads == b.reads and str(a.program) == str(b.program)
        return same_text and all(
            map(np.array_equal, a.program.consts, b.program.consts, strict=False)
        )

    try:
        return all(
            same(trace(first, *setting, probe), trace(second, *setting, probe))
            for setting in settings
            for probe in PROBES
        )
    except Exception:  # the built-in functions run on every probe, so this one is none of them
        return False


@lru_cache(maxsize=256)
def _fingerprint(config: Config) -> tuple[float, ...]:
    shapes = table_shapes(config, Sizes(ROWS, ROWS, ROWS, ROWS))
    tables = {*(config.architecture.inputs or ()), *(config.output_layer.inputs or ()), "output"}
    shapes |= {name: (ROWS, shapes[name][1]) for name in tables}
    params = {name: _fixed(name, shape) for name, shape in shapes.items()}
    ways = {name: _fixed(f"along {name}", shape) for name, shape in shapes.items()}

    def evaluate(params: Params, batch: Batch) -> tuple[Array, Any]:
        def take(name: str, ids: Any = None) -> Array:
            return params[name] if ids is None else params[name][jnp.asarray(ids) % ROWS]

        task = forward(take, batch, config)
        return config.output_layer(take, task, batch, config), task

    with jax.default_matmul_precision("highest"):
        differentiate = jax.jit(jax.value_and_grad(evaluate, has_aux=True))
        (loss, task), grads = jax.device_get(differentiate(params, _fixed_batch(config)))
    # Each sum is over predictions or parameters, so the layout of the task does not matter.
    weight = task.weights.sum(dtype=float) or 1.0
    hidden = task.hidden.astype(float)
    targets = _fixed("targets", (ROWS, hidden.shape[-1]))[task.targets % ROWS]
    length = np.sqrt((task.weights.sum(-1) * (hidden**2).sum(-1)).sum() / weight) or 1.0
    scores = task.weights * np.einsum("gvd,gtd->gvt", hidden, targets)
    slope = np.sqrt(sum((grad.astype(float) ** 2).sum() for grad in grads.values())) or 1.0
    along = {name: (grads[name] * ways[name]).sum(dtype=float) / slope for name in grads}
    scale = hidden.shape[-1] ** 0.25  # undoes the scale of `_fixed`
    numbers = (
        np.log(weight),
        np.log(length),
        scale * scores.sum() / (length * weight),
        scale * np.abs(scores).sum() / (length * weight),
        loss / weight,
        np.log(slope),
        scale * along.pop("output"),
        scale * sum(along.values()),
    )
    return tuple(map(float, numbers))


def _fixed(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Values that give logits near 1. NumPy promises never to change `RandomState`'s stream."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return np.asarray(values / max(shape[-1:], default=1) ** 0.25, np.float32)


def _fixed_batch(config: Config) -> Batch:
    """Four texts, with padding, repeats, uneven weights, and none, one or several categories.

    The formulas mean nothing. They only spread the ids, and give paths of one to three nodes.
    """
    place = np.arange(4 * 16).reshape(4, 16)
    words = np.where(place % 16 < np.array([[16], [9], [4], [1]]), place * place // 3 % ROWS, PAD)
    categories = np.array([[3, PAD, PAD], [0, 5, 7], [PAD, PAD, PAD], [5, 2, PAD]])
    ancestors = np.array(
        [[n % 2, 2 + n % 3, n][: 1 + n % 3] + [PAD] * (2 - n % 3) for n in range(ROWS)]
    )
    classifies = config.architecture.predicts == "categories"
    negatives: np.ndarray = np.arange(config.negatives)[None] * 5 % ROWS
    if "candidates" in (config.output_layer.needs or ()):
        negatives = np.arange(ROWS)
    elif not config.shared:
        negatives = np.tile(negatives, (*(categories if classifies else words).shape, 1))
    fields: Any = {
        "words": words,
        "weights": (words != PAD) * np.array([1, 2, 1, 0, 0.5])[place % 5],
        "entity": np.array([0, 1, 1, 3]),
        "categories": categories,
        "importance": np.array([1, 0.5, 2, 1.5]),
        "reach": place * 3 % 7 % (config.window + 1),
        "negatives": negatives,
        "tree": huffman(np.arange(1, ROWS + 1) ** 2),
        "ancestors": ancestors,
    }
    return Batch(**fields)
