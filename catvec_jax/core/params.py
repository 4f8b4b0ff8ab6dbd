"""The tables and dense parameters, and their values before training."""

import zlib

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from catvec_jax.core.config import Config
from catvec_jax.core.draws import below, uniform
from catvec_jax.core.records import STANDARD, Dense, Table, declarations
from catvec_jax.core.tracing import hidden_width
from catvec_jax.core.types import Params, Sizes


def parameters(config: Config) -> dict[str, Table | Dense]:
    """The record of every array in `Params`: the standard tables that the model and its loss
    read, all that they declare, and `output`, which has a row for each target."""
    model, layer = config.architecture, config.output_layer
    read = {*(model.inputs or ()), *(layer.inputs or ())}
    parts = {
        name: part
        for name, part in sorted(declarations(model, layer).items())
        if name in read or part not in STANDARD
    }
    hidden = hidden_width(model, config.for_tracing())
    parts.setdefault("output", Table("output", str(model.predicts), hidden))
    return parts


def table_shapes(config: Config, sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """The shape of each array that `init` makes."""
    return {name: shape_of(part, config, sizes) for name, part in parameters(config).items()}


def shape_of(part: Table | Dense, config: Config, sizes: Sizes) -> tuple[int, ...]:
    if isinstance(part, Dense):
        return part.lengths(config)
    rows = getattr(sizes, part.rows) if isinstance(part.rows, str) else part.rows
    return (rows, *part.lengths(config))


def init(key: PRNGKeyArray, config: Config, sizes: Sizes) -> Params:
    """Input rows from `U(-0.5, 0.5) / sqrt(dim)` (eq. 3.18), and output rows at zero.

    A model that predicts categories starts the other way round: `word` at zero, and
    `category_codes` as outputs. A declaration's own `init` comes before either rule.
    """
    classifies, params = config.architecture.predicts == "categories", {}
    for name, part in parameters(config).items():
        shape = shape_of(part, config, sizes)
        if part.init:
            values = part.init(jax.random.fold_in(key, zlib.crc32(name.encode()) >> 1), shape)
            if jnp.shape(values) != shape:
                raise ValueError(f"The init of {name!r} gave {jnp.shape(values)}. Give {shape}.")
        elif name == ("word" if classifies else "output"):
            values = jnp.zeros(shape)
        elif name == "output":
            values = category_codes(key, *shape)
        else:
            values = (uniform(key, name, shape) - 0.5) / config.dim**0.5
        params[name] = jnp.asarray(values, float)
    return params


def category_codes(key: PRNGKeyArray, count: int, dim: int) -> Float[Array, "count dim"]:
    """Unit vectors: one axis for each of the first `dim` categories, then random signs."""
    if count <= dim:
        return jnp.eye(count, dim)
    corners = (2 * below(key, "codes", (count - dim, dim), 2) - 1) / dim**0.5
    return jnp.concatenate([jnp.eye(dim), corners])
