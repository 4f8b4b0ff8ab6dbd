"""Implicit categories: the communities of a graph, and their keywords (5.2)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import sparse

from catvec_jax.analysis.arrays import presence
from catvec_jax.analysis.graph import Graph, read_graph
from catvec_jax.analysis.inputs import tokenised
from catvec_jax.analysis.keywords import describe
from catvec_jax.data.columns import Columns, text_columns
from catvec_jax.data.ragged import Ragged, leaders
from catvec_jax.data.records import read_records
from catvec_jax.errors import CatvecError, require_whole
from catvec_jax.model import as_source
from catvec_jax.settings import Settings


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
    """Those that Louvain was given."""
    modularity: float

    def __repr__(self) -> str:
        return f"Communities({len(self.communities):,}, modularity={self.modularity:.3f})"


def find_communities(
    edges: Any,
    data: Any,
    *,
    text: str | Sequence[str] = "text",
    id: str = "id",
    ids: Iterable[Any] | None = None,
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
    tokenizer: str = "auto",
    seed: int = 0,
) -> Communities:
    """Find the communities of a graph by Louvain's method, and give them to the rows.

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
    """
    require_whole(min_size=min_size, sample=sample, top=top)
    if not 0 < resolution < math.inf:
        raise CatvecError(f"resolution is {resolution!r}. Give a number above 0, such as 1.")
    settings = Settings(tokenizer=tokenizer, seed=seed)
    graph = read_graph(edges, source, target, mutual, max_degree)
    columns = Columns(text_columns(text), category=None, id=id)
    blocks = list(read_records(as_source(data, None), columns, ids=ids))
    if any(records.ids is None for records in blocks):
        raise CatvecError("The texts have no ids. Pass `ids`, with the node of each text.")
    corpus, _ = tokenised(blocks, settings)
    node = graph.find([name for records in blocks for name in records.ids or ()])

    part, modularity = _louvain(graph, resolution, seed)
    linked = (node >= 0) & (graph.degrees[node] > 0)
    members = np.unique(node[linked])
    sizes = np.bincount(part[members], minlength=part.max() + 1)
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_size)]
    if not len(kept):
        raise CatvecError(
            f"The largest community has {sizes.max():,} members with a row, and {min_size:,} are "
            "needed. Lower --min-size or --resolution."
        )
    number = np.full(len(sizes), -1)
    number[kept] = np.arange(len(kept))
    of_row = np.where(linked, number[part[node]], -1)

    most = min(sample or len(members), sizes[kept[-1]] if balance else len(members))
    lots = np.random.default_rng(seed).random(len(members))
    drawn = np.isin(node, members[leaders(part[members], lots, len(sizes), most).values])
    labels = np.where(drawn, of_row, -1)

    each = Ragged.singles(corpus.stored).renumber(of_row)
    keywords = describe(corpus, presence(each, len(kept)), top, plain)
    rows = np.bincount(labels[labels >= 0], minlength=len(kept)).tolist()
    reasons = {
        "no edge": ~linked,
        "community too small": linked & (of_row < 0),
        "not in the sample": (of_row >= 0) & ~drawn,
    }
    return Communities(
        list(map(Community, range(1, len(kept) + 1), sizes[kept].tolist(), rows, keywords)),
        [label + 1 or None for label in labels.tolist()],
        {reason: int(which.sum()) for reason, which in reasons.items() if which.any()},
        int(np.count_nonzero(graph.degrees)),
        graph.links.nnz // 2,
        modularity,
    )


def _louvain(graph: Graph, resolution: float, seed: int) -> tuple[Int[np.ndarray, " nodes"], float]:
    """Each node's part, and the modularity of those parts."""
    from sknetwork.clustering import Louvain, get_modularity

    links = sparse.csr_matrix(graph.links, dtype=np.float64)
    found = []
    # A loose tolerance can stop too soon, and a tight one merge too much. Modularity decides.
    for tolerance in (1e-3, 1e-5):
        method = Louvain(
            resolution,
            "newman",
            tol_optimization=tolerance,
            tol_aggregation=tolerance,
            shuffle_nodes=True,
            return_probs=False,
            return_aggregate=False,
            random_state=int(seed),
        )
        part = method.fit_predict(links)
        found += [part, _refined(links, part, resolution, np.random.default_rng(seed))]
    part = max(found, key=lambda part: get_modularity(links, part, resolution=resolution))
    return part, float(get_modularity(links, part))


def _refined(
    links: sparse.csr_matrix,
    part: Int[np.ndarray, " nodes"],
    resolution: float,
    rng: np.random.Generator,
) -> Int[np.ndarray, " nodes"]:
    """Move single nodes to the part that suits them, half at a time.

    Louvain never undoes its first merges, and in a large sparse graph many of those are wrong.
    """
    nodes, degrees, part = np.arange(len(part)), np.asarray(links.sum(1)).ravel(), part.copy()
    for _ in range(12):
        gains = (links @ sparse.csr_matrix((np.ones(len(part)), (nodes, part)))).tocoo()
        own = gains.col == part[gains.row]
        others = np.bincount(part, degrees)[gains.col] - own * degrees[gains.row]
        gain = gains.data - resolution * degrees[gains.row] * others / degrees.sum() + 1e-9 * own
        best = np.full(len(part), -np.inf)
        np.maximum.at(best, gains.row, gain)
        moves = (gain == best[gains.row]) & (rng.random(len(part)) < 0.5)[gains.row]
        part[gains.row[moves]] = gains.col[moves]
    return np.unique(part, return_inverse=True)[1]
