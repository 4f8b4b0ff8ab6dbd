"""The hidden vectors of a classifier whose model is a user's function."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from catvec_jax import core
from catvec_jax.core.blocks import stack
from catvec_jax.core.ragged import batches_of, round_up
from catvec_jax.core.step import read
from catvec_jax.core.strips import cut_bags, strip_counts
from catvec_jax.errors import CatvecError
from catvec_jax.members.forks import require_jax

WIDTH, STRIPS, TEXTS = 8, 1024, 64
"""The shape of one call, which is compiled once."""


class OwnPooling:
    """Runs the model on bags of weighted features. It keeps the tables on the device."""

    def __init__(self, config: core.Config, params: Mapping[str, Any]) -> None:
        require_jax("Predicting with your own classifier")
        self._config = config
        self._params = {name: jnp.asarray(values, jnp.float32) for name, values in params.items()}

    def __call__(self, bags: sparse.csr_array) -> Float[np.ndarray, "texts dim"]:
        require_jax("Predicting with your own classifier")
        counts = strip_counts(np.diff(bags.indptr), WIDTH, 0)
        hidden = np.zeros((len(counts), self._params["output"].shape[1]), np.float32)
        for start, end in pairwise(batches_of(counts, STRIPS, TEXTS)):
            ids, values, text = cut_bags(bags[start:end], WIDTH, core.PAD)
            size = (round_up(len(ids), STRIPS),)
            strips = stack(ids, size, core.PAD), stack(values, size, 0), stack(text, size, core.PAD)
            hidden[start:end] = _hidden(self._params, *strips, self._config)[: end - start]
        return np.where(counts[:, None] > 0, hidden, 0)


def require_vector_for_each_text(config: core.Config) -> None:
    """Run the model on shapes alone, with more strips than texts."""
    shapes = core.table_shapes(config, core.Sizes(1))
    params = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in shapes.items()}
    ids = np.zeros((STRIPS, WIDTH), np.int32)
    _hidden.eval_shape(params, ids, ids.astype(np.float32), ids[:, 0], config)


@partial(jax.jit, static_argnames="config")
def _hidden(
    params: core.Params, ids: Array, values: Array, text: Array, config: core.Config
) -> Float[Array, "texts dim"]:
    unknown = jnp.full((TEXTS, 1), core.PAD)
    batch = core.Batch(
        ids, values, text, unknown, jnp.ones(TEXTS), jnp.zeros_like(ids), ancestors=unknown
    )
    hidden = core.forward(partial(read, params), batch, config).hidden
    if len(hidden) != TEXTS:
        raise CatvecError(
            f"The classifier's model gives {len(hidden):,} groups of hidden vectors for {TEXTS} "
            f"texts in {len(ids):,} strips. Give one for each text, as with "
            "jax.ops.segment_sum(strips, batch.entity, len(batch.categories))."
        )
    return hidden.mean(1)
