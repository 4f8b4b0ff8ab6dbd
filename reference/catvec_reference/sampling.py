"""Every random choice of a step. The distributions are the core's; the draws are NumPy's."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from catvec_reference.types import PAD, Batch, Chunk, Config, Tree


class Noise(NamedTuple):
    """What sampling knows of the targets."""

    probabilities: Float[np.ndarray, " targets"]
    keep: Float[np.ndarray, " targets"] | None = None
    tree: Tree | None = None
    ancestors: Int[np.ndarray, "categories levels"] | None = None


def noise_probabilities(counts: Real[np.ndarray, " words"]) -> Float[np.ndarray, " words"]:
    """The distribution of negatives: in proportion to `count^0.75`."""
    powers = [count**0.75 for count in counts.tolist()]
    return np.array(powers) / math.fsum(powers)


def keep_probabilities(
    counts: Real[np.ndarray, " words"], subsample: float
) -> Float[np.ndarray, " words"]:
    """`min(1, sqrt(t/f) + t/f)` for a word of relative frequency `f`, and 1 for one never seen."""
    keep, total = np.ones(len(counts)), math.fsum(counts.tolist())
    for word, count in enumerate(counts.tolist()):
        if count:
            f = count / total
            keep[word] = min(1, math.sqrt(subsample / f) + subsample / f)
    return keep


def make_noise(
    counts: Real[np.ndarray, " targets"],
    subsample: float = 0.0,
    tree: Tree | None = None,
    ancestors: Int[np.ndarray, "categories levels"] | None = None,
) -> Noise:
    """Prepare sampling from the targets' counts. Hierarchical softmax needs `huffman(counts)`."""
    keep = keep_probabilities(counts, subsample) if subsample else None
    return Noise(noise_probabilities(counts), keep, tree, ancestors)


def draw_negatives(
    rng: np.random.Generator, noise: Noise, shape: tuple[int, ...]
) -> Int[np.ndarray, "*shape"]:
    """Independent draws from `noise_probabilities`."""
    return rng.choice(len(noise.probabilities), shape, p=noise.probabilities)


def sample(rng: np.random.Generator, chunk: Chunk, noise: Noise, config: Config) -> Batch:
    """Make a chunk's random choices. The softmax gets every target as a candidate."""
    if noise.keep is not None and config.model != "classifier":
        chunk = _subsample(rng, chunk, noise.keep)
    shortest = 0 if config.empty_windows else 1
    reach = rng.integers(
        shortest if config.shrink else config.window, config.window + 1, chunk.words.shape
    )
    if config.output == "softmax":
        negatives = np.arange(len(noise.probabilities))
    else:
        targets = chunk.categories if config.model == "classifier" else chunk.words
        negatives = draw_negatives(rng, noise, config.shared or (*targets.shape, config.negatives))
    return Batch(*chunk, reach, negatives, noise.tree, noise.ancestors)


def _subsample(rng: np.random.Generator, chunk: Chunk, keep: Float[np.ndarray, " words"]) -> Chunk:
    """Drop frequent words and close the gaps, so that windows reach over them."""
    words, weights = np.full_like(chunk.words, PAD), np.zeros_like(chunk.weights)
    for text, ids in enumerate(chunk.words.tolist()):
        kept = [
            place for place, word in enumerate(ids) if word != PAD and rng.random() < keep[word]
        ]
        words[text, : len(kept)] = chunk.words[text, kept]
        weights[text, : len(kept)] = chunk.weights[text, kept]
    return chunk._replace(words=words, weights=weights)
