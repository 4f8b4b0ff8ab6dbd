"""The vectors of a model's words, entities and categories, and what is nearest to what."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError, not_one_of, require_whole
from catvec_jax.files.cells import Label
from catvec_jax.files.records import Records
from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.inference import ranking
from catvec_jax.inference.trained import Trained
from catvec_jax.members.arrays import side_by_side, unit
from catvec_jax.members.search import nearest
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.reader import Originals, Texts
from catvec_jax.text.tokenizer import LANG_MARK, Tokens

KINDS = ("words", "entities", "categories")

_spaces: WeakKeyDictionary[Trained, dict[tuple[str, bool], WordVectors]] = WeakKeyDictionary()


class Neighbour(NamedTuple):
    id: str
    cosine: float
    categories: list[Label]


def named_vectors(model: Trained, kind: str) -> WordVectors:
    """The trained rows of words and categories, or entities' vectors in the space of `embed`."""
    _check(kind)
    model.require_vectors("export")
    return {"words": _words, "entities": _entities, "categories": _categories}[kind](model)


def similar(
    model: Trained, kind: str, query: Any, among: str | None, top: int, lang: str | None
) -> list[tuple[Label, float]]:
    """See `Model.similar`."""
    among = among or ("entities" if kind == "text" else kind)
    require_whole(top=top)
    _check(among)
    model.require_vectors("similar")
    # Trained rows compare with their own kind, and under DBOW words with categories. Any other
    # pair meets in the space of `embed`.
    native = kind == among or ({kind, among} == {"words", "categories"} and _shared(model))
    space, own = _unit_space(model, among, native), None
    if kind == "text" or (kind == "words" and not native):
        blocks = model.read([query if isinstance(query, str) else tuple(query)], langs=lang)
        vector = next(model.embed_blocks(blocks))[0]
    elif kind == "words":
        word = _one_word(model, str(query), lang)
        vector, own = _word_vector(model, word), space.index.get(word)
    else:
        source = _unit_space(model, kind, native)
        own = _row(model, source, kind, query)
        vector = source.vectors[own]
    if not vector.any() or not len(space):
        return []
    cosines, rows = nearest(vector[None], space.vectors, top + 1)
    names: Sequence[Label] = model.categories.labels if among == "categories" else space.keys
    pairs = zip(rows[0].tolist(), np.minimum(cosines[0], 1).tolist(), strict=True)
    return [(names[row], cosine) for row, cosine in pairs if row != own or kind != among][:top]


def neighbours(model: Trained, records: Records, top: int) -> list[list[Neighbour]]:
    """See `Model.neighbours`."""
    require_whole(top=top)
    model.require_whole("similar")
    _require_items(model)
    items = model.items
    queries = next(model.embed_blocks([records]))
    cosines, found = ranking.nearest_items(model.members, queries, np.arange(len(items)), top + 1)
    names, filed = items.ids[found].tolist(), model.filed(found.ravel())
    rows = []
    for own, known, ids, near in zip(
        records.ids or repeat(""), map(np.any, queries), names, cosines.tolist(), strict=False
    ):
        row = [
            Neighbour(name, min(cosine, 1), next(filed))
            for name, cosine in zip(ids, near, strict=True)
        ]
        rows.append([one for one in row if one.id != own and known][:top])
    return rows


def entity_items(model: Trained, name: str) -> Int[np.ndarray, " items"]:
    """The items of something that `similar` lists among the entities."""
    items = model.items
    return np.flatnonzero((items.entities == name) | ((items.entities == "") & (items.ids == name)))


def item_texts(model: Trained, blocks: Iterable[Records]) -> dict[str, str]:
    """See `Model.item_texts`."""
    model.require_whole("similar")
    items, by_id, by_hash = model.items, dict[str, str](), dict[int, str]()
    for records in blocks:
        texts = [text if isinstance(text, str) else " ".join(text) for text in records.texts]
        by_id |= zip(records.ids or (), texts, strict=False)
        if items.generated.any():
            hashes = replace(model.reader, encoders={}).texts(records).tokens.hashes
            by_hash |= zip(hashes.tolist(), texts, strict=True)
    # Every file counts its generated ids from #1, so only the text tells such an item.
    keys = zip(items.ids.tolist(), items.generated.tolist(), items.hashes.tolist(), strict=True)
    found = ((id, by_hash.get(hashed) if ours else by_id.get(id)) for id, ours, hashed in keys)
    return {id: text for id, text in found if text}


def _require_items(model: Trained) -> None:
    if not len(model.items):
        raise CatvecError("This model has no rows yet. Update it with some.")
    if not ranking.spatial(model.members):
        raise CatvecError(
            "A classifier alone keeps no vectors of its training rows. Train it beside a vector "
            "model, as the default does: --model classifier --model cv-dbow-neg."
        )


def _row(model: Trained, space: WordVectors, kind: str, query: Any) -> int:
    if kind == "categories":
        return model.categories.id(query)
    if (key := str(query)) not in space.index:
        raise _unknown("entity", key, space)
    return space.index[key]


