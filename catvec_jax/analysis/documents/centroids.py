"""Bag of centroids: a text is its counts over small clusters of words."""

import logging
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from catvec_jax.analysis.documents.lexicon import Lexicon, Words
from catvec_jax.core.ragged import bag_of_words
from catvec_jax.errors import require_whole
from catvec_jax.members.arrays import unit

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class BagOfCentroids:
    lexicon: Lexicon
    cluster: Int[np.ndarray, " words"]
    centres: Float[np.ndarray, "clusters dim"]

    @classmethod
    def of(
        cls, words: Words, *, cluster_size: int = 5, tokenizer: str = "auto", seed: int = 0
    ) -> BagOfCentroids:
        """Cluster the words' directions by k-means, `cluster_size` to a cluster on average."""
        require_whole(cluster_size=cluster_size)
        require_whole(0, seed=seed)
        lexicon = Lexicon.of(words, tokenizer)
        count = max(len(lexicon.words) // cluster_size, 1)
        # k-means++ passes over every word once for each cluster, which thousands make too slow.
        start = "k-means++" if count <= 1000 else "random"
        means = KMeans(count, init=start, n_init=1, max_iter=30, random_state=seed)
        fit_quietly(means, unit(lexicon.table))
        return cls(lexicon, means.labels_, means.cluster_centers_)

    def embed(self, data: Any, *, langs: Any = None) -> sparse.csr_array:
        """How many of each text's words are in each cluster."""
        texts = self.lexicon.rows(data, langs).renumber(self.cluster)
        return bag_of_words(texts, len(self.centres))

    def names(self, top: int = 5) -> list[list[str]]:
        """Each dimension's words, those nearest to its centre first."""
        closeness = (unit(self.lexicon.table) * self.centres[self.cluster]).sum(1)
        return self.lexicon.names(self.cluster, closeness, len(self.centres), top)


def fit_quietly(estimator: Any, points: Float[np.ndarray, "points dim"]) -> None:
    """Fit, and log rather than warn if the estimator ran out of iterations or distinct points."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        estimator.fit(points)
    for warning in caught:
        log.info("%s: %s", type(estimator).__name__, warning.message)
