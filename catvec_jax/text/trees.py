"""The categories that `--tree` lists, and how they meet those of the rows."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.trees import Entry, read_entries
from catvec_jax.text.categories import NOTES, Categories
from catvec_jax.text.label_numbering import MAX_CATEGORIES, MAX_DEPTH

log = logging.getLogger(__name__)


def read_tree(source: Any, separator: str) -> Categories:
    """A category that is listed twice counts once."""
    plain, entries, codes = Categories(separator=separator), dict[Any, Entry](), dict[str, Entry]()
    for entry in read_entries(source, separator):
        first = entries.setdefault(plain.key(entry.label), entry)
        if entry.code and (other := codes.setdefault(entry.code, first)) is not first:
            raise CatvecError(
                f"{entry.place}: the code {entry.code!r} is that of {other.name!r} too "
                f"({other.place}). Give each category its own."
            )
        if len(entries) > MAX_CATEGORIES or len(plain.path(entry.name)) > MAX_DEPTH:
            raise CatvecError(
                f"{entry.place}: {entry.label[:80]!r} is past the limit of {MAX_CATEGORIES:,} "
                f"categories and {MAX_DEPTH} levels. Check that the file is a list of categories."
            )
    labels, *columns, _ = zip(*entries.values(), strict=True)
    notes = (np.array(column, "T") for column in columns)
    return Categories(list(labels), np.zeros(len(labels), np.int64), separator, *notes)


def spelt_as(tree: Categories, labels: Sequence[Label]) -> Categories:
    """The tree, labelled as most of these labels are: by its own labels, its codes or its names."""
    ids, forms = tree.ids(labels).tolist(), [tree.labels, tree.codes.tolist(), tree.names.tolist()]
    pairs = [(label, own) for label, own in zip(labels, ids, strict=True) if own >= 0]
    whole = [form for form in forms if len(set(map(tree.path, form)) - {("",)}) == len(tree)]
    votes = Counter(
        number
        for label, own in pairs
        for number, form in enumerate(whole)
        if tree.path(label) == tree.path(form[own])
    )
    spelt = list(whole[max(range(len(whole)), key=votes.__getitem__)])
    if pairs and all(isinstance(label, int) for label, _ in pairs):
        spelt = [int(s) if str(s).isdecimal() and str(int(s)) == s else s for s in spelt]
    for label, own in pairs:
        if tree.path(label) == tree.path(spelt[own]):
            spelt[own] = label
    return replace(tree, labels=spelt)


def merged(known: Categories, tree: Categories) -> Categories:
    """The known categories with what the tree says of them, and then the tree's others."""
    tree = spelt_as(tree, known.labels)
    others = np.setdiff1d(np.arange(len(tree)), tree.ids(known.labels))
    grown = known.grown(tree.take(others).labels)
    ids, notes = tree.ids(grown.labels), {}
    for name in NOTES:
        notes[name] = np.where(ids >= 0, getattr(tree, name)[ids], getattr(grown, name))
    return replace(grown, **notes)


def filled_first(tree: Categories, labels: Sequence[Label]) -> Categories:
    """The categories of these labels, in the order that they would have alone; then the rest."""
    warn_of_unlisted(tree, labels)
    grown = (spelt_as(tree, labels) if len(tree) else tree).grown(labels)
    filled = set(grown.ids(labels).tolist())
    order = sorted(range(len(grown)), key=lambda i: (i not in filled, grown.path(grown.labels[i])))
    return grown.take(np.array(order, int))


def warn_of_unlisted(tree: Categories, labels: Sequence[Label]) -> None:
    unlisted = [label for label, own in zip(labels, tree.ids(labels), strict=True) if own < 0]
    if tree.listed.any() and unlisted:
        log.warning(
            "%d categories of the rows are not in the tree, such as %r. They are added to it. If "
            "they are misspelt, correct them and train again.",
            *(len(unlisted), unlisted[0]),
        )
