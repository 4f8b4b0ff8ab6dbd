"""How much a text is spelt like each category's name. It needs no rows, and nothing is stored."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt64
from scipy import sparse

from catvec_jax.text.categories import Categories
from catvec_jax.text.features import Counts, count_spellings, idf, unit_tfidf, with_values
from catvec_jax.text.hashes import find_sorted
from catvec_jax.text.reader import Reader
from catvec_jax.text.tokenizer import Tokens, tokenize

PARTS = (1.0, 0.3, 0.5)
"""What a spelling counts for in the category's own name, its ancestors' and its description."""
WORD, RARITY = 0.5, 0.75
"""A whole word's weight beside an n-gram's, and the power of the IDF."""
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_LETTERS = re.compile(r"[^\W\d_]{2,}(?!\w)|[^\W\d_a-zA-Z]")


class Title(NamedTuple):
    """What a category is called, in plain words. All is empty if its name is only a code."""

    own: str = ""
    ancestors: tuple[str, ...] = ()
    """From the parent up."""
    description: str = ""


def titles(categories: Categories) -> list[Title]:
    """A name says something if it has a word that another name lacks. `class 7` does not."""
    paths = [
        [_CAMEL.sub(" ", level).replace("_", " ") for level in reversed(categories.path(name))]
        for name in categories.read_as
    ]
    notes = categories.descriptions.tolist()
    words = [
        set(_LETTERS.findall(" ".join([*path, note]).lower()))
        for path, note in zip(paths, notes, strict=True)
    ]
    counts, most = Counter(word for own in words for word in own), max(len(paths), 2)
    return [
        Title(path[0], tuple(path[1:]), note) if any(counts[w] < most for w in own) else Title()
        for path, note, own in zip(paths, notes, words, strict=True)
    ]


@dataclass(frozen=True, repr=False)
class Names:
    """TF-IDF over the names' words and character n-grams."""

    keys: list[UInt64[np.ndarray, " _spellings"]]
    """Of the words, and of the n-grams."""
    weights: list[Float[np.ndarray, " _spellings"]]
    matrix: sparse.csr_array
    """Spellings by categories."""
    multilingual: bool

    @classmethod
    def of(cls, categories: Categories, reader: Reader) -> Names:
        named, count = titles(categories), len(categories)
        parts = [
            [t.own for t in named],
            ["\n".join(t.ancestors) for t in named],
            [t.description for t in named],
        ]
        tokenizer = "auto" if reader.tokenizer == "space" else reader.tokenizer
        tokens = tokenize(
            [text for part in parts for text in part], tokenizer, None, reader.edition
        )
        kinds, weights, blocks = count_spellings(tokens, False), [], []
        for (_, counts), worth in zip(kinds, (WORD, 1), strict=True):
            own, *others = (
                w * counts[n * count : (n + 1) * count].sign() for n, w in enumerate(PARTS)
            )
            has = own.maximum(others[0]).maximum(others[1])
            frequency = np.bincount(has.indices, minlength=has.shape[1])
            weights.append(worth * idf(frequency, count) ** RARITY)
            blocks.append(with_values(has, has.data * weights[-1][has.indices]))
        matrix = sparse.hstack(blocks, format="csr")
        matrix = unit_rows(matrix).T.tocsr()
        return cls([kind.keys for kind in kinds], weights, matrix, reader.langs is not None)

    def cosines(self, tokens: Tokens) -> sparse.csr_array:
        """Texts by categories. Spellings that no name has count in a text's length."""
        if not self.matrix.nnz:
            return sparse.csr_array((len(tokens), self.matrix.shape[1]), dtype=np.float32)
        kinds: list[Counts] = count_spellings(tokens, self.multilingual)
        rarest, start, rows, weights = idf(0, self.matrix.shape[1]) ** RARITY, 0, [], []
        for (keys, _), known, own, worth in zip(
            kinds, self.keys, self.weights, (WORD, 1), strict=True
        ):
            at = find_sorted(known, keys)
            rows.append(np.where(at >= 0, at + start, -1))
            weights.append(np.append(own, worth * rarest)[at])
            start += len(known)
        counts = sparse.hstack([kind.matrix for kind in kinds], format="csr")
        row = np.concatenate(rows)
        return unit_tfidf(counts, np.concatenate(weights))[:, row >= 0] @ self.matrix[row[row >= 0]]


def spelling_vectors(texts: Sequence[str]) -> sparse.csr_array:
    """Unit TF-IDF vectors of words and n-grams, for comparing some texts with each other."""
    return spelt_tokens(tokenize(texts, "auto"), False)


def spelt_tokens(tokens: Tokens, multilingual: bool) -> sparse.csr_array:
    blocks, weights = [kind.matrix for kind in count_spellings(tokens, multilingual)], []
    for block, worth in zip(blocks, (WORD, 1), strict=True):
        frequency = np.bincount(block.indices, minlength=block.shape[1])
        weights.append(worth * idf(frequency, len(tokens)) ** RARITY)
    return unit_tfidf(sparse.hstack(blocks, format="csr"), np.concatenate(weights))


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    return with_values(
        matrix, (matrix.data / np.repeat(lengths, np.diff(matrix.indptr))).astype(np.float32)
    )
