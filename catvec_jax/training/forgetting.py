"""Taking rows out of a model. docs/changes.md says what trace of them is left."""

import logging
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files import cells
from catvec_jax.files.formats.frames import is_frame
from catvec_jax.files.reading import read_tables
from catvec_jax.files.records import read_records
from catvec_jax.files.table import Table
from catvec_jax.inference.trained import Trained
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.ids import looks_generated
from catvec_jax.text.reader import Texts
from catvec_jax.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


class Forgotten(NamedTuple):
    items: Bool[np.ndarray, " items"]
    texts: list[tuple[Texts, Int[np.ndarray, " _texts"]]]
    """The texts that were given for some of those items, and each one's item."""


def find_forgotten(model: Trained, source: Any, reading: dict[str, Any]) -> Forgotten:
    """A row names items by its id; if it has none, by its entity; and else by its text."""
    items, columns = model.items, model.columns.named(reading)
    table = _table(
        model, source, [columns.id or "id", columns.entity or "entity", *columns.text], reading
    )
    ids, entities = (
        cells.names(table.find(name) or [None] * len(table), name, table.place)
        for name in (columns.id or "id", columns.entity or "entity")
    )
    texts = []
    if any(table.find(name) is not None for name in columns.text):
        blocks = read_records(
            [table], columns.for_prediction(False), optional=model.optional_columns
        )
        texts = [model.reader.texts(records) for records in blocks]
    hashes = (
        np.concatenate([one.tokens.hashes for one in texts]).tolist() if texts else [0] * len(table)
    )
    by_id, by_entity, by_text = (
        _index(keys) for keys in (map(cells.as_code, items.ids), items.entities, items.hashes)
    )
    gone, owner, strangers = np.zeros(len(items), bool), np.full(len(table), -1), []
    taken = set[int]()
    for row, (name, entity, text) in enumerate(zip(ids, entities, hashes, strict=True)):
        own = (
            by_id.get(name)
            if name
            else by_entity.get(entity)
            if entity
            else by_text.get(text or None)
        )
        same = [item for item in own or () if items.hashes[item] in (text, 0)]
        if own and text and not same and looks_generated(name) and items.generated[own[0]]:
            own = None  # every file counts from #1, and this is another file's row
        if not own:
            strangers.append(row)
        gone[own or []] = True
        if text and (free := [item for item in same if item not in taken]):
            taken.add(free[0])
            owner[row] = free[0]
    if not gone.any() or gone.all():
        which = "every row" if gone.any() else "none of the rows"
        raise CatvecError(
            f"{table.source} names {which} of the model. Give the rows to forget in a column "
            f"{columns.id or 'id'!r} or {columns.entity or 'entity'!r}, or train a new model."
        )
    if strangers:
        first = strangers[0]
        log.warning(
            "The model does not have %d of the rows to forget, such as %s.",
            len(strangers),
            table.place(first),
        )
    owners = np.split(owner, np.cumsum([len(one) for one in texts]))
    return Forgotten(
        gone,
        [
            (t.take(np.flatnonzero(o >= 0)), o[o >= 0])
            for t, o in zip(texts, owners, strict=False)
            if (o >= 0).any()
        ],
    )


def without(model: Trained, forgotten: Forgotten) -> Trained:
    kept = model.items.take(np.flatnonzero(~forgotten.items))
    members, counts = list[Any](model.members), model.categories.counts
    for texts, item in forgotten.texts:
        filed = model.items.categories.take(item)
        for number, member in enumerate(members):
            if isinstance(member, Classifier | VectorModel):
                members[number] = _without_words(member, texts, model.options["min_count"] == 1)
            if isinstance(member, Classifier):
                members[number] = _without_features(members[number], texts, filed, counts)
        counts = counts - np.bincount(filed.values, minlength=len(counts))
    members = [
        _without_entities(m, set(kept.entities.tolist())) if isinstance(m, VectorModel) else m
        for m in members
    ]
    model = replace(model, members=members).with_items(np.flatnonzero(~forgotten.items))
    return replace(model, categories=model.categories.counted(kept.categories.values))


def _table(model: Trained, source: Any, wanted: list[str], reading: dict[str, Any]) -> Table:
    """A list of ids or entities may have no header."""
    if not isinstance(source, str | PathLike) and not is_frame(source):
        source = list(source)
        if not any(isinstance(one, dict | PathLike) for one in source):
            return _listed(model, source, wanted, "the list")
    table = Table.concatenate(
        read_tables(source, wanted, reading.get("format"), reading.get("encoding"))
    )
    if len(table.columns) == 1 and all(table.find(name) is None for name in wanted):
        ((header, values),) = table.columns.items()
        return _listed(model, [header, *values], wanted, table.source)
    return table


def _listed(model: Trained, values: list[Any], wanted: list[str], source: str) -> Table:
    names, known = cells.names(values, "id", str), set(map(cells.as_code, model.items.ids))
    return Table({wanted[0]: [n if n in known else None for n in names], wanted[1]: names}, source)


def _index(keys: Any) -> dict[Any, list[int]]:
    found: dict[Any, list[int]] = {}
    for item, key in enumerate(keys):
        found.setdefault(key, []).append(item)
    return found


def _without_words(member: Any, texts: Texts, spells_all: bool) -> Any:
    """A word keeps its place, so that the tables do. One that no row has now is blanked."""
    old: Vocabulary = member.vocabulary
    ids = texts.tokens.ids.renumber(old.find(texts.tokens.word_hashes)).values
    counts = np.maximum(old.counts - np.bincount(ids, minlength=len(old)), 0)
    hidden = (counts < old.counts) & (counts <= (0 if spells_all else 1))
    words = [None if hide else word for word, hide in zip(old.words, hidden.tolist(), strict=True)]
    member = replace(member, vocabulary=Vocabulary(words, counts, old.hashes * (counts > 0)))
    if isinstance(member, Classifier):
        return member
    by_word = [
        n
        for n in ("offsets", *member.design.tables_of("words"))
        if n in member.tables and not (n == "output" and member.tree)
    ]
    return replace(
        member,
        tables=member.tables | {n: member.tables[n] * (counts > 0)[:, None] for n in by_word},
    )


def _without_features(
    member: Classifier, texts: Texts, filed: Ragged, sizes: np.ndarray
) -> Classifier:
    """Drops these texts' features unless some category's profile still has them."""
    bags = member.bags(texts)
    profiles = member.profiles.without_rows(bags, filed, sizes)
    kept = np.ones(len(member.features), bool)
    (
        kept[bags.indices],
        kept[profiles.features.values],
        kept[member.features.ids[member.features.keys == 0]],
    ) = False, True, True
    return replace(member, profiles=profiles).with_features(kept)


def _without_entities(member: VectorModel, remaining: set[str]) -> VectorModel:
    kept = np.flatnonzero([name in remaining for name in member.entities])
    rows = {name: member.tables[name][kept] for name in member.design.tables_of("entities")}
    return replace(member, entities=[member.entities[i] for i in kept], tables=member.tables | rows)
