"""Unit vectors on a plane, so that neighbours lie together."""

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from catvec_jax.analysis.arrays import strongest
from catvec_jax.members.arrays import unit

FEWEST, LANDMARKS = 10, 3_000
"""t-SNE needs a few points, and takes some seconds for this many."""


def lay_out(vectors: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, "n 2"]:
    """By t-SNE. Past the first `LANDMARKS`, each point goes beside its nearest one of those."""
    if len(np.unique(vectors[:LANDMARKS], axis=0)) < FEWEST or vectors.shape[1] < 3:
        return _components(vectors)
    first, rest = vectors[:LANDMARKS], vectors[LANDMARKS:]
    perplexity = min(15, len(first) / 4)
    places = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(first)
    if not len(rest):
        return places.astype(float)
    nearest = strongest(rest, first, 1)[1][:, 0]
    spacing = np.median(KDTree(places).query(places, 3)[0][:, 2])
    return np.vstack(
        [places, places[nearest] + spacing / 2 * unit(_components(rest - first[nearest]))]
    )


def neighbours_kept(places: Float[np.ndarray, "n 2"], neighbours: np.ndarray) -> float | None:
    """The share of each point's `k` true neighbours that are among its `k` nearest on the plane."""
    if not neighbours.size:
        return None
    near = KDTree(places).query(places, neighbours.shape[1] + 1)[1]
    return float((neighbours[:, :, None] == near[:, None]).any(2).mean())


def _components(vectors: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, "n 2"]:
    places, axes = np.zeros((len(vectors), 2)), min(2, *vectors.shape)
    if np.ptp(vectors, axis=0).any():
        places[:, :axes] = PCA(axes, svd_solver="full").fit_transform(vectors.astype(np.float64))
    return places
