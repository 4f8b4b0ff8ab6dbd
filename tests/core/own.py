"""Models and a loss as a researcher would write them, on public names alone, with their twins."""

import jax
import jax.numpy as jnp
import numpy as np

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.core import PAD


def word_weights(batch):
    return batch.weights * batch.importance[:, None] * (batch.words != PAD)


def ancestors_sum(take, batch, config):
    """DBOW in which a category is the sum of its ancestors' rows and its own."""
    nodes = core.category_nodes(batch)
    total = (take("node", nodes) * (nodes != PAD)[..., None]).sum((1, 2))
    category = total / jnp.maximum((batch.categories != PAD).sum(1, keepdims=True), 1)
    hidden = take("entity", batch.entity) * (batch.entity != PAD)[:, None] + category
    return core.Task(hidden[:, None], batch.words, word_weights(batch)[:, None])


ANCESTORS = core.Architecture(ancestors_sum, tables=[core.Table("node", "nodes")])


def ancestors_predictions(batch, config):
    for prediction in reference.forward(batch, config._replace(model="ev-dbow", pooling="sum")):
        count = int((batch.categories[prediction.text] != PAD).sum())
        nodes = reference.category_nodes(batch)[prediction.text].ravel().tolist()
        rows = [reference.Input("node", node, 1 / count) for node in nodes if node != PAD]
        yield prediction._replace(inputs=prediction.inputs + rows)


def ancestors_twin(params, batch, config):
    return reference.loss(params, batch, config._replace(model=ancestors_predictions))


def attention(take, batch, config):
    """A classifier that weighs a text's features by attention, then applies a dense layer."""
    rows, texts = take("word", batch.words), len(batch.categories)
    scores = jnp.exp(jnp.tanh(rows @ take("query"))) * batch.weights * (batch.words != PAD)
    total = jax.ops.segment_sum(jnp.einsum("sw,swd->sd", scores, rows), batch.entity, texts)
    mass = jax.ops.segment_sum(scores.sum(1), batch.entity, texts)
    hidden = take("gain") * (total / (mass[:, None] + 1e-3)) @ take("layer")
    weights = (batch.categories != PAD) * batch.importance[:, None]
    return core.Task(hidden[:, None], batch.categories, weights[:, None])


ATTENTION = core.Architecture(
    attention,
    dense=[
        core.Dense("query", ["dim"]),
        core.Dense("layer", ["dim", lambda config: 2 * config.dim]),
        core.Dense("gain", [], jax.nn.initializers.ones),
    ],
)


def hinge(take, task, batch, config):
    true = task.hidden @ take("output", task.targets).mT + take("bias", task.targets).mT
    false, shares = core.negative_scores(take, task, batch)
    return (task.weights * (shares * jax.nn.relu(1 - true[..., None] + false)).sum(-1)).sum()


HINGE = core.Output(hinge, tables=[core.Table("bias", "words", 1, jax.nn.initializers.zeros)])


def hinge_twin(params, batch, config):
    total = 0.0
    for prediction in reference.forward(batch, config):
        hidden = reference.step.hidden_vector(params, prediction.inputs, config.dim)
        logits = params["output"] @ hidden
        true = logits[prediction.target] + params["bias"][prediction.target, 0]
        false = logits[reference.negatives_of(prediction, batch)]
        total += prediction.weight * np.maximum(0, 1 - true + false).mean()
    return total


def wrapped(function):
    return lambda *arguments: function(*arguments)
