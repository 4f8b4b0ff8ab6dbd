"""Every random choice of a step: subsampling, windows and negatives."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from catvec_jax.core.config import Config
from catvec_jax.core.draws import below, uniform
from catvec_jax.core.types import PAD, Batch, Chunk, Tree

CANDIDATES = 1024
"""Up to this many categories, the softmax scores them all."""


class Noise(NamedTuple):
    """What is the same in every step: the targets' distribution, and the two trees."""

    accept: Float[ArrayLike, " targets"]
    alias: Int[ArrayLike, " targets"]
    """Walker's alias table: draw a row evenly, then keep it with `accept` or take its `alias`."""
    keep: Float[ArrayLike, " targets"] | None = None
    """The chance that subsampling keeps each word."""
    tree: Tree | None = None
    ancestors: Int[ArrayLike, "categories levels"] | None = None
    """Both are passed on to each batch as they are."""


def noise_probabilities(counts: Real[np.ndarray, " words"]) -> Float[np.ndarray, " words"]:
    """The distribution of negatives: in proportion to `count^0.75`."""
    power = np.asarray(counts, np.float64) ** 0.75
    return power / power.sum()


def keep_probabilities(
    counts: Real[np.ndarray, " words"], subsample: float
) -> Float[np.ndarray, " words"]:
    """`min(1, sqrt(t/f) + t/f)` for a word of relative frequency `f`."""
    ratio = subsample * np.sum(counts) / np.maximum(counts, 1e-30)
    return np.minimum(1, np.sqrt(ratio) + ratio)


def make_noise(
    counts: Real[np.ndarray, " targets"],
    subsample: float = 0.0,
    tree: Tree | None = None,
    ancestors: Int[ArrayLike, "categories levels"] | None = None,
) -> Noise:
    """Prepare sampling from the targets' counts. Hierarchical softmax needs `huffman(counts)`."""
    height = noise_probabilities(counts) * len(counts)
    accept, alias = np.ones(len(counts)), np.arange(len(counts), dtype=np.int32)
    short, tall = np.flatnonzero(height < 1), np.flatnonzero(height >= 1)
    if len(short) and len(tall):
        # Each target is a column, and each column must reach the height 1 with the help of one
        # other, its alias. Running sums pair them without a loop: a short column's alias is the
        # first tall one that has height left to give. A tall column that gives too much becomes
        # short, and its alias is the next tall one.
        gaps = np.concatenate([[0], np.cumsum(1 - height[short])])
        excess = np.cumsum(height[tall] - 1)
        donor = np.minimum(np.searchsorted(excess, gaps[:-1], side="right"), len(tall) - 1)
        accept[short], alias[short] = height[short], tall[donor]
        given = gaps[np.minimum(np.searchsorted(gaps, excess[:-1]), len(short))]
        accept[tall[:-1]], alias[tall[:-1]] = 1 - (given - excess[:-1]), tall[1:]
    keep = keep_probabilities(counts, subsample).astype(np.float32) if subsample else None
    return Noise(accept.astype(np.float32), alias, keep, tree, ancestors)


def draw_negatives(key: PRNGKeyArray, noise: Noise, shape: tuple[int, ...]) -> Int[Array, "*shape"]:
    """Independent draws from `noise_probabilities`."""
    accept, alias = jnp.asarray(noise.accept), jnp.asarray(noise.alias)
    row = below(key, "row", shape, len(alias))
    return jnp.where(uniform(key, "accept", shape) < accept[row], row, alias[row])


def sample(key: PRNGKeyArray, chunk: Chunk, noise: Noise, config: Config) -> Batch:
    """Make a chunk's random choices."""
    words, weights, entity, categories, importance = map(jnp.asarray, chunk[:5])
    classifies, needs = config.architecture.predicts == "categories", config.output_layer.needs
    if noise.keep is not None and not classifies:
        words, weights = _subsample(key, words, weights, jnp.asarray(noise.keep))
    shortest = 1 - config.empty_windows if config.shrink else config.window
    reach = shortest + below(key, "reach", words.shape, config.window - shortest + 1)
    targets, negatives = categories if classifies else words, None
    if needs and "candidates" in needs:
        negatives = _candidates(key, targets, chunk.rivals, noise)
    elif needs and "noise" in needs:
        shape = config.shared or (*targets.shape, config.negatives)
        negatives = draw_negatives(key, noise, shape)
    return with_trees(
        Batch(words, weights, entity, categories, importance, reach, negatives), noise
    )


def with_trees(batch: Batch, noise: Noise) -> Batch:
    """The batch with the Huffman tree and the category tree, as far as `noise` has them."""
    ancestors = None if noise.ancestors is None else jnp.asarray(noise.ancestors)
    return batch._replace(tree=noise.tree, ancestors=ancestors)


def _subsample(
    key: PRNGKeyArray,
    words: Int[Array, "strips width"],
    weights: Float[Array, "strips width"],
    keep: Float[Array, " words"],
) -> tuple[Int[Array, "strips width"], Float[Array, "strips width"]]:
    """Drop frequent words and close the gaps, so that windows reach over them."""
    kept = uniform(key, "keep", words.shape) < keep.at[words].get(mode="fill", fill_value=0)
    place = jnp.arange(len(words))[:, None], jnp.where(kept, jnp.cumsum(kept, axis=1) - 1, PAD)
    return (
        jnp.full_like(words, PAD).at[place].set(words, mode="drop"),
        jnp.zeros_like(weights).at[place].set(weights, mode="drop"),
    )


def _candidates(
    key: PRNGKeyArray,
    targets: Int[Array, "texts places"],
    rivals: Int[ArrayLike, " rivals"] | None,
    noise: Noise,
) -> Int[Array, " candidates"]:
    """All targets if they are few; else the chunk's own and its rivals, filled up at random."""
    count = np.shape(noise.alias)[0]
    if count <= CANDIDATES:
        return jnp.arange(count, dtype=jnp.int32)
    named = [jnp.ravel(ids) for ids in (targets, rivals) if ids is not None]
    draws = max(CANDIDATES - sum(map(len, named)), CANDIDATES // 4)
    ids = jnp.sort(jnp.concatenate([*named, draw_negatives(key, noise, (draws,))]))
    return jnp.where(jnp.diff(ids, prepend=-1) == 0, PAD, ids)
