"""Texts that were filed in several ways. Their chances come from counting those ways."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax.core.ragged import Ragged, leaders
from catvec_jax.inference.calibration import matches
from catvec_jax.inference.ranking import CANDIDATES
from catvec_jax.members.items import Items
from catvec_jax.text.tokenizer import Tokens


def with_twins(
    ids: Int[np.ndarray, "texts n"],
    chances: Float[np.ndarray, "texts n"],
    tokens: Tokens,
    items: Items,
) -> tuple[Int[np.ndarray, "texts n"], Float[np.ndarray, "texts n"]]:
    """A text that training saw filed in several ways gets the shares of those ways.

    Held-out rows cannot teach this, since equal texts are held out together.
    """
    hashes, twins = items.twins
    if not len(hashes):
        return ids, chances
    at = np.minimum(hashes.searchsorted(tokens.hashes), len(hashes) - 1)
    rows = np.flatnonzero((hashes[at] == tokens.hashes) & (chances[:, 0] > 0))
    # Hashes can meet by chance. Then the twins' category is hardly among the text's.
    filed = items.categories.take(twins.values[twins.offsets[at[rows]]])
    rows = rows[matches(ids[rows, :CANDIDATES], filed).any(1)]
    ids, chances = ids.copy(), chances.copy()
    ids[rows], chances[rows] = filed_shares(ids[rows], chances[rows], twins, at[rows], items)
    return ids, chances


def filed_shares(
    ids: Int[np.ndarray, "texts n"],
    chances: Float[np.ndarray, "texts n"],
    twins: Ragged,
    group: Int[np.ndarray, " texts"],
    items: Items,
    own: Int[np.ndarray, " texts"] | None = None,
) -> tuple[Int[np.ndarray, "texts n"], Float[np.ndarray, "texts n"]]:
    """Rank again by how each text's group of twins was filed, leaving out its `own` item.

    The model's chances count as a tenth of a row.
    """
    if not len(ids):
        return ids, chances
    size = int(max(ids.max(), items.categories.values.max())) + 1
    filed, weights = items.categories.matrix(size), items.weights.astype(np.float64)
    means = np.bincount(twins.rows, weights[twins.values]) / twins.lengths
    votes = (twins.matrix(len(items), weights[twins.values] / means[twins.rows]) @ filed)[group]
    total = twins.lengths[group].astype(np.float64)
    if own is not None:
        share = weights[own] / means[group]
        votes, total = votes - filed[own] * share[:, None], total - share
    votes = votes.tocsr() + sparse.csr_array(
        (0.1 * chances.ravel(), (np.repeat(np.arange(len(ids)), ids.shape[1]), ids.ravel())),
        votes.shape,
    )
    entries = Ragged(np.arange(votes.nnz), votes.indptr)
    best = leaders(entries.rows, votes.data, len(ids), ids.shape[1])
    mixed = Ragged(np.maximum(votes.data[best.values], 0), best.offsets).padded(ids.shape[1], 0)
    ranked = Ragged(votes.indices[best.values], best.offsets).padded(ids.shape[1], 0)
    return ranked, mixed / (total[:, None] + 0.1)


def with_close_calls(items: Items) -> Ragged:
    """Each item's categories, and any that a third or more of its twins have.

    A margin loss would else make the commoner one certain for texts that are merely alike.
    """
    twins, size = items.twins[1], int(items.categories.values.max()) + 1
    if not len(twins):
        return items.categories
    filed = items.categories.matrix(size)
    votes = twins.matrix(len(items), items.weights[twins.values])
    shares = sparse.diags_array(1 / votes.sum(axis=1)) @ votes @ filed
    close = (filed + twins.matrix(len(items)).T @ (shares > 0.33)).tocsr()
    return Ragged(close.indices.astype(np.int32), close.indptr.astype(np.int64))
