"""The record of a trained model: what training makes, storage keeps and inference reads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.errors import CatvecError
from catvec_jax.files.columns import Columns
from catvec_jax.files.records import Records, read_records
from catvec_jax.inference import ranking
from catvec_jax.inference.blend import Advisers, Blend
from catvec_jax.inference.calibration import Calibration
from catvec_jax.inference.ranking import Ranking, Rule
from catvec_jax.inference.twins import with_twins
from catvec_jax.members.items import Items
from catvec_jax.members.names import Names
from catvec_jax.members.pretrained.member import Pretrained
from catvec_jax.members.protocol import Member
from catvec_jax.text.categories import Categories, Label
from catvec_jax.text.reader import Reader, Texts
from catvec_jax.version import __version__


@dataclass(frozen=True)
class Summary:
    """What the latest `train` or `update` did."""

    rows: int = 0
    """That were used, with or without a category."""
    skipped: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    uncategorised: int = 0
    replaced: int = 0
    """Old rows whose id came again."""
    categories: int = 0
    new_categories: list[list[Label | None]] = field(default_factory=list)
    """Each that an update brought, and the older one that is spelt much like it, if any."""
    renamed: list[list[Label]] = field(default_factory=list)
    merged: list[list[Label]] = field(default_factory=list)
    """Each old name and its new one."""
    removed: list[Label] = field(default_factory=list)
    """Categories that were deleted, or lost their last row."""
    forgotten: int = 0
    subtracted: int = 0
    """The forgotten rows whose texts were given too."""
    columns: list[list[Any]] = field(default_factory=list)
    """Each text column's name and weight, if there are several."""
    tokens: int = 0
    validation_accuracy: float | None = None
    seconds: float = field(default=0.0, metadata={"saved": False})


