"""`match`: for each category of one tree, the category of another that its items belong in."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from catvec_jax.analysis.matching.alignment import align
from catvec_jax.analysis.matching.likeness import Described, Likeness, mean_likeness
from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError, require_whole
from catvec_jax.files.cells import Label
from catvec_jax.files.records import read_records
from catvec_jax.members.names import titles
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.settings import Settings
from catvec_jax.text.categories import Categories
from catvec_jax.text.trees import filled_first, read_tree
from catvec_jax.training.rehearsal import even_sample

MOST_PAIRS = 500_000_000
MOST_ITEMS = 20_000
"""Of each side. Past this, the largest categories give a sample."""


class Match(NamedTuple):
    category: Label
    shared: Label | None
    """The other tree's category, or `None` if none fits."""
    confidence: float
    """The chance that `shared` is right, by the model of docs/trees.md. It is not calibrated."""
    others: list[tuple[Label, float]]
    """The runners-up, and their chances."""


class _Side(NamedTuple):
    tree: Categories
    parents: Int[np.ndarray, " nodes"]
    """The nodes are the categories and all their ancestors."""
    node: Int[np.ndarray, " categories"]
    names: Described
    items: Described


def match(
    first: Any,
    second: Any,
    *,
    items: tuple[Any, Any] = (None, None),
    pretrained: str | Path | None = None,
    top: int = 3,
    level_separator: str = Settings.level_separator,
    **reading: Any,
) -> list[Match]:
    """A match for each category of `first` among those of `second`, in the order of `first`.

    >>> match(["Home > Pans", "Toys"], ["Kitchen > Frying Pans", "Toys & Games"])[1].shared
    'Toys & Games'

    Args:
        first, second: Trees, as the option `tree` of `train` takes them.
        items: Labelled rows of each side, as `train` takes them, which `reading` describes.
        pretrained: An encoder, as for `train`. Trees in two languages need `multilingual`.
        top: How many categories to rank for each.
    """
    require_whole(top=top)
    if (items[0] is None) != (items[1] is None):
        raise CatvecError("Items are compared with items. Give those of both trees, or of neither.")
    reading = reading | {"level_separator": level_separator}
    own, other = (_side(*given, reading) for given in zip((first, second), items, strict=True))
    if len(own.parents) * len(other.parents) > MOST_PAIRS:
        raise CatvecError(
            f"Trees of {len(own.parents):,} and {len(other.parents):,} categories make more than "
            f"the limit of {MOST_PAIRS:,} pairs. Match a few branches of the first at a time."
        )
    pairs = [
        (a, b)
        for a, b in ((own.names, other.names), (own.items, other.items))
        if a.texts and b.texts
    ]
    if not pairs:
        raise CatvecError(
            "One tree has only codes, so there is nothing to compare. Give a table with its "
            "categories' names, or the items of both trees."
        )
    encoder = None if pretrained is None else Encoder.fetch(pretrained)
    likeness = partial(mean_likeness, [Likeness(*pair, encoder) for pair in pairs])
    wanted, found, heirs = set(own.node.tolist()), {}, _heirs(other)
    for node, chances in align(own.parents, other.parents, likeness):
        if node in wanted:
            found[node] = _best(
                np.bincount(heirs, chances[:-1])[other.node], other.tree.labels, top
            )
    return [
        Match(label, *found[n]) for label, n in zip(own.tree.labels, own.node.tolist(), strict=True)
    ]


def _heirs(side: _Side) -> np.ndarray:
    """For each node, itself or, if it is only the ancestor of one category, that category's."""
    heirs = np.arange(len(side.parents))
    only = np.bincount(side.parents + 1, minlength=len(heirs) + 1)[1:] == 1
    only[side.node] = False
    for child in reversed(np.flatnonzero((side.parents >= 0) & only[side.parents])):
        heirs[side.parents[child]] = heirs[child]
    return heirs


def _best(
    chances: np.ndarray, labels: list[Label], top: int
) -> tuple[Label | None, float, list[tuple[Label, float]]]:
    """What the listed categories leave is the chance that none fits."""
    best = np.argpartition(-chances, min(top, len(chances)) - 1)[:top]
    ranked = [(labels[i], float(chances[i])) for i in sorted(best, key=lambda i: (-chances[i], i))]
    none = max(1 - float(chances.sum()), 0.0)
    if none > ranked[0][1]:
        return None, none, ranked[: top - 1]
    return *ranked[0], ranked[1:]


def _side(source: Any, items: Any, reading: dict[str, Any]) -> _Side:
    tree = read_tree(source, reading["level_separator"])
    texts: list[str] = []
    labels: list[Label] = []
    if items is not None:
        for records in read_records(items, labelled=True, need_category=True, **reading):
            for text, own in zip(records.texts, records.categories, strict=True):
                texts += [text if isinstance(text, str) else " ".join(text)] * len(own)
                labels += own
        filled = filled_first(tree, list(dict.fromkeys(labels)))
        first = filled.ids(tree.labels)  # the tree's order, then any category that only rows have
        tree = filled.take(np.append(first, np.setdiff1d(np.arange(len(filled)), first)))
    paths = [tree.path(name or label) for name, label in zip(tree.names, tree.labels, strict=True)]
    number, parents, lineages = dict[tuple[str, ...], int](), list[int](), []
    for path in paths:
        lineages.append([number.setdefault(path[: n + 1], len(number)) for n in range(len(path))])
        parents += [
            [-1, *lineages[-1]][n] for n, node in enumerate(lineages[-1]) if node >= len(parents)
        ]
    names: list[list[str]] = [[] for _ in parents]
    for lineage, title in zip(lineages, titles(tree), strict=True):
        for node, name in zip(reversed(lineage), (title.own, *title.ancestors), strict=False):
            names[node] = names[node] or [name]
        names[lineage[-1]] = [title.own, title.description]
    names = [list(filter(None, own)) for own in names]
    flat = [name for own in names for name in own]
    named = Described(flat, Ragged.from_lengths(np.arange(len(flat)), list(map(len, names))))
    filed = tree.ids(labels)
    kept = np.flatnonzero(
        even_sample(Ragged.singles(filed), MOST_ITEMS, np.random.default_rng(0).random(len(filed)))
    )
    under = Ragged.from_lists(lineages).take(filed[kept]).matrix(len(parents)).T.tocsr()
    sample = Described([texts[row] for row in kept], Ragged(under.indices, under.indptr))
    return _Side(tree, np.array(parents), np.array([own[-1] for own in lineages]), named, sample)
