"""The vectors of a model's words, entities and categories, and what is nearest to what."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float

from catvec_jax import ranking
from catvec_jax.data.categories import Label
from catvec_jax.data.ragged import Ragged
from catvec_jax.data.reader import Texts
from catvec_jax.data.records import Records
from catvec_jax.data.tokenizer import Tokens
from catvec_jax.errors import CatvecError, not_one_of, require_whole
from catvec_jax.members.base import side_by_side, unit
from catvec_jax.members.vectors import VectorModel
from catvec_jax.model import Model
from catvec_jax.search import nearest
from catvec_jax.word_vectors import WordVectors

KINDS = ("words", "entities", "categories")

_spaces: WeakKeyDictionary[Model, dict[tuple[str, bool], WordVectors]] = WeakKeyDictionary()


def named_vectors(model: Model, kind: str) -> WordVectors:
    """The trained rows of words and categories, or entities' vectors in the space of `embed`."""
    _check(kind)
    return {"words": _words, "entities": _entities, "categories": _categories}[kind](model)


def similar(
    model: Model, kind: str, query: Any, among: str | None, top: int, lang: str | None
) -> list[tuple[Label, float]]:
    """See `Model.similar`."""
    among = among or ("entities" if kind == "text" else kind)
    require_whole(top=top)
    _check(among)
    # Trained rows compare with their own kind, and under DBOW words with categories. Any other
    # pair meets in the space of `embed`.
    native = kind == among or ({kind, among} == {"words", "categories"} and _shared(model))
    space, own = _unit_space(model, among, native), None
    if kind == "text" or (kind == "words" and not native):
        vector = model.embed([query if isinstance(query, str) else tuple(query)], langs=lang)[0]
    else:
        source = _unit_space(model, kind, native)
        own = _row(model, source, kind, query, lang)
        vector = source.vectors[own]
    if not vector.any():
        return []
    cosines, rows = nearest(vector[None], space.vectors, top + 1)
    names: Sequence[Label] = model.categories.labels if among == "categories" else space.keys
    pairs = zip(rows[0].tolist(), np.minimum(cosines[0], 1).tolist(), strict=True)
    return [(names[row], cosine) for row, cosine in pairs if row != own or kind != among][:top]


def _row(model: Model, space: WordVectors, kind: str, query: Any, lang: str | None) -> int:
    if kind == "categories":
        return model.categories.id(query)
    key = str(query)
    if kind == "words" and key not in space.index:
        words = model.reader.texts(
            Records([key], [()], langs=[lang] if lang else None)
        ).tokens.texts()[0]
        if len(words) > 1:
            raise CatvecError(f"{key!r} is the words {words}. Give one, or compare it as a text.")
        key = words[0] if words else key
    if key not in space.index:
        near = [name for name in space.keys if name[:2] == key[:2]][:5000]
        raise not_one_of("word" if kind == "words" else "entity", key, near or space.keys[:5], 5)
    return space.index[key]


def _check(kind: str) -> None:
    if kind not in KINDS:
        raise not_one_of("kind of vector", kind, KINDS)


def _shared(model: Model) -> bool:
    """Whether one DBOW member gives both the words' rows and the categories', at one length."""
    members = [member for member in model.members if isinstance(member, VectorModel)]
    only = len(members) == 1 and members[0].pooling != "concat"
    return only and {"offsets", "category"} <= members[0].tables.keys()


def _unit_space(model: Model, kind: str, native: bool) -> WordVectors:
    spaces, key = _spaces.setdefault(model, {}), (kind, native or kind == "entities")
    if key not in spaces:
        embedded = _words_as_texts if kind == "words" else category_means
        space = named_vectors(model, kind) if key[1] else embedded(model)
        spaces[key] = WordVectors(space.keys, unit(space.vectors))
    return spaces[key]


def _words(model: Model) -> WordVectors:
    for member in model.members:
        if isinstance(member, VectorModel) and (table := member.word_rows()) is not None:
            return WordVectors(member.vocabulary.words, table)
    return _words_as_texts(model)


def _words_as_texts(model: Model) -> WordVectors:
    """Each word's vector as a text by itself, which compares with entities and categories."""
    if model.reader.encoders:
        raise CatvecError("A model with an outside encoder has no vectors for single words here.")
    words = next(m.vocabulary.words for m in model.members if hasattr(m, "vocabulary"))
    alone = Tokens(words, Ragged.singles(np.arange(len(words))))
    return WordVectors(words, ranking.embed(model.members, Texts(alone)))


def _entities(model: Model) -> WordVectors:
    """The mean of each entity's items. With no entity column, each row is one, under its id."""
    if not ranking.spatial(model.members):
        raise CatvecError(
            "A classifier alone keeps no vectors of its training rows. Train it beside a vector "
            "model, as the default does: --model classifier --model cv-dbow-neg."
        )
    items = model.items
    names, entity = np.unique(
        np.where(items.entities == "", items.ids, items.entities), return_inverse=True
    )
    return WordVectors(names.tolist(), _means(model, Ragged.singles(entity), len(names)))


def _categories(model: Model) -> WordVectors:
    """The trained rows, less what all of them share. A model with none uses `category_means`."""
    tables = [m.tables.get("category") for m in model.members if isinstance(m, VectorModel)]
    rows = [table.astype(np.float32) for table in tables if table is not None]
    if not rows or len(model.categories) < 2:
        return category_means(model)
    vectors = side_by_side([unit(table - table.mean(0)) for table in rows])
    return WordVectors(list(map(str, model.categories.labels)), vectors)


def category_means(model: Model) -> WordVectors:
    """The mean of each category's items, in the space of `embed`."""
    keys = list(map(str, model.categories.labels))
    if ranking.spatial(model.members):
        return WordVectors(keys, _means(model, model.items.categories, len(keys)))
    parts = []
    for member in ranking.classifiers(model.members):
        groups = model.items.categories.take(member.replay.items).matrix(len(keys))
        bags = groups.T @ member.replay.bags(len(member.features))
        parts.append(unit(bags @ member.table.astype(np.float32)))
    return WordVectors(keys, side_by_side(parts))


def _means(model: Model, groups: Ragged, count: int) -> Float[np.ndarray, "count dim"]:
    total = np.zeros((count, model.dim), np.float32)
    for rows in np.array_split(np.arange(len(groups)), -(-len(groups) // 2**16)):
        present, local = groups.take(rows).distinct(count)
        total[present] += local.matrix(len(present)).T @ ranking.item_vectors(model.members, rows)
    return unit(total)
