"""The reference by itself: its derivatives, its probabilities, and that it learns."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from core.examples import CONFIGS, SEEDS, fixed, problem
from core.speed import unchecked
from hypothesis import given, settings
from hypothesis import strategies as st

import catvec_reference as reference
from catvec_reference import Batch, Config
from catvec_reference.conform.cases import make_config
from catvec_reference.conform.nested import cast


@pytest.mark.parametrize("config", CONFIGS)
@settings(max_examples=2)
@given(data=st.data(), seed=SEEDS)
def test_gradients_are_finite_differences(config, data, seed):
    """Along a random direction in each table, which a wrong number anywhere would change."""
    rng, h = np.random.default_rng(seed), 1e-6
    for kind in ("repeats", "padding", "one-word", "large"):
        params, batch = problem(data, config, kind)
        params = cast(params, "float64")
        for name, grad in reference.gradients(params, batch, config).items():
            way = rng.normal(size=grad.shape)
            with unchecked():
                up, down = (
                    reference.loss(params | {name: params[name] + step * way}, batch, config)
                    for step in (h, -h)
                )
            slope = pytest.approx((up - down) / (2 * h), rel=1e-6, abs=1e-8 * (1 + up))
            assert (grad * way).sum() == slope


def test_a_loss_worked_by_hand():
    """h = (1, 2) + (1, -1) = (2, 1), so the three logits are 2, 1 and -1."""
    params = {
        "entity": np.array([[1.0, 2.0]]),
        "category": np.array([[1.0, -1.0]]),
        "output": np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 1.0]]),
    }
    batch = Batch(*reference.make_chunk([[0]], [[0]]), np.ones((1, 1), int), np.array([[[1, 2]]]))
    expected = np.log((1 + np.exp(-2)) * (1 + np.exp(1)) * (1 + np.exp(-1)))
    assert reference.loss(params, batch, Config(dim=2, negatives=2)) == pytest.approx(expected)
    batch, config = (
        batch._replace(negatives=np.arange(3)),
        Config(output="softmax", dim=2, margin=3),
    )
    expected = -np.log(np.exp(2 - 3) / np.exp([2 - 3, 1, -1]).sum())
    assert reference.loss(params, batch, config) == pytest.approx(expected)


def test_shared_negatives_have_the_textbook_loss_as_their_mean():
    """Both means are exact: sums over every draw, weighted by its probability."""
    config = make_config("cv-dm", "mean", "neg", dim=3)
    params, batch = fixed(config)
    q = reference.noise_probabilities(np.array([9, 4, 1]))

    def mean(draws, shape):
        return sum(
            q[list(ids)].prod()
            * reference.loss(params, batch._replace(negatives=np.tile(ids, shape)), config)
            for ids in itertools.product(range(3), repeat=draws)
        )

    textbook = mean(config.negatives, (*batch.words.shape, 1))
    assert mean(3, (1, 1)) == pytest.approx(textbook, rel=1e-12)


@pytest.mark.parametrize(
    ("model", "output", "optimizer", "rate"),
    [
        ("cv-dbow", "neg", "row-adagrad", 0.5),
        ("ev-dbow", "hs", "adagrad", 0.3),
        ("cv-dm", "hs", "adam", 0.1),
        ("classifier", "softmax", "sgd", 0.3),
    ],
)
def test_it_learns_planted_categories(model, output, optimizer, rate):
    rng, labels = np.random.default_rng(0), np.arange(18) % 3
    texts = [(4 * label + rng.integers(4, size=5)).tolist() for label in labels]
    config = Config(model, output, dim=6, window=1, negatives=3, shared=None)
    rule = reference.OPTIMIZERS[optimizer](rate)
    params, losses = reference.train(texts[:12], labels[:12, None].tolist(), config, rule, epochs=8)
    assert losses[-1] < 0.8 * losses[0]
    if model == "classifier":
        found = [(params["output"] @ params["word"][text].sum(0)).argmax() for text in texts[12:]]
    else:
        counts = np.bincount(np.concatenate(texts[:12]))
        negatives = reference.draw_negatives(rng, reference.make_noise(counts), (8, 6))
        chunk, tree = reference.make_chunk(texts[12:]), reference.huffman(counts)
        vectors = reference.infer(params, chunk, negatives, tree, config, 6)
        items = params["entity"] + (params["category"][labels[:12]] if "category" in params else 0)
        found = labels[reference.nearest(vectors, items, 1)[1][:, 0]]
    assert list(found) == list(labels[12:])


@pytest.mark.parametrize("field", ["model", "output", "pooling"])
def test_an_unknown_name_is_named(field):
    config = make_config("cv-dm", "mean", "hs")
    with pytest.raises(ValueError, match=f"config.{field} is 'typo'. Choose from"):
        reference.loss(*fixed(config), config._replace(**{field: "typo"}))


def test_neither_it_nor_the_kit_imports_jax():
    code = """
import sys
from catvec_reference.conform.main import main
assert main(["catvec_reference.conform:Reference", "--model", "cv-dbow", "--kind", "plain"]) == 0
assert not {"jax", "catvec_jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
