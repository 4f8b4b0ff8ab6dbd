"""Implicit categories: the communities of a graph, and their keywords (5.2)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from catvec_jax.analysis.arrays import presence
from catvec_jax.analysis.communities.graph import read_graph
from catvec_jax.analysis.inputs import TOKENISING, tokenised
from catvec_jax.analysis.keywords import describe
from catvec_jax.core.ragged import Ragged, leaders
from catvec_jax.errors import CatvecError, require_whole
from catvec_jax.files.columns import Columns, split_options
from catvec_jax.files.records import read_records
from catvec_jax.settings import Settings
from catvec_jax.text.corpus import Corpus

NODES = Columns(category=None, id="id")


class Community(NamedTuple):
    community: int
    """From 1, the largest first."""
    size: int
    """Its members: the nodes that have a row."""
    rows: int
    """The rows that were given it, after any sampling."""
    keywords: list[str]


@dataclass(frozen=True, repr=False)
class Communities:
    communities: list[Community]
    labels: list[int | None]
    """Each row's community, or `None`. Pass them to `train` as the categories."""
    unassigned: dict[str, int]
    """The rows with none, by reason."""
    nodes: int
    edges: int
    """Those left after `mutual` and `max_degree`."""
    modularity: float

    def __repr__(self) -> str:
        return f"Communities({len(self.communities):,}, modularity={self.modularity:.3f})"


def find_communities(
    edges: Any,
    data: Any,
    *,
    source: str = "source",
    target: str = "target",
    mutual: bool = False,
    max_degree: int | None = None,
    resolution: float = 1.0,
    min_size: int = 10,
    sample: int | None = None,
    balance: bool = False,
    top: int = 20,
    plain: bool = False,
    **options: Any,
) -> Communities:
    """Find the communities of a graph by the Leiden method, and give them to the rows.

    Args:
        edges: A path, a frame or dicts with the columns `source` and `target`, or pairs.
        data: Rows as for `train`. The column `id`, or `ids`, names each row's node. Rows may
            share a node, and a node with no row still holds the graph together.
        mutual: Keep only the edges that are listed in both directions.
        max_degree: Drop the edges of nodes that have more neighbours than this.
        resolution: Above 1 for more and smaller communities.
        min_size: Leave out the communities with fewer members.
        sample: Label at most this many members of each community, drawn at random.
        balance: Label as many members of each as the smallest has.
        top: Keywords for each community. They come from all its members.
        plain: See `find_keywords`.
        options: Those of reading, `tokenizer` and `seed`, as for `train`.
    """
    require_whole(min_size=min_size, sample=sample, top=top)
    if not 0 < resolution < math.inf:
        raise CatvecError(f"resolution is {resolution!r}. Give a number above 0, such as 1.")
    reading, settings = split_options(options, (*TOKENISING, "seed"))
    graph = read_graph(edges, source, target, mutual, max_degree)
    corpus, ids = _read_rows(data, reading, settings)
    node = graph.find(ids)
    part = graph.partition(resolution, settings.seed)
    linked = (node >= 0) & (graph.degrees[node] > 0)
    members = np.unique(node[linked])
    community, sizes = _by_size(part, members, min_size)
    of_row = np.where(linked, community[node], -1)
    most = min(sample or len(members), sizes[-1] if balance else len(members))
    labels = np.where(np.isin(node, _draw(members, part, most, settings.seed)), of_row, -1)

    membership = presence(Ragged.singles(corpus.stored).renumber(of_row), len(sizes))
    keywords = describe(corpus, membership, top, plain)
    rows = np.bincount(labels[labels >= 0], minlength=len(sizes)).tolist()
    return Communities(
        list(map(Community, range(1, len(sizes) + 1), sizes.tolist(), rows, keywords, strict=True)),
        [label + 1 or None for label in labels.tolist()],
        _unassigned(linked, of_row >= 0, labels >= 0),
        int(np.count_nonzero(graph.degrees)),
        graph.links.nnz // 2,
        graph.modularity(part),
    )


def _read_rows(data: Any, reading: dict[str, Any], settings: Settings) -> tuple[Corpus, list[str]]:
    """The tokenised rows, and the id of every row, even one with no text."""
    blocks = list(read_records(data, NODES, labelled=True, **reading))
    if any(records.ids is None for records in blocks):
        raise CatvecError("The texts have no ids. Pass `ids`, with the node of each text.")
    return tokenised(blocks, settings)[0], [name for one in blocks for name in one.ids or ()]


def _unassigned(
    linked: Bool[np.ndarray, " rows"],
    placed: Bool[np.ndarray, " rows"],
    drawn: Bool[np.ndarray, " rows"],
) -> dict[str, int]:
    """How many rows dropped out at each step. Each mask lies within the one before."""
    reasons = {
        "no edge": ~linked,
        "community too small": linked & ~placed,
        "not in the sample": placed & ~drawn,
    }
    return {reason: int(which.sum()) for reason, which in reasons.items() if which.any()}


def _by_size(
    part: Int[np.ndarray, " nodes"], members: Int[np.ndarray, " members"], min_size: int
) -> tuple[Int[np.ndarray, " nodes"], Int[np.ndarray, " communities"]]:
    """Each node's community, from 0 for the largest or -1 if too small, and their sizes."""
    sizes = np.bincount(part[members], minlength=part.max() + 1)
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_size)]
    if not len(kept):
        raise CatvecError(
            f"The largest community has {sizes.max():,} members with a row, and {min_size:,} are "
            "needed. Lower --min-size or --resolution."
        )
    number = np.full(len(sizes), -1)
    number[kept] = np.arange(len(kept))
    return number[part], sizes[kept]


def _draw(
    members: Int[np.ndarray, " members"], part: Int[np.ndarray, " nodes"], most: int, seed: int
) -> Int[np.ndarray, " drawn"]:
    """At most `most` members of each part, at random."""
    lots = np.random.default_rng(seed).random(len(members))
    return members[leaders(part[members], lots, part.max() + 1, most).values]
