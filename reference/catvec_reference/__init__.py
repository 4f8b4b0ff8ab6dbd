"""The core's twin in float64 NumPy, written to be read beside the equations.

It has loops where the core has layouts, and gradients derived by hand. It imports neither JAX
nor catvec_jax. See docs/reference.md.
"""

from catvec_reference.bert import Bert, Packed, bert_vectors
from catvec_reference.huffman import graft, huffman
from catvec_reference.inference import closed_form, fit_rows, infer, item_vectors
from catvec_reference.losses import OUTPUTS, negatives_of, sigmoid, softplus
from catvec_reference.models import MODELS, category_nodes, forward
from catvec_reference.neighbours import nearest, normalise
from catvec_reference.optimizers import OPTIMIZERS, row_adagrad
from catvec_reference.params import category_codes, init, table_shapes
from catvec_reference.products import pool, score
from catvec_reference.sampling import (
    Noise,
    draw_negatives,
    keep_probabilities,
    make_noise,
    noise_probabilities,
    sample,
)
from catvec_reference.step import Info, State, gradients, init_state, loss, make_step, run
from catvec_reference.training import make_chunk, train
from catvec_reference.types import PAD, Batch, Chunk, Config, Input, Params, Prediction, Sizes, Tree

__all__ = [
    "MODELS",
    "OPTIMIZERS",
    "OUTPUTS",
    "PAD",
    "Batch",
    "Bert",
    "Chunk",
    "Config",
    "Info",
    "Input",
    "Noise",
    "Packed",
    "Params",
    "Prediction",
    "Sizes",
    "State",
    "Tree",
    "bert_vectors",
    "category_codes",
    "category_nodes",
    "closed_form",
    "draw_negatives",
    "fit_rows",
    "forward",
    "gradients",
    "graft",
    "huffman",
    "infer",
    "init",
    "init_state",
    "item_vectors",
    "keep_probabilities",
    "loss",
    "make_chunk",
    "make_noise",
    "make_step",
    "nearest",
    "negatives_of",
    "noise_probabilities",
    "normalise",
    "pool",
    "row_adagrad",
    "run",
    "sample",
    "score",
    "sigmoid",
    "softplus",
    "table_shapes",
    "train",
]  # fmt: skip
