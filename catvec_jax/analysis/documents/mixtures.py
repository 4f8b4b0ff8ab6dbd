"""Gaussian mixtures over word vectors: one for all words, or one for each category."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax
from sklearn.mixture import GaussianMixture

from catvec_jax.analysis.documents.centroids import fit_quietly
from catvec_jax.analysis.documents.lexicon import Lexicon, Words
from catvec_jax.analysis.documents.pooling import mean_rows
from catvec_jax.core.ragged import Ragged, bag_of_words
from catvec_jax.errors import CatvecError, not_one_of, require_whole
from catvec_jax.files.cells import Label
from catvec_jax.members.arrays import side_by_side, unit
from catvec_jax.text.categories import Categories

POSTERIORS = ("product", "mean")
POINTS = 50_000
"""A mixture is fitted to at most this many vectors, drawn at random."""


@dataclass(frozen=True, repr=False)
class SemanticSpace:
    """Semantic space allocation: a text is its posterior over one mixture's components."""

    lexicon: Lexicon
    mixture: GaussianMixture
    posterior: str = "product"
    hybrid: bool = False

    @classmethod
    def of(
        cls,
        words: Words,
        *,
        components: int = 64,
        posterior: str = "product",
        hybrid: bool = False,
        tokenizer: str = "auto",
        seed: int = 0,
    ) -> SemanticSpace:
        """Fit the mixture to the word vectors.

        Args:
            posterior: `product` multiplies the words' densities, as the slides do, which leaves
                a long text on one component. `mean` averages the words' own posteriors.
            hybrid: Join the posterior to average pooling, each at unit length.
        """
        require_whole(components=components)
        require_whole(0, seed=seed)
        if posterior not in POSTERIORS:
            raise not_one_of("posterior", posterior, POSTERIORS)
        lexicon = Lexicon.of(words, tokenizer)
        if components > (most := min(len(lexicon.words), POINTS)):
            raise CatvecError(
                f"components is {components:,}. Give at most {most:,} for these words."
            )
        mixture = _mixture(lexicon.table, np.arange(len(lexicon.words)), components, seed)
        return cls(lexicon, mixture, posterior, hybrid)

    def embed(self, data: Any, *, langs: Any = None) -> Float[np.ndarray, "texts dim"]:
        """Zero for a text with no known word."""
        texts = self.lexicon.rows(data, langs)
        if self.posterior == "mean":
            shares = mean_rows(texts, softmax(self._densities, axis=1))
        else:
            totals = bag_of_words(texts, len(self._densities)) @ self._densities
            shares = softmax(totals, axis=1) * (texts.lengths > 0)[:, None]
        if self.hybrid:
            return side_by_side([unit(shares), unit(mean_rows(texts, self.lexicon.table))])
        return shares.astype(np.float32)

    def names(self, top: int = 5) -> list[list[str]]:
        """Each component's likeliest words. A hybrid's other dimensions follow these."""
        logs = self._densities
        return self.lexicon.names(logs.argmax(1), logs.max(1), logs.shape[1], top)

    @cached_property
    def _densities(self) -> Float[np.ndarray, "words components"]:
        """`log p_m(word)`, without the components' weights."""
        table, means = self.lexicon.table.astype(np.float64), self.mixture.means_
        precisions = self.mixture.precisions_
        constant = (np.log(precisions / (2 * np.pi)) - means**2 * precisions).sum(1)
        return (constant - table**2 @ precisions.T) / 2 + table @ (means * precisions).T


@dataclass(frozen=True, repr=False)
class ClassMixtures:
    """The class-specific GMM: the category whose mixture finds the words likeliest wins."""

    lexicon: Lexicon
    labels: list[Label]
    mixtures: list[GaussianMixture]

    @classmethod
    def fit(
        cls,
        words: Words,
        data: Any,
        categories: Any = None,
        *,
        components: int = 16,
        langs: Any = None,
        tokenizer: str = "auto",
        seed: int = 0,
    ) -> ClassMixtures:
        """Fit a mixture to the tokens of each category. One with few words gets few components."""
        require_whole(components=components)
        require_whole(0, seed=seed)
        lexicon = Lexicon.of(words, tokenizer)
        blocks = lexicon.read(data, langs, categories, labelled=True)
        given = [row for records in blocks for row in records.categories]
        labels = [label for row in given for label in row]
        if not labels:
            raise CatvecError(f"None of the {len(given):,} rows has a category. Give some.")
        tree = Categories().grown(dict.fromkeys(labels))
        named = Ragged.from_lengths(tree.ids(labels), list(map(len, given)))
        members = bag_of_words(named, len(tree)).tocsc()
        texts, table, mixtures = lexicon.rows_of(blocks), lexicon.table, []
        for label, rows in zip(tree.labels, Ragged(members.indices, members.indptr), strict=True):
            if not len(tokens := texts.take(np.array(rows)).values):
                raise CatvecError(
                    f"No word of the category {label!r} has a vector. Leave its rows out, or use "
                    "vectors for their language."
                )
            mixtures.append(_mixture(table, tokens, components, seed))
        return cls(lexicon, tree.labels, mixtures)

    def scores(self, data: Any, *, langs: Any = None) -> Float[np.ndarray, "texts categories"]:
        """Each text's summed log-likelihood under each of `labels`."""
        return self._scores(self.lexicon.rows(data, langs))

    def predict(self, data: Any, *, langs: Any = None) -> list[Label | None]:
        """`None` for a text with no known word."""
        texts = self.lexicon.rows(data, langs)
        found = zip(self._scores(texts).argmax(1), texts.lengths, strict=True)
        return [self.labels[best] if length else None for best, length in found]

    def _scores(self, texts: Ragged) -> Float[np.ndarray, "texts categories"]:
        used, local = texts.distinct(len(self.lexicon.words))
        if not len(used):
            return np.zeros((len(texts), len(self.labels)))
        vectors, bags = self.lexicon.table[used].astype(np.float64), bag_of_words(local, len(used))
        return np.stack([bags @ one.score_samples(vectors) for one in self.mixtures], axis=1)


def _mixture(
    table: Float[np.ndarray, "words dim"],
    rows: Int[np.ndarray, " tokens"],
    components: int,
    seed: int,
) -> GaussianMixture:
    """Diagonal covariances, with a floor, or a component would shrink onto one frequent word."""
    if len(rows) > POINTS:
        rows = np.random.default_rng(seed).choice(rows, POINTS, replace=False)
    spread = float(table[:: len(table) // POINTS + 1].var(0).mean())
    mixture = GaussianMixture(
        min(components, len(np.unique(rows))),
        covariance_type="diag",
        reg_covar=0.1 * spread or 1e-6,
        tol=0.02,
        random_state=seed,
    )
    fit_quietly(mixture, table[np.resize(rows, max(len(rows), 2))].astype(np.float64))
    return mixture