def _one_word(model: Trained, query: str, lang: str | None) -> str:
    """The query as the model's vocabulary would spell it."""
    if query in _unit_space(model, "words", True).index:
        return query
    words = model.reader.texts(
        Records([query], [()], langs=[lang] if lang else None)
    ).tokens.texts()[0]
    if len(words) > 1:
        raise CatvecError(f"{query!r} is the words {words}. Give one, or compare it as a text.")
    return words[0] if words else query


def _word_vector(model: Trained, word: str) -> Float[np.ndarray, " dim"]:
    """A word that only one row had is in no list, and is found by its hash."""
    space = _unit_space(model, "words", True)
    if word in space.index:
        return space[word]
    for member in model.members:
        if isinstance(member, VectorModel):
            if (ids := member.vocabulary.ids([word]))[0] < 0:
                raise _unknown("word", word, space)
            return unit(member.word_rows()[ids])[0]
    if not any(m.vocabulary.ids([word])[0] >= 0 for m in model.members):
        raise _unknown("word", word, space)
    return _each_alone(model, [word])[0]


def _each_alone(model: Trained, words: list[str]) -> Float[np.ndarray, "words dim"]:
    tokens = Tokens(words, Ragged.singles(np.arange(len(words))), model.reader.edition)
    bare = [word.partition(LANG_MARK)[2] for word in words] if model.reader.langs else words
    return ranking.embed(model.members, Texts(tokens, {}, Originals(np.array(bare, object))))


def _unknown(kind: str, key: str, space: WordVectors) -> CatvecError:
    near = [name for name in space.keys if name[:2] == key[:2]][:5000]
    return not_one_of(kind, key, near or space.keys[:5], 5)


def _check(kind: str) -> None:
    if kind not in KINDS:
        raise not_one_of("kind of vector", kind, KINDS)


def _shared(model: Trained) -> bool:
    """Whether one DBOW member gives both the words' rows and the categories', at one length."""
    if not model.categories.counts.all():
        return False
    members = [member for member in model.members if isinstance(member, VectorModel)]
    if len(members) != 1 or members[0].design.pooling == "concat" or not members[0].design.summed:
        return False
    return members[0].design.rows.keys() == {"entity", "category", "output"}


def _unit_space(model: Trained, kind: str, native: bool) -> WordVectors:
    spaces, key = _spaces.setdefault(model, {}), (kind, native or kind == "entities")
    if key not in spaces:
        embedded = _words_as_texts if kind == "words" else category_means
        space = named_vectors(model, kind) if key[1] else embedded(model)
        spaces[key] = WordVectors(space.keys, unit(space.vectors))
    return spaces[key]


def _words(model: Trained) -> WordVectors:
    for member in model.members:
        if isinstance(member, VectorModel):
            ids, words = member.vocabulary.spelt()
            return WordVectors(words, member.word_rows()[ids])
    return _words_as_texts(model)


def _words_as_texts(model: Trained) -> WordVectors:
    """Each word's vector as a text by itself, which compares with entities and categories."""
    if model.reader.encoders:
        raise CatvecError("A model with an outside encoder has no vectors for single words here.")
    words = next(m.vocabulary.spelt()[1] for m in model.members)
    return WordVectors(words, _each_alone(model, words))


def _entities(model: Trained) -> WordVectors:
    """The mean of each entity's items. With no entity column, each row is one, under its id."""
    _require_items(model)
    items = model.items
    names, entity = np.unique(
        np.where(items.entities == "", items.ids, items.entities), return_inverse=True
    )
    return WordVectors(names.tolist(), _means(model, Ragged.singles(entity), len(names)))


def _categories(model: Trained) -> WordVectors:
    """The trained rows, less what all of them share. If any has none, `category_means`."""
    tables = [m.tables.get("category") for m in model.members if isinstance(m, VectorModel)]
    rows = [table.astype(np.float32) for table in tables if table is not None]
    if not rows or len(model.categories) < 2 or not model.categories.counts.all():
        return category_means(model)
    vectors = side_by_side([unit(table - table.mean(0)) for table in rows])
    return WordVectors(list(map(str, model.categories.labels)), vectors)


def category_means(model: Trained) -> WordVectors:
    """The mean of each category's items, in the space of `embed`."""
    keys = list(map(str, model.categories.labels))
    if ranking.spatial(model.members):
        means = _means(model, model.items.categories, len(keys))
        if pretrained := model.pretrained:  # which is last. A category with no rows has its name.
            empty = model.categories.counts == 0
            means[empty, -pretrained.dim :] = pretrained.names[empty]
        return WordVectors(keys, means)
    parts = [
        unit(member.pool(member.profiles.means(len(member.features))))
        for member in ranking.classifiers(model.members)
    ]
    means = side_by_side(parts)
    return WordVectors(keys, np.pad(means, ((0, len(keys) - len(means)), (0, 0))))


def _means(model: Trained, groups: Ragged, count: int) -> Float[np.ndarray, "count dim"]:
    total = np.zeros((count, model.dim), np.float32)
    for rows in np.array_split(np.arange(len(groups)), len(groups) // 2**16 + 1):
        present, local = groups.take(rows).distinct(count)
        total[present] += local.matrix(len(present)).T @ ranking.item_vectors(model.members, rows)
    return unit(total)