@dataclass(frozen=True, repr=False, eq=False)
class Trained:
    """Members that were trained on the same rows. `Model` adds the methods that users call."""

    members: list[Member] = field(default_factory=list)
    categories: Categories = field(default_factory=Categories)
    reader: Reader = field(default_factory=Reader)
    columns: Columns = field(default_factory=Columns)
    options: dict[str, Any] = field(default_factory=dict)
    """The `Settings` that `update` goes on with."""
    items: Items = field(default_factory=Items)
    rule: Rule = field(default_factory=Rule)
    blend: Blend | None = None
    calibration: Calibration = field(default_factory=Calibration)
    history: list[list[float]] = field(default_factory=list)
    """Each member's loss in each epoch."""
    summary: Summary = field(default_factory=Summary)
    rows_read: int = 0
    release: str = __version__
    """That of catvec-jax which last trained, updated, joined or shrank it."""
    shrunk: bool = False
    """Whether it has only what prediction needs."""
    optimizer: Any = field(default=None, metadata={"saved": False})
    """The user's own optax transformation, if it was trained with one."""
    origin: Any = field(default=None, metadata={"saved": False})
    """Which saved model this one descends from, so that saving cannot undo another's update."""

    def __repr__(self) -> str:
        names = " + ".join(member.name for member in self.members) or "names"
        return f"Model({names}, {len(self.items):,} items, {len(self.categories):,} categories)"

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def several(self) -> bool:
        """Whether rows may have more than one category."""
        return bool((self.items.categories.lengths > 1).any())

    def __getstate__(self) -> dict[str, Any]:
        """For pickle, without what is worked out from the fields."""
        return self.fields()

    @property
    def pretrained(self) -> Pretrained | None:
        return next((member for member in self.members if isinstance(member, Pretrained)), None)

    @property
    def first_members(self) -> list[Member]:
        """Those that rank every text. They know only the categories that were given rows, which
        come before the rest of the tree."""
        return [member for member in self.members if not isinstance(member, Pretrained)]

    @property
    def column_weights(self) -> tuple[float, ...]:
        return next((member.features.columns for member in ranking.classifiers(self.members)), ())

    @property
    def column_names(self) -> list[str]:
        """Of the columns that have weights. A model that was not given their names has numbers."""
        count = len(self.column_weights)
        named = len(self.columns.text) == count
        return list(self.columns.text) if named else [f"column {n + 1}" for n in range(count)]

    @property
    def optional_columns(self) -> list[str]:
        """The text columns that a table may lack: all but the one that counts most."""
        main = np.argmax(self.column_weights or [1])
        return [name for number, name in enumerate(self.columns.text) if number != main]

    @cached_property
    def advisers(self) -> Advisers:
        names = Names.of(self.categories, self.reader)
        first = next(iter(ranking.classifiers(self.members)), None)
        return Advisers(
            self.categories,
            self.items,
            names,
            self.pretrained,
            not first,
            first if self.several else None,
            self.column_weights,
        )

    @property
    def dim(self) -> int:
        """The length of the vectors from `embed`."""
        return sum(member.dim for member in ranking.spatial(self.members) or self.members)

    def read(
        self,
        data: Any,
        labelled: bool = False,
        *,
        filed: bool = False,
        named: bool = False,
        **options: Any,
    ) -> Iterator[Records]:
        """Blocks of rows, read by the columns that prediction needs.

        Args:
            labelled: Whether the rows must have their categories.
            filed, named: Whether to read their categories, and their ids, where they have them.
        """
        columns = self.columns.for_prediction(labelled or filed)
        optional = [*self.optional_columns, *filter(None, [self.columns.id])]
        columns = replace(columns, id=self.columns.id) if named else columns
        return read_records(
            data, columns, labelled=labelled, need_category=labelled, optional=optional, **options
        )

    def embed_blocks(self, blocks: Iterable[Records]) -> Iterator[Float[np.ndarray, "_texts dim"]]:
        self.require_vectors("embed")
        return (ranking.embed(self.members, self.reader.texts(records)) for records in blocks)

    def filed(self, items: Int[np.ndarray, " items"]) -> Iterator[list[Label]]:
        """The categories of each of these items."""
        labels = self.categories.labels
        return ([labels[i] for i in own] for own in self.items.categories.take(items))

    def require_whole(self, task: str) -> None:
        if self.shrunk:
            raise CatvecError(
                f"This model was shrunk, so `{task}` is not possible: it can only predict and be "
                "evaluated. Use the model that it was made from."
            )

    def require_vectors(self, task: str) -> None:
        self.require_whole(task)
        if not self.members:
            raise CatvecError(
                "This model has only its categories' names, and no vectors. Update it with rows, "
                "or train it with --pretrained."
            )

    def chances(
        self, texts: Texts, top: int = 1
    ) -> tuple[Int[np.ndarray, "texts n"], Float[np.ndarray, "texts n"]]:
        """Each text's leading categories, `top` of them at least, and the chance of each."""
        # A chance must not depend on `top`, so past the usual candidates all are ranked.
        ranked = self.rank(texts, 1 if top <= self.items.candidates else len(self.categories))
        chances = self.calibration.probabilities(ranked, self.items.candidates)
        ids = ranked.ids
        if self.options.get("preset") != "thesis":
            ids, chances = with_twins(ids, chances, texts.tokens, self.items)
        width = max(top, self.items.candidates)
        return ids[:, :width], chances[:, :width]

    def rank(self, texts: Texts, top: int = 1) -> Ranking:
        first = self.first_rankings(
            texts, [self.rule], max(top, self.advisers.depth) if self.blend else top
        )[0]
        width = min(max(top, self.items.candidates), len(self.categories))
        return self.blend.apply(self.advisers, texts, first, width) if self.blend else first

    def first_rankings(self, texts: Texts, rules: Sequence[Rule], top: int = 1) -> list[Ranking]:
        """Before the blend, under each rule."""
        if not len(self.items.labelled) and self.categories.listed.any():
            return [Ranking.unknown(len(texts))] * len(rules)
        if not len(self.items.labelled):
            raise CatvecError(
                "This model was trained without categories, so it has none to predict. "
                "Use `embed` or `similar`, or train on rows with categories."
            )
        classifiers = ranking.classifiers(self.members)
        present = self.categories.counts[: len(classifiers[0].codes) if classifiers else None] > 0
        return ranking.rank(self.first_members, self.items, present, texts, rules, top)

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> Self:
        """The model with only these items, in this order."""
        members = [member.with_items(rows) for member in self.members]
        return replace(self, members=members, items=self.items.take(rows))

    def without_empty_categories(self) -> Self:
        """Those of the user's tree stay, after the others."""
        filled = self.categories.counts > 0
        if filled.all():
            return self
        return self.with_categories(
            np.flatnonzero(filled), np.flatnonzero(self.categories.listed & ~filled)
        )

    def with_categories(
        self, learnt: Int[np.ndarray, " learnt"], others: Int[np.ndarray, " others"]
    ) -> Self:
        """The model with only these categories, in this order. The first members know the first."""
        kept = np.concatenate([learnt, others])
        number = np.full(len(self.categories), -1, np.int32)
        number[kept] = np.arange(len(kept))
        held_out = self.calibration.held_out
        return replace(
            self,
            members=[
                m.with_categories(kept if m is self.pretrained else learnt) for m in self.members
            ],
            categories=self.categories.take(kept),
            items=replace(self.items, categories=self.items.categories.renumber(number)),
            calibration=replace(self.calibration, held_out=held_out and held_out.renumber(number)),
        )
