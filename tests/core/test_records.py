"""A user's function is described, and told from a built-in one, by what it does."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from core.examples import fixed
from core.own import ANCESTORS, ATTENTION, HINGE, hinge, wrapped
from core.speed import unchecked

from catvec_jax import core
from catvec_jax.adapters.conformance import to_core
from catvec_jax.core import PAD
from catvec_reference.conform.cases import make_config

SIZES = core.Sizes(12, 6, 7, 10)
DBOW, NEG = core.MODELS["cv-dbow"], core.OUTPUTS["neg"]


@pytest.mark.parametrize(
    ("model", "output"),
    [*zip(core.MODELS, [*core.OUTPUTS] * 3, strict=False), ("classifier", "softmax")],
)
@unchecked()
def test_a_wrapper_is_described_initialised_and_trained_as_the_name_is(model, output):
    named = core.Config(model, output, dim=3, window=2, shared=(2, 3))
    own = replace(named, model=wrapped(core.MODELS[model]), output=wrapped(core.OUTPUTS[output]))
    assert own.architecture == replace(named.architecture, function=own.model)
    assert own.output_layer == replace(named.output_layer, function=own.output)
    assert core.builtin_equivalent(own) == core.builtin_equivalent(named) == (model, output)

    batch = fixed(make_config(model, "sum", "hs"))[1]
    chunks = core.Chunk(*(part[None] for part in batch[:5]))
    counts = np.arange(1, len(batch.tree.nodes) + 1)
    noise, optimizer = core.make_noise(counts, 0.1, core.huffman(counts)), core.row_adagrad(0.5)

    def program(config):
        def train(key):
            state = core.init_state(core.init(key, config, SIZES), optimizer)
            step = core.make_step(config, optimizer)
            return core.run(step, state, key, chunks, np.ones(1), noise, config)

        return jax.jit(train).lower(jax.random.key(0)).as_text()

    assert program(own) == program(named), "the same program gives the same bits"


def test_declarations_and_the_facts_that_are_found():
    tree, pooled = core.Config(ANCESTORS, HINGE, 3), core.Config(ATTENTION, "softmax", 3)
    assert tree.architecture == replace(
        ANCESTORS,
        predicts="words",
        windows=False,
        pooling="sum",
        empty_windows=False,
        inputs=("entity", "node"),
        own=("entity", "node"),
        ancestors=True,
    )
    assert core.table_shapes(tree, SIZES) == {
        "bias": (12, 1),
        "entity": (6, 3),
        "node": (10, 3),
        "output": (12, 3),
    }
    assert (pooled.architecture.predicts, pooled.architecture.windows) == ("categories", False)
    params = jax.jit(core.init, static_argnums=(1, 2))(jax.random.key(0), pooled, SIZES)
    shapes = {"gain": (), "layer": (3, 6), "query": (3,), "word": (12, 3), "output": (7, 6)}
    assert jax.tree.map(np.shape, params) == shapes
    assert params["gain"] == 1
    assert core.builtin_equivalent(tree) == (None, None)
    assert core.Config(replace(ANCESTORS, windows=True)).architecture.pooling == "mean"


def test_a_mask_does_not_decide_what_is_predicted():
    def labelled(take, batch, config):
        task = core.MODELS["classifier"](take, batch, config)
        return task._replace(targets=jnp.where((batch.words != PAD).any(), task.targets, PAD))

    assert core.Config(labelled).architecture.predicts == "categories"


def test_what_a_loss_needs():
    def both(*arguments):
        return NEG(*arguments) + core.OUTPUTS["hs"](*arguments)

    assert core.Config("cv-dbow", both).output_layer.needs == ("tree", "noise")
    assert core.Config("cv-dbow", HINGE).output_layer.needs == ("noise",)
    assert core.Config("classifier", HINGE).output_layer.needs == ("candidates",)
    assert core.Config("classifier", replace(HINGE, needs="noise")).output_layer.needs == ("noise",)


@pytest.mark.parametrize(
    "change",
    [
        lambda batch: batch._replace(categories=batch.categories[:, :8]),
        lambda batch: batch._replace(importance=jnp.ones_like(batch.importance)),
        lambda batch: batch._replace(words=jnp.minimum(batch.words, 10**6)),
        lambda batch: (
            batch._replace(weights=batch.weights / 2) if batch.words.shape[1] > 500 else batch
        ),
    ],
    ids=["many categories", "importance", "padding", "long strips"],
)
def test_a_model_that_differs_only_now_and_then_is_not_built_in(change):
    config = core.Config(lambda take, batch, config: DBOW(take, change(batch), config))
    assert core.builtin_equivalent(config) == (None, "neg")


def test_a_loss_that_differs_only_in_its_gradient_is_not_built_in():
    def detached(take, task, batch, config):
        return NEG(take, task._replace(hidden=jax.lax.stop_gradient(task.hidden)), batch, config)

    config = core.Config("cv-dbow", detached, dim=8)
    assert core.builtin_equivalent(config) == ("cv-dbow", None)
    assert not core.same_fingerprint(core.fingerprint(config), FINGERPRINTS["cv-dbow", "neg"])


FINGERPRINTS = {
    ("cv-dbow", "neg"): [3.157, 0.6328, -0.27523, 0.60949, 4.51305, 3.85464, 0.0541, 1.25004],
    ("cv-dm", "hs"): [3.157, 1.43522, 0.60096, 1.09048, 8.74806, 4.65674, -0.4953, 0.31254],
    ("classifier", "softmax"): [1.0986, 1.9932, -0.3505, 0.4096, 4.2976, 3.1292, -0.8412, -0.2996],
}


@pytest.mark.parametrize(("model", "output"), FINGERPRINTS)
def test_fingerprints_never_change(model, output):
    """Saved models hold them. Neither a wrapper nor a setting of sampling or speed matters."""
    parts = wrapped(core.MODELS[model]), wrapped(core.OUTPUTS[output])
    config = core.Config(*parts, dim=8, shared=None, shrink=False, dense_nodes=9)
    assert core.same_fingerprint(core.fingerprint(config), FINGERPRINTS[model, output])


def test_fingerprints_tell_functions_apart():
    def first_category(take, batch, config):
        return DBOW(take, batch._replace(categories=batch.categories[:, :1]), config)

    configs = [core.Config(first_category), core.Config(ANCESTORS, HINGE)]
    configs.append(core.Config(ATTENTION, "softmax"))
    prints = [core.fingerprint(replace(config, dim=8)) for config in configs]
    prints += FINGERPRINTS.values()
    same = [[core.same_fingerprint(a, b) for a in prints] for b in prints]
    assert np.isfinite(prints).all() and np.array_equal(same, np.eye(len(prints)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: core.Config(ANCESTORS.function).architecture, r"core.Table\('node', rows="),
        (lambda: core.Config(output=hinge).output_layer, r"take\('bias'\) finds no such table"),
        (lambda: core.Config(lambda take, *_: take("word")).architecture, "'word' is a Table"),
        (lambda: core.Table("node", "leaves"), "one of: words, entities, categories, nodes"),
        (lambda: core.Dense("w", ["dims"]).lengths(core.Config()), "the length 'dims'"),
        (lambda: core.Output(hinge, ["noise", "candidates"]), "one of 'noise' and 'candidates'"),
        (lambda: core.Config(shared=(0, 8)), r"shared is \(0, 8\)"),
        (
            lambda: core.Config(replace(ANCESTORS, dense=[core.Dense("node", [3])])).architecture,
            "'node' is declared in two ways",
        ),
        (
            lambda: core.loss(
                {}, to_core(fixed(make_config("cbow", "sum", "hs"))[1]), core.Config(ANCESTORS)
            ),
            r"make_noise\(\.\.\., ancestors=",
        ),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
