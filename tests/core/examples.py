"""Hypothesis strategies for the core's inputs. Shapes follow the config, so XLA compiles once."""

import numpy as np
import pytest
from core.speed import unchecked
from hypothesis import strategies as st

from catvec_reference import MODELS, OPTIMIZERS, PAD
from catvec_reference.conform import Case, inputs
from catvec_reference.conform.cases import LAYERS, POOLINGS, make_config
from catvec_reference.conform.compare import mismatch
from catvec_reference.conform.nested import cast


def covering():
    """Each model with each output layer and optimiser, and with each pooling that it has."""
    for row, model in enumerate(MODELS):
        for column, layer in enumerate(LAYERS):
            pooled = model not in ("skipgram", "classifier")
            pooling = POOLINGS[(row + column) % 3] if pooled else "sum"
            optimizer = list(OPTIMIZERS)[(row + column) % 4]
            yield make_config(model, pooling, layer, dim=3), optimizer, f"{model}-{pooling}-{layer}"


CONFIGS = [pytest.param(config, id=name) for config, _, name in covering()]
STEPS = [pytest.param(config, rule, id=f"{name}-{rule}") for config, rule, name in covering()]
SEEDS = st.integers(0, 2**32 - 1)


def fixed(config, kind="plain", seed=0):
    """Tables and a batch of one kind."""
    rng = np.random.default_rng(seed)
    params = inputs.random_params(rng, config, kind)
    return cast(params, "float32"), cast(inputs.random_batch(rng, config, kind), "float32")


def problem(data, config, kind):
    """Tables and a batch of one kind, with a few ids repeated or padded anywhere."""
    params, batch = fixed(config, kind, data.draw(SEEDS, label=f"{kind} seed"))
    edits = st.tuples(
        st.sampled_from(["words", "entity", "categories"]),
        st.integers(0, batch.words.size - 1),
        st.sampled_from([0, 1, PAD]),
    )
    for field, place, value in data.draw(st.lists(edits, max_size=4), label="edits"):
        ids = getattr(batch, field)
        ids.flat[place % ids.size] = value
    return params, batch


def agreed(implementation, operation, **arguments):
    """The implementation's result, which must be the reference's to float32 rounding."""
    case = Case(operation, operation, cast(arguments, "float32"))
    result = getattr(implementation, operation)(*case.arguments.values())
    with unchecked():
        assert mismatch(case, result, "float32") is None
    return result
