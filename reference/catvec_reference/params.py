"""The tables, and their values before training."""

import numpy as np
from jaxtyping import Float

from catvec_reference.models import own_tables
from catvec_reference.types import Config, Params, Sizes


def table_shapes(config: Config, sizes: Sizes) -> dict[str, tuple[int, int]]:
    """The shape of each table that the model reads."""
    rows = {"entity": sizes.entities, "category": sizes.categories}
    shapes = {table: (rows[table], config.dim) for table in own_tables(config.model)}
    parts = len(shapes)
    if not str(config.model).endswith("dbow"):
        shapes["word"] = (sizes.words, config.dim)
        parts += 2 * config.window
    if config.pooling != "concat" or config.model in ("skipgram", "classifier"):
        parts = 1
    targets = sizes.categories if config.model == "classifier" else sizes.words
    return shapes | {"output": (targets, parts * config.dim)}


def init(rng: np.random.Generator, config: Config, sizes: Sizes) -> Params:
    """Input rows from `U(-0.5, 0.5) / sqrt(dim)` (eq. 3.18), and output rows at zero.

    The classifier runs the other way round: inputs at zero, and `category_codes` as outputs.
    """
    params = {name: np.zeros(shape) for name, shape in table_shapes(config, sizes).items()}
    if config.model == "classifier":
        return params | {"output": category_codes(rng, sizes.categories, config.dim)}
    for name, table in params.items():
        if name != "output":
            table += rng.uniform(-0.5, 0.5, table.shape) / np.sqrt(config.dim)
    return params


def category_codes(
    rng: np.random.Generator, count: int, dim: int
) -> Float[np.ndarray, "count dim"]:
    """Unit vectors: the axes for as many categories as there are axes, then random corners."""
    codes = np.eye(count, dim)
    for category in range(dim, count):
        codes[category] = rng.choice([-1, 1], dim) / np.sqrt(dim)
    return codes
