"""Vectors for new texts, with every table frozen (3.3.3)."""

import numpy as np
from jaxtyping import Float, Int, Real

from catvec_reference.losses import sigmoid
from catvec_reference.models import own_tables
from catvec_reference.optimizers import row_adagrad, update_rows
from catvec_reference.sampling import noise_probabilities
from catvec_reference.step import gradients
from catvec_reference.types import PAD, Batch, Chunk, Config, Params, Tree


def infer(
    params: Params,
    chunk: Chunk,
    negatives: Int[np.ndarray, "iterations draws"],
    tree: Tree | None,
    config: Config,
    texts: int,
    rate: float = 1.0,
) -> Float[np.ndarray, "texts vector"]:
    """The vectors of new texts: the `item_vectors` of the rows that `fit_rows` gives them."""
    fitted, text = fit_rows(params, chunk, negatives, tree, config, texts, rate), np.arange(texts)
    return item_vectors(fitted, text, text[:, None], None, config)


def item_vectors(
    params: Params,
    entity: Int[np.ndarray, " items"],
    categories: Int[np.ndarray, "items slots"],
    ancestors: Int[np.ndarray, "categories levels"] | None,
    config: Config,
) -> Float[np.ndarray, "items vector"]:
    """Entity plus mean category, or `[entity; category]` under `concat`."""
    own, ids = own_tables(config.model), {"entity": entity[:, None], "category": categories}
    parts = np.zeros((len(entity), len(own), config.dim))
    for item, part in np.ndindex(len(entity), len(own)):
        if rows := [row for row in ids[own[part]][item] if row != PAD]:
            parts[item, part] = params[own[part]][rows].mean(0, dtype=np.float64)
    if config.pooling == "concat":
        return parts.reshape(len(entity), len(own) * config.dim)
    return parts.sum(1)


def fit_rows(
    params: Params,
    chunk: Chunk,
    negatives: Int[np.ndarray, "iterations draws"],
    tree: Tree | None,
    config: Config,
    texts: int,
    rate: float = 1.0,
) -> Params:
    """The thesis's iterated fit, one text at a time. `chunk.entity` gives each strip's text.

    The text gets an entity row and, if the model has categories, a category row, both from zero.
    An iteration is one step of `row_adagrad` over the whole text, with full windows, that
    iteration's row of `negatives`, and a linearly falling rate. With `empty_windows`, iteration
    `i` has the reach `i mod (window + 1)`.
    """
    own, optimizer = own_tables(config.model), row_adagrad(rate)
    if not own:
        raise ValueError(f"{config.model!r} has no entity row to fit. Use an ev- or cv- model.")
    fitted = {name: np.zeros((texts, config.dim)) for name in own}
    for text in range(texts):
        words, weights = chunk.words[chunk.entity == text], chunk.weights[chunk.entity == text]
        row, reach = np.zeros(len(words), int), np.full(words.shape, config.window)
        batch = Batch(words, weights, row, row[:, None], np.ones(len(words)), reach, None, tree)
        rows = {name: np.zeros((1, config.dim)) for name in own}
        slots = {name: optimizer.init(1, config.dim) for name in own}
        for done, draws in enumerate(negatives):
            batch = batch._replace(negatives=draws if config.output == "softmax" else draws[None])
            if config.empty_windows:
                batch = batch._replace(reach=np.full(words.shape, done % (config.window + 1)))
            grads, scale = gradients(params | rows, batch, config), 1 - done / len(negatives)
            for name in own:
                rows[name], slots[name] = update_rows(
                    optimizer, rows[name], slots[name], grads[name], done + 1, scale
                )
        for name in own:
            fitted[name][text] = rows[name][0]
    return fitted


def closed_form(
    output: Float[np.ndarray, "words hidden"],
    centre: Float[np.ndarray, " hidden"],
    counts: Real[np.ndarray, " words"],
    tree: Tree | None,
    config: Config,
) -> Float[np.ndarray, "words hidden"]:
    """Each word's offset `A_w`: a DBOW text's hidden vector is `centre` plus their mean.

    Word `w`'s expected loss is a sum of terms `c softplus(-s u·h)`. At `h = centre`, a term has
    the gradient `-c s sigmoid(-s u·h) u` and the Hessian `c sigmoid(u·h) sigmoid(-u·h) u uᵀ`.
    `A_w = -H⁻¹ g_w` is one Newton step, where `g_w` is the word's gradient and `H` is the words'
    Hessians averaged by frequency, plus 1 % of its mean diagonal.
    """
    output, size = output.astype(np.float64), len(centre)

    def derivatives(terms: list[tuple[int, int, float]]) -> tuple[np.ndarray, np.ndarray]:
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        for row, sign, times in terms:
            u, x = output[row], float(output[row] @ centre)
            gradient -= times * sign * sigmoid(-sign * x) * u
            hessian += times * sigmoid(x) * sigmoid(-x) * np.outer(u, u)
        return gradient, hessian

    noise = [] if tree else (config.negatives * noise_probabilities(counts)).tolist()
    from_noise, hessian = derivatives([(word, -1, times) for word, times in enumerate(noise)])
    grads = np.zeros(output.shape)
    for word, frequency in enumerate(counts / counts.sum(dtype=np.float64)):
        path = tree.path(word) if tree else [(word, 1)]
        from_word, curvature = derivatives([(row, sign, 1.0) for row, sign in path])
        grads[word] = from_word + from_noise
        hessian += frequency * curvature
    hessian += (0.01 * np.trace(hessian) / size + 1e-12) * np.eye(size)
    return -np.linalg.solve(hessian, grads.T).T
