"""The known category that a new one may be a misspelling of."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from catvec_jax.files.cells import Label
from catvec_jax.members.search import CELLS, highest
from catvec_jax.text.features import count_features, idf, unit_tfidf
from catvec_jax.text.spelling import normalise
from catvec_jax.text.tokenizer import tokenize

SHORTLIST, ALIKE = 5, 0.8
"""The 5 labels nearest by n-grams are compared by letter, and one must match in 80 % of them."""


def lookalikes(new: Sequence[Label], known: Sequence[Label]) -> list[Label | None]:
    """For each new label, the known one that is spelt most like it, if any is close."""
    if not new or not known:
        return [None] * len(new)
    names = [normalise(str(label)) for label in (*new, *known)]
    grams = count_features(tokenize(names, "characters"), multilingual=False)[-1].matrix
    grams = unit_tfidf(grams, idf(np.bincount(grams.indices), len(names)))
    found: list[Label | None] = []
    for rows in np.array_split(np.arange(len(new)), -(-len(new) * len(known) // CELLS)):
        shortlists, _ = highest((grams[rows] @ grams[len(new) :].T).toarray(), SHORTLIST)
        for row, places in zip(rows.tolist(), shortlists.tolist(), strict=True):
            ratios = [
                SequenceMatcher(None, names[row], names[len(new) + p]).ratio() for p in places
            ]
            found.append(known[places[np.argmax(ratios)]] if max(ratios) >= ALIKE else None)
    return found
