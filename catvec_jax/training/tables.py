"""A member's tables in the core's layout, and how their rows are matched to other data."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np

from catvec_jax import core
from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.inference.trained import Trained
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.design import row_kinds
from catvec_jax.members.items import Items
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.categories import Categories
from catvec_jax.text.features import Features
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.training.encoding import Encoded
from catvec_jax.training.state import Rows

Keys = dict[str, Sequence[Any]]
"""For each table that has a row for each word, entity, category or node: what tells its rows."""


class Tables(dict[str, Any]):
    """The core's `Params`, which also know what each of their rows stands for."""

    def __init__(
        self, arrays: Mapping[str, Any], rows: Keys, keys: Keys, featured: bool = False
    ) -> None:
        super().__init__(arrays)
        self.rows = rows
        """By table: each row's word, entity, category or node. `None` where it has no name."""
        self.row_keys, self.featured = keys, featured

    def __or__(self, other: Any) -> Self:  # type: ignore[override]
        return type(self)({**self, **other}, self.rows, self.row_keys, self.featured)

    def copy(self) -> Self:
        return self | {}

    def for_data(self, data: Encoded, config: core.Config, seed: int = 0) -> core.Params:
        """In the ids of `data`. Rows and tables that these lack are as `core.init` has them."""
        params = core.init(jax.random.key(seed), config, data.sizes)
        for name, (values, ids) in matched(self, data, config).items():
            params[name] = params[name].at[... if ids is None else ids].set(values)
        return params


jax.tree_util.register_pytree_node(
    Tables,
    lambda tables: ([tables[name] for name in sorted(tables)], tuple(sorted(tables))),
    lambda names, arrays: dict(zip(names, arrays, strict=True)),  # type: ignore[arg-type,return-value]
)


def tables_of(model: Trained, name: str | None) -> Tables:
    """See `Model.tables`."""
    model.require_whole("tables")
    member, items = _member(model, name), model.items
    arrays = {table: np.array(member.tables[table], np.float32) for table in member.design.rows}
    if isinstance(member, Classifier):
        words: Vocabulary | Features = member.features
        entities, tree, own = [], None, items.take(np.arange(0))
    else:
        arrays |= {table: rows.astype(np.float32) for table, rows in member.item_rows.items()}
        words, entities, tree = member.vocabulary, member.entities, member.tree.get("nodes")
        own = items.take(np.arange(len(items) if member.item_rows else 0))
    names = _names(
        member.design.rows, words, entities, own, model.categories, member.design.nodes, tree
    )
    return Tables(arrays, *names, featured=isinstance(member, Classifier))


def named(tables: Mapping[str, Any], data: Encoded, config: core.Config) -> Tables:
    """Plain arrays have the ids of `data`, and must have the shapes that go with them."""
    if isinstance(tables, Tables):
        return tables
    shapes = core.table_shapes(config, data.sizes)
    for name, values in tables.items():
        if name in shapes and np.shape(values)[:1] != shapes[name][:1]:
            raise CatvecError(
                f"The table {name!r} has the shape {np.shape(values)}, and this data needs "
                f"{shapes[name]}. Make it for the `sizes` that `encode` gives on the same data."
            )
    return Tables(tables, *_names_in(data, config), featured=data.featured)


def given_rows(data: Encoded, config: core.Config) -> dict[str, Rows]:
    """The rows that the settings' `tables` give a member of this kind."""
    tables = data.stage.settings.tables
    if tables is None or tables.featured != data.featured:
        return {}
    return matched(tables, data, config)


def matched(tables: Tables, data: Encoded, config: core.Config) -> dict[str, Rows]:
    """Each table's rows that `data` has too, with their ids there."""
    shapes, wanted, rows = core.table_shapes(config, data.sizes), _names_in(data, config)[1], {}
    for name, given in tables.items():
        if name not in shapes:
            raise not_one_of("table", name, shapes)
        values, keys = np.asarray(given, np.float32), tables.row_keys.get(name)
        by_key = name in wanted and keys is not None
        needed = (len(keys or ()), *shapes[name][1:]) if by_key else shapes[name]
        if values.shape != needed:
            raise CatvecError(
                f"The table {name!r} has the shape {values.shape}, and the model needs {needed}. "
                "Give the `dim`, `pooling` and `window` that it was made with."
            )
        if not np.isfinite(values).all():
            raise CatvecError(f"The table {name!r} holds NaN or infinity. Give it numbers only.")
        rows[name] = Rows(values)
        if by_key and keys != wanted[name]:  # two rows may have one id and one text
            index = {key: row for row, key in enumerate(keys or ())}
            source = np.array([index.get(key, -1) for key in wanted[name]], int)
            rows[name] = Rows(values[source[source >= 0]], np.flatnonzero(source >= 0))
    return rows


def _member(model: Trained, name: str | None) -> VectorModel | Classifier:
    members = [one for one in model.members if isinstance(one, VectorModel | Classifier)]
    if name is None:
        chosen = [one for one in members if isinstance(one, VectorModel)] or members
    else:
        chosen = [one for one in members if one.name == name]
    if len(chosen) != 1:
        names = ", ".join(one.name for one in members) or "none"
        raise CatvecError(f"Name one member, not {name!r}. Those with tables are: {names}.")
    return chosen[0]


def _names_in(data: Encoded, config: core.Config) -> tuple[Keys, Keys]:
    stage = data.stage
    return _names(
        row_kinds(config),
        data.features if data.featured else data.vocabulary,
        data.entities,
        stage.items.take(np.arange(0 if data.entities or data.featured else len(stage.items))),
        stage.categories,
        data.nodes,
        data.tree.nodes if data.tree and config.needs_tree else None,
    )


def _names(
    kinds: dict[str, str],
    words: Vocabulary | Features,
    entities: list[str],
    items: Items,
    categories: Categories,
    nodes: list[str],
    tree: Any,
) -> tuple[Keys, Keys]:
    """The rows' names for people, and their keys for matching."""
    if isinstance(words, Features):
        spelt, hashes = [None] * len(words), words.keys[np.argsort(words.ids)]
    else:
        spelt, hashes = words.words, words.hashes  # type: ignore[assignment]
    ids = items.ids.tolist()
    by_kind: dict[str, tuple[Sequence[Any], Sequence[Any]]] = {
        "words": (spelt, hashes.tolist()),
        # Another file has a row `#1` too, so an item is told by its text as well.
        "entities": (entities + ids, [*entities, *zip(ids, items.hashes.tolist(), strict=True)]),
        "categories": (categories.labels, list(map(categories.key, categories.labels))),
        "nodes": (nodes, nodes),
    }
    found = {name: by_kind[kind] for name, kind in kinds.items() if kind in by_kind}
    if tree is not None:  # a Huffman node means nothing in another tree
        whole = zlib.crc32(np.asarray(tree, np.int32).tobytes() + hashes.tobytes())
        found["output"] = [None] * len(spelt), [(whole, row) for row in range(len(spelt))]
    return {n: both[0] for n, both in found.items()}, {n: both[1] for n, both in found.items()}
