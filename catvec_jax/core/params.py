"""The tables, and their values before training."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from catvec_jax.core.draws import below, uniform
from catvec_jax.core.models import forward
from catvec_jax.core.types import Batch, Config, Params, Sizes


def table_shapes(config: Config, sizes: Sizes) -> dict[str, tuple[int, int]]:
    """The shape of each table that the model reads, found by tracing it."""
    rows = {"word": sizes.words, "entity": sizes.entities, "category": sizes.categories}
    shapes = {}

    def take(table: str, ids: Any) -> Array:
        shapes[table] = (rows[table], config.dim)
        return jnp.zeros((*ids.shape, config.dim))

    ids, ones = (jax.ShapeDtypeStruct((1, 2), dtype) for dtype in (jnp.int32, jnp.float32))
    entity, importance = (jax.ShapeDtypeStruct((1,), like.dtype) for like in (ids, ones))
    fields = (ids, ones, entity, ids, importance, ids)
    task = jax.eval_shape(lambda *arrays: forward(take, Batch(*arrays), config), *fields)
    targets = sizes.categories if config.model == "classifier" else sizes.words
    return shapes | {"output": (targets, task.hidden.shape[-1])}


def init(key: PRNGKeyArray, config: Config, sizes: Sizes) -> Params:
    """Input rows from `U(-0.5, 0.5) / sqrt(dim)` (eq. 3.18), and output rows at zero.

    The classifier runs the other way round: inputs at zero, and `category_codes` as outputs.
    """
    shapes = table_shapes(config, sizes)
    if config.model == "classifier":
        return {"word": jnp.zeros(shapes["word"]), "output": category_codes(key, *shapes["output"])}
    inputs = (name for name in sorted(shapes) if name != "output")
    drawn = {name: (uniform(key, name, shapes[name]) - 0.5) / config.dim**0.5 for name in inputs}
    return jax.tree.map(lambda table: table.astype(float), drawn) | {
        "output": jnp.zeros(shapes["output"])
    }


def category_codes(key: PRNGKeyArray, count: int, dim: int) -> Float[Array, "count dim"]:
    """Unit vectors: the axes for as many categories as there are axes, then random corners."""
    if count <= dim:
        return jnp.eye(count, dim)
    corners = (2 * below(key, "codes", (count - dim, dim), 2) - 1) / dim**0.5
    return jnp.concatenate([jnp.eye(dim), corners])
