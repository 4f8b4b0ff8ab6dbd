"""A graph of named nodes, read from a table or from pairs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy import sparse

from catvec_jax.analysis.arrays import presence
from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError, not_one_of, require_whole
from catvec_jax.files import cells
from catvec_jax.files.formats.frames import is_frame
from catvec_jax.files.reading import read_tables
from catvec_jax.files.table import Table
from catvec_jax.text.tokenizer import Numbering

_PASSES = 6
"""Rounds of the Leiden method. On a large sparse graph, one leaves many nodes in the wrong part."""


@dataclass(frozen=True, repr=False)
class Graph:
    """An undirected graph with no loops and no repeated edges."""

    nodes: dict[str, int]
    links: sparse.csr_array
    """Symmetric, with 1 for an edge."""

    @property
    def degrees(self) -> Int[np.ndarray, " nodes"]:
        return np.diff(self.links.indptr)

    def find(self, ids: Sequence[str]) -> Int[np.ndarray, " ids"]:
        """The node of each row's id, or -1. Some must be found."""
        nodes = np.fromiter(map(self.nodes.get, ids, repeat(-1)), np.int64, len(ids))
        if not (nodes >= 0).any():
            raise CatvecError(
                f"No row's id, such as {ids[0]!r}, is a node of the graph, such as "
                f"{next(iter(self.nodes))!r}. Name the column that holds the nodes with --id."
            )
        return nodes

    def partition(self, resolution: float, seed: int) -> Int[np.ndarray, " nodes"]:
        """Each node's part, by the Leiden method."""
        from graspologic_native import leiden_csr

        _, parts = leiden_csr(
            self.links.indptr.astype(np.int64),
            self.links.indices.astype(np.int32),
            self.links.data.astype(np.float64),
            len(self.nodes),
            resolution=resolution,
            iterations=_PASSES,
            seed=int(seed),
        )
        return np.array([parts[node] for node in range(len(self.nodes))])

    def modularity(self, part: Int[np.ndarray, " nodes"]) -> float:
        """The share of edges that stay inside a part, less the share that would by chance."""
        start, end = self.links.nonzero()
        shares = np.bincount(part, self.degrees) / self.links.nnz
        return float(np.mean(part[start] == part[end]) - shares @ shares)


def read_graph(
    edges: Any,
    source: str = "source",
    target: str = "target",
    mutual: bool = False,
    max_degree: int | None = None,
) -> Graph:
    """The graph of a path, a frame, dicts, or `(source, target)` pairs.

    Args:
        mutual: Keep only the edges that are listed in both directions.
        max_degree: Drop the edges of hubs: nodes with more neighbours than this, either way.
    """
    require_whole(max_degree=max_degree)
    nodes, parts = Numbering(), [np.zeros((2, 0), np.int32)]
    for table in _tables(edges, source, target):
        parts.append(np.stack([nodes.number(_ends(table, name)) for name in (source, target)]))
    start, end = np.hstack(parts)
    start, end = start[start != end], end[start != end]
    if not len(start):
        raise CatvecError("No edge joins two different nodes. Check the edges and their columns.")
    lengths = np.bincount(start, minlength=len(nodes))
    arrows = presence(Ragged.from_lengths(end[np.argsort(start)], lengths), len(nodes))
    either = arrows.maximum(arrows.T).tocsr()
    links = arrows.minimum(arrows.T).tocsr() if mutual else either
    if not links.nnz:
        raise CatvecError(f"None of the {arrows.nnz:,} edges goes both ways. Leave out --mutual.")
    if max_degree is not None:
        modest = sparse.diags_array((np.diff(either.indptr) <= max_degree).astype(np.float32))
        links = (modest @ links @ modest).tocsr()
        if not links.nnz:
            raise CatvecError(
                f"Every edge has a node with more than {max_degree:,} neighbours. "
                "Raise --max-degree."
            )
    links.sort_indices()
    return Graph(dict(nodes), links)


def _tables(edges: Any, source: str, target: str) -> Iterator[Table]:
    if not is_frame(edges) and not isinstance(edges, str | os.PathLike):
        items = iter(edges.tolist() if isinstance(edges, np.ndarray) else edges)
        head = list(islice(items, 1))
        edges = chain(head, items)
        if not head or not isinstance(head[0], os.PathLike | Mapping):
            pairs = list(edges)
            for number, pair in enumerate(pairs, 1):
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise CatvecError(f"Edge {number} is {pair!r}. Give a (source, target) pair.")
            ends = {source: [a for a, _ in pairs], target: [b for _, b in pairs]}
            return iter([Table(ends, unit="edge")])
    return read_tables(edges, [source, target])


def _ends(table: Table, column: str) -> list[str]:
    if (found := table.find(column)) is None:
        raise CatvecError(
            f"{table.source}: {not_one_of('column', column, table.columns)} Edges need a header "
            "line; --source and --target name its columns."
        )
    names = cells.names(found, column, table.place)
    if "" in names:
        raise CatvecError(
            f"{table.place(names.index(''))}: the edge has no {column}. Fill it in, or remove it."
        )
    return names
