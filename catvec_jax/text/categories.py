"""The set of categories, and the tree that their paths make."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import not_one_of
from catvec_jax.files.cells import Label, as_code

Path = tuple[str, ...]
NOTES = ("codes", "names", "descriptions", "former_names")


@dataclass(frozen=True)
class Categories:
    """Labels as they were first given, and their rows. A label keeps its id as the set grows."""

    labels: list[Label] = field(default_factory=list, repr=False)
    counts: Int[np.ndarray, " labels"] = field(default_factory=lambda: np.zeros(0, np.int64))
    separator: str = ">"
    """Stands between the levels of a path. Empty for no tree."""
    codes: np.ndarray = field(default_factory=lambda: np.zeros(0, "T"), repr=False)
    names: np.ndarray = field(default_factory=lambda: np.zeros(0, "T"), repr=False)
    descriptions: np.ndarray = field(default_factory=lambda: np.zeros(0, "T"), repr=False)
    """What `--tree` said of each category. One that it did not list has no name."""
    former_names: np.ndarray = field(default_factory=lambda: np.zeros(0, "T"), repr=False)
    """Of those that were renamed."""

    def __post_init__(self) -> None:
        for name in NOTES:
            blanks = np.zeros(len(self) - len(notes := getattr(self, name)), "T")
            object.__setattr__(self, name, np.concatenate([notes, blanks]))

    @cached_property
    def listed(self) -> Bool[np.ndarray, " labels"]:
        """Whether each is in the user's tree, and so stays without rows."""
        return self.names != ""

    @property
    def read_as(self) -> list[str]:
        """The name that each category's texts are compared with."""
        forms = zip(self.former_names.tolist(), self.names.tolist(), self.labels, strict=True)
        return [former or name or str(label) for former, name, label in forms]

    @cached_property
    def other_spellings(self) -> dict[str, list[str]]:
        """The categories' codes and their names, where those are not their labels."""
        forms = {"code": self.codes.tolist(), "name": self.names.tolist()}
        return {
            kind: notes
            for kind, notes in forms.items()
            if any(
                note and self.path(note) != path
                for note, path in zip(notes, self._exact, strict=True)
            )
        }

    def __len__(self) -> int:
        return len(self.labels)

    def path(self, label: Label) -> Path:
        """A label's levels: `A>B` is `A > B`, and `7` is `"7"` but not `"007"`."""
        text = str(label)
        parts = tuple(map(str.strip, text.split(self.separator))) if self.separator else ()
        return parts if parts and all(parts) else (text,)

    def key(self, label: Label) -> Path:
        """The path that identifies a label. `12.0` and `12` are one, unless the set has both.

        A listed category is known by its code and its name too.
        """
        path = self.path(label)
        if path in self._exact:
            return path
        plain = _without_decimals(path)
        return self._aliases.get(plain, plain)

    @cached_property
    def _exact(self) -> dict[Path, int]:
        return {self.path(label): index for index, label in enumerate(self.labels)}

    @cached_property
    def _aliases(self) -> dict[Path, Path]:
        found: dict[Path, list[Path]] = {}
        for path, code, name in zip(self._exact, self.codes, self.names, strict=True):
            for other in {code, name} - {""}:
                found.setdefault(_without_decimals(self.path(other)), []).append(path)
        clear = {other: paths[0] for other, paths in found.items() if len(paths) == 1}
        return clear | {_without_decimals(path): path for path in self._exact}

    @cached_property
    def depth(self) -> int:
        return max(map(len, self._exact), default=1)

    @cached_property
    def depths(self) -> Int[np.ndarray, " labels"]:
        return np.array(list(map(len, self._exact)), np.int64)

    def ids(self, labels: Iterable[Label]) -> Int[np.ndarray, " labels"]:
        """Each label's id, or -1."""
        return np.array([self._exact.get(self.key(label), -1) for label in labels], np.int32)

    def id(self, label: Label) -> int:
        if self.key(label) not in self._exact:
            raise not_one_of("category", label, self.labels, most=10)
        return self._exact[self.key(label)]

    def take(self, ids: Int[np.ndarray, " kept"]) -> Categories:
        labels, notes = [self.labels[i] for i in ids.tolist()], (getattr(self, n) for n in NOTES)
        return Categories(labels, self.counts[ids], self.separator, *(note[ids] for note in notes))

    def grown(self, labels: Iterable[Label]) -> Categories:
        """With any of these labels that are new, which have no rows yet."""
        new: dict[Path, Label] = {}
        for label in labels:
            if (key := self.key(label)) not in self._exact:
                new.setdefault(key, label)
        labels = self.labels + sorted(new.values(), key=self.path)
        return replace(self, labels=labels, counts=np.pad(self.counts, (0, len(new))))

    def counted(self, ids: Int[np.ndarray, " n"]) -> Categories:
        """With the counts of these ids."""
        return replace(self, counts=np.bincount(ids, minlength=len(self)))

    def ancestor(self, label: Label, level: int) -> Label:
        """The label cut to its first `level` levels, spelt as the label spells them."""
        if len(self.path(label)) <= level:
            return label
        return self.separator.join(str(label).split(self.separator)[:level]).rstrip()

    def _tree_paths(self) -> list[Path]:
        """Each label's path, in which the ancestors `12.0` and `12` are one."""
        return [(*_without_decimals(path[:-1]), path[-1]) for path in self._exact]

    def lineages(self, known: list[str]) -> tuple[list[str], Ragged]:
        """The tree's nodes, `known` ones first, and each label's nodes from the top to its own."""
        numbers = {node: number for number, node in enumerate(known)}

        def number(path: Path) -> int:
            return numbers.setdefault(self.separator.join(path), len(numbers))

        paths = self._tree_paths()
        ids = [[number(path[: level + 1]) for level in range(len(path))] for path in paths]
        return list(numbers), Ragged.from_lists(ids)

    def agree(
        self, ids: Int[np.ndarray, " rows"], levels: Int[np.ndarray, " rows"] | int, truth: Ragged
    ) -> Bool[np.ndarray, " rows"]:
        """Whether each row's category has the same ancestor, at its level, as a true one has."""
        level = np.broadcast_to(levels, len(ids))[truth.rows] - 1
        same = self.nodes[level, ids[truth.rows]] == self.nodes[level, truth.values]
        return truth.keep(same).lengths > 0

    @cached_property
    def nodes(self) -> Int[np.ndarray, "depth labels"]:
        """For each level from the top, a number that labels under one ancestor share."""
        numbers: dict[Path, int] = {}
        paths = self._tree_paths()
        return np.array(
            [
                [numbers.setdefault(path[:level], len(numbers)) for path in paths]
                for level in range(1, self.depth + 1)
            ],
            np.int32,
        )


def _without_decimals(path: Path) -> Path:
    return tuple(map(as_code, path))
