"""The functional core: pure JAX, arrays in and arrays out. See docs/core.md."""

from catvec_jax.core.huffman import graft, huffman, path_tiles
from catvec_jax.core.inference import closed_form, infer
from catvec_jax.core.losses import OUTPUTS, softplus
from catvec_jax.core.models import MODELS, forward
from catvec_jax.core.neighbours import nearest, normalise
from catvec_jax.core.optimizers import OPTIMIZERS, row_adagrad
from catvec_jax.core.params import category_codes, init, table_shapes
from catvec_jax.core.sampling import (
    CANDIDATES,
    Noise,
    draw_negatives,
    keep_probabilities,
    make_noise,
    noise_probabilities,
    sample,
)
from catvec_jax.core.step import Info, State, init_state, loss, make_step, run
from catvec_jax.core.types import PAD, Batch, Chunk, Config, Params, Sizes, Take, Task, Tree

__all__ = [
    "CANDIDATES", "MODELS", "OPTIMIZERS", "OUTPUTS", "PAD", "Batch", "Chunk", "Config", "Info",
    "Noise", "Params", "Sizes", "State", "Take", "Task", "Tree", "category_codes", "closed_form",
    "draw_negatives", "forward", "graft", "huffman", "infer", "init", "init_state",
    "keep_probabilities", "loss", "make_noise", "make_step", "nearest", "noise_probabilities",
    "normalise", "path_tiles", "row_adagrad", "run", "sample", "softplus", "table_shapes",
]  # fmt: skip
