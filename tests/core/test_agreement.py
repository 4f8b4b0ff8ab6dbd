"""The compiled core against the reference, on every kind of input."""

import itertools

import numpy as np
import pytest
from core.examples import CONFIGS, SEEDS, STEPS, agreed, covering, fixed, problem
from hypothesis import given, settings
from hypothesis import strategies as st

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import Core
from catvec_reference.conform.cases import infer_arguments, make_config
from catvec_reference.conform.inputs import KINDS as ALL_KINDS
from catvec_reference.conform.inputs import SIZES

KINDS = [kind for kind in ALL_KINDS if kind != "empty-windows"]
"""Empty windows have a test of their own in test_vectors.py, and one below."""


def test_every_part_of_the_core_has_a_twin_and_meets_every_model():
    for registry in ("MODELS", "OUTPUTS", "OPTIMIZERS"):
        assert getattr(core, registry).keys() == getattr(reference, registry).keys()
    layouts = {"CANDIDATES", "Take", "Task", "Dataset", "batches"}
    records = {"Architecture", "Dense", "Output", "Table", "parameters"}
    of_functions = {"builtin_equivalent", "fingerprint", "same_fingerprint"}
    renamed = {"negative_scores"}  # the twin is `negatives_of`
    assert set(core.__all__) - set(reference.__all__) <= layouts | records | of_functions | renamed
    met = {(c.model, part) for c, rule, _ in covering() for part in (c.output, c.pooling, rule)}
    assert met >= set(itertools.product(core.MODELS, [*core.OUTPUTS, *core.OPTIMIZERS]))
    pooled = core.MODELS.keys() - {"skipgram", "classifier"}
    assert met >= set(itertools.product(pooled, ["sum", "mean", "concat"]))


@pytest.mark.parametrize("config", CONFIGS)
@settings(max_examples=3)
@given(data=st.data())
def test_loss_and_gradients(config, data):
    for kind in KINDS:
        params, batch = problem(data, config, kind)
        for operation in ("loss", "gradients"):
            agreed(Core(), operation, params=params, batch=batch, config=config)


@pytest.mark.parametrize(("config", "optimizer"), STEPS)
@settings(max_examples=2)
@given(data=st.data())
def test_several_updates(config, optimizer, data):
    """Each step starts where the core's last ended. Untouched rows must stay to the bit."""
    for start, kinds in (("fresh", ("plain", "repeats", "padding")), ("large", ("one-word",))):
        params, _ = problem(data, config, start)
        state = reference.init_state(params, reference.OPTIMIZERS[optimizer](0.25))
        for kind, scale in zip(kinds, (1.0, 0.75, 0.5), strict=False):
            _, batch = problem(data, config, kind)
            rule = {"optimizer": optimizer, "rate": 0.25, "scale": scale}
            after = agreed(Core(), "update", state=state, batch=batch, config=config, **rule)
            state = reference.State(**after, step=state.step + 1)


@pytest.mark.parametrize(
    "cell",
    [
        "ev-dbow sum neg-shared",
        "cv-dbow concat hs",
        "cv-dbow mean softmax",
        "ev-dm sum hs",
        "cv-dm mean neg-shared",
        "cv-dm concat neg-shared",
    ],
)
@settings(max_examples=2)
@given(data=st.data(), seed=SEEDS)
def test_inference(cell, data, seed):
    config, rng = make_config(*cell.split(), dim=3), np.random.default_rng(seed)
    for kind in KINDS:
        arguments = infer_arguments(rng, *problem(data, config, kind), config)
        vectors = agreed(Core(), "infer", **arguments)
        assert not vectors[1].any(), "a text with no words has a zero vector"


@pytest.mark.parametrize(
    "config", [c for c, *_ in covering() if "word" in reference.table_shapes(c, SIZES)]
)
def test_reaches_of_zero(config):
    params, batch = fixed(config, "empty-windows")
    agreed(Core(), "gradients", params=params, batch=batch, config=config)
