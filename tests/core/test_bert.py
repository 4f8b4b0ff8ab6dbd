"""The encoder against its twin."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import catvec_reference as reference
from catvec_jax import core

DIM, WIDE, LAYERS, TEXTS = 8, 12, 2, 6
vectors = jax.jit(core.bert_vectors, static_argnums=(2, 3))


def problem(seed):
    rng = np.random.default_rng(seed)
    shapes = {"word": (20, DIM), "position": (10, DIM), "scale": (DIM,), "shift": (DIM,)}
    sizes = dict.fromkeys(("query", "key", "value", "attended"), (DIM, DIM))
    for name, size in (sizes | {"up": (DIM, WIDE), "down": (WIDE, DIM)}).items():
        shapes |= {f"layers.{name}": (LAYERS, *size), f"layers.{name}_bias": (LAYERS, size[1])}
    for name in ("attended_scale", "attended_shift", "down_scale", "down_shift"):
        shapes[f"layers.{name}"] = (LAYERS, DIM)
    weights = {name: rng.normal(0, 0.6, shape).astype(np.float32) for name, shape in shapes.items()}
    texts = np.stack([rng.choice([-1, *own], 10) for own in ([0, 1, 2], [3, 4])])  # 5 is empty
    ids, positions = rng.integers(20, size=(2, 10)), rng.integers(10, size=(2, 10))
    return weights, core.Packed(ids, positions, texts, rng.random((2, 10)) < 0.8)


@pytest.mark.parametrize(
    "bert", [(2, 1e-12, "gelu", "mean"), (4, 1e-5, "gelu_new", "max"), (1, 1e-2, "relu", "mean")]
)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**31))
def test_packed_texts_get_the_vectors_that_they_would_get_alone(bert, seed):
    weights, batch = problem(seed)
    expected = reference.bert_vectors(weights, batch, reference.Bert(*bert), TEXTS)
    assert expected[:5].any() and not expected[5].any()
    np.testing.assert_allclose(
        vectors(weights, batch, core.Bert(*bert), TEXTS), expected, atol=2e-4
    )


def test_its_gradient_is_the_twins_slope():
    (weights, batch), bert, (way, _) = problem(0), core.Bert(2), problem(1)
    slopes = jax.jit(jax.grad(lambda w: (vectors(w, batch, bert, TEXTS) ** 2).sum()))(weights)

    def loss(step):
        moved = {
            name: w.astype(float) + step * way[name].astype(float) for name, w in weights.items()
        }
        return (reference.bert_vectors(moved, batch, bert, TEXTS) ** 2).sum()

    along = sum(float((slopes[name] * way[name]).sum()) for name in weights)
    assert along == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-3)
