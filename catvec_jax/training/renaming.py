"""Renaming, moving, merging and deleting a model's categories, with no rows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files import cells
from catvec_jax.files.cells import Label
from catvec_jax.files.reading import read_tables
from catvec_jax.files.table import Table
from catvec_jax.inference.calibration import Calibration
from catvec_jax.inference.trained import Trained
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.categories import Categories, Path
from catvec_jax.text.tokenizer import Numbering

DELETE = "(delete)"


class Change(NamedTuple):
    old: Label
    new: Label | None
    """`None` deletes the category."""
    merged: bool
    """Whether another category has the new name too."""


def read_changes(source: Any, tree: Categories) -> list[Change]:
    """What becomes of each category that changes. The entry for its longest path decides."""
    nodes = {path[:n] for path in map(tree.path, tree.labels) for n in range(1, len(path) + 1)}
    entries: dict[Path, Label | None] = {}
    for old, new, place, needed in _pairs(source, tree, nodes):
        if (key := tree.key(old)) not in nodes and needed and new is not None:
            raise CatvecError(f"{place}: {not_one_of('category', old, tree.labels, most=5)}")
        if entries.setdefault(key, new) != new:
            raise CatvecError(
                f"{place}: {old!r} is given two new names, {entries[key]!r} and {new!r}. To split "
                "a category, update the model with its rows, refiled."
            )
    if not nodes & entries.keys():
        raise CatvecError(
            f"The table's first column has none of the categories, such as {tree.labels[:1]}."
        )
    names = [_new_name(label, entries, tree) for label in tree.labels]
    keys = [
        None if name is None else Categories(separator=tree.separator).key(name) for name in names
    ]
    shared = Counter(keys)
    return [
        Change(old, new, new is not None and shared[key] > 1)
        for old, new, key in zip(tree.labels, names, keys, strict=True)
        if new is None or str(new) != str(old)
    ]


def renamed(model: Trained, changes: list[Change]) -> Trained:
    """A merged category has its parts' rows. A deleted one's rows stay, with no category."""
    tree, new = model.categories, {change.old: change.new for change in changes}
    names = [new.get(label, label) for label in tree.labels]
    plain, numbering = Categories(separator=tree.separator), Numbering()
    number = np.array(
        [-1 if name is None else numbering[plain.key(name)] for name in names], np.int32
    )
    if not (tree.listed | (tree.counts > 0))[number >= 0].any():
        raise CatvecError("That would delete every category. Train a new model instead.")
    # A merged category is like the part that keeps its name, or else like its largest.
    order = np.lexsort((-tree.counts, np.array([label in new for label in tree.labels]), number))
    first = order[np.unique(number[order], return_index=True)[1]][int(number.min() < 0) :]
    merged = np.bincount(number[number >= 0]) > 1
    filed = model.items.categories.renumber(number).without_repeats()
    categories = _relabelled(tree.take(first), [names[i] for i in first], merged).counted(
        filed.values
    )
    held_out = model.calibration.held_out
    links = [(lang, own, new.get(shared, shared)) for lang, own, shared in model.reader.links]
    changed = replace(
        model,
        members=[_merged(member, number, first, merged, tree.counts) for member in model.members],
        categories=categories,
        items=replace(model.items, categories=filed),
        reader=replace(
            model.reader, links=tuple((lang, own, to) for lang, own, to in links if to is not None)
        ),
    )
    if held_out is None or len(first) == len(tree):
        return changed
    held_out = held_out.renumber(number)
    calibration = (
        Calibration.fit(held_out, changed.several)
        if held_out
        else Calibration.modest("its held-out rows' categories were deleted")
    )
    return replace(changed, calibration=calibration)


def _relabelled(tree: Categories, labels: list[Any], merged: np.ndarray) -> Categories:
    """The blend goes on reading the old name, so that no answer changes."""
    old = np.array(tree.read_as, "T")
    by_name = np.array(
        [tree.path(n) == tree.path(own) for n, own in zip(tree.names, tree.labels, strict=True)],
        bool,
    )
    names = np.where(by_name, np.array(list(map(str, labels)), "T"), tree.names)
    changed = np.array([str(a) != str(b) for a, b in zip(labels, tree.labels, strict=True)], bool)
    former = np.where(changed, np.where(merged, "", old), tree.former_names)
    return replace(tree, labels=labels, names=names, former_names=former)


def _merged(
    member: Any,
    number: Int[np.ndarray, " old"],
    first: Int[np.ndarray, " new"],
    merged: np.ndarray,
    counts: np.ndarray,
) -> Any:
    if isinstance(member, Classifier):
        return member.merged(number[: len(member.codes)], counts[: len(member.codes)])
    if isinstance(member, VectorModel):
        shares = np.count_nonzero(counts)
        parts = Ragged.singles(np.arange(shares)).renumber(number)
        weights = parts.matrix(int(number[:shares].max()) + 1, counts[parts.rows]).T
        rows = {
            name: (
                weights @ member.tables[name].astype(np.float32) / weights.sum(axis=1)[:, None]
            ).astype(np.float16)
            for name in member.design.tables_of("categories")
        }
        return replace(member, tables=member.tables | rows)
    return member.with_categories(first)


def _new_name(label: Label, entries: dict[Path, Label | None], tree: Categories) -> Label | None:
    path = tree.path(label)
    depth = next((n for n in range(len(path), 0, -1) if path[:n] in entries), 0)
    if (new := entries.get(path[:depth])) is None:
        return label
    if str(new).casefold() == DELETE:
        return None
    joint = " > " if tree.separator == ">" else tree.separator
    if isinstance(label, int) and str(new).isdecimal() and str(int(new)) == str(new):
        return int(new)
    return joint.join([str(new), *path[depth:]]) if path[depth:] else new


def _pairs(
    source: Any, tree: Categories, nodes: set[Path]
) -> Iterator[tuple[Label, Label | None, str, bool]]:
    """Each old and new name, its place, and whether the model must have the old one."""
    if isinstance(source, Mapping):
        source = list(source.items())
    if isinstance(source, list | tuple) and all(isinstance(row, list | tuple) for row in source):
        source = [{"old name": row[0], "new name": row[1]} for row in source]
    table = Table.concatenate(read_tables(source, ("category", "shared", "old", "new")))
    if len(header := list(table.columns)) < 2:
        raise CatvecError(
            f"{table.source} needs two columns: each category's old name, and its new one."
        )
    if isinstance(source, str | PathLike) and tree.key(header[0]) in nodes:  # it has no header
        yield (
            header[0].strip(),
            None if header[1] == "column_2" else header[1].strip(),
            table.source,
            True,
        )
    needed = (
        table.find("confidence") is None
    )  # `match` lists a whole tree, of which a model may have part
    columns = (cells.categories(table.columns[name], None, table.place) for name in header[:2])
    for row, (old, new) in enumerate(zip(*columns, strict=True)):
        if (new and not old) or new[1:]:
            raise CatvecError(
                f"{table.place(row)}: give one old name, and one new name or a blank."
            )
        yield from ((one, new[0] if new else None, table.place(row), needed) for one in old)
