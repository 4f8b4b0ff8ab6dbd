"""Records, tokenised once, as arrays of ids."""

from __future__ import annotations

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt32

from catvec_jax.data.categories import Categories, Label
from catvec_jax.data.correspondence import Link, apply_links, lang_key
from catvec_jax.data.ragged import Ragged
from catvec_jax.data.records import Records
from catvec_jax.data.spill import TokenStore
from catvec_jax.data.split import signatures
from catvec_jax.data.threads import in_threads
from catvec_jax.data.tokenizer import (
    LANG_MARK,
    Numbering,
    Tokens,
    choose_tokenizer,
    tokenize,
)
from catvec_jax.errors import CatvecError, not_one_of

log = logging.getLogger(__name__)

SHARD_TOKENS = 1_000_000
MAX_CATEGORIES = 200_000
MAX_ROW_CATEGORIES = 100
MAX_DEPTH = 32

Encoder = Callable[[list[str]], Any]


@dataclass(frozen=True)
class Texts:
    """What a model's members are given: tokens, and the vectors from each outside encoder."""

    tokens: Tokens
    outside: Mapping[str, Float[np.ndarray, "texts _dim"]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.tokens)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Texts:
        return Texts(self.tokens.take(rows), {name: v[rows] for name, v in self.outside.items()})


@dataclass(frozen=True)
class Reader:
    """How records become tokens and labels. A model remembers it."""

    tokenizer: str = "auto"
    langs: tuple[str, ...] | None = None
    links: tuple[Link, ...] = ()
    encoders: Mapping[str, Encoder] = field(default_factory=dict, metadata={"saved": False})

    def texts(self, records: Records) -> Texts:
        tokens = tokenize(records.texts, self.tokenizer, self._langs(records))
        outside = {name: _encode(name, encode, records) for name, encode in self.encoders.items()}
        return Texts(tokens, outside)

    def labels(self, records: Records, tree: Categories) -> list[tuple[Label, ...]]:
        langs = self._langs(records) if self.links else None
        if langs is None:
            return records.categories
        return apply_links(self.links, records.categories, langs, tree)

    def knowing(self, records: Records) -> Reader:
        """A reader that accepts these records' languages too."""
        if self.langs is None or records.langs is None:
            return self
        new = {lang_key(lang) for lang in set(records.langs)} - {""}
        for lang in filter(lambda lang: LANG_MARK in lang, new):
            raise CatvecError(f"The language {lang!r} has a {LANG_MARK!r} in it. Rename it.")
        return replace(self, langs=tuple(sorted({*self.langs, *new})))

    def _langs(self, records: Records) -> list[str] | None:
        if self.langs is None:
            return None
        if records.langs is None:
            raise CatvecError(
                f"This model has words for each of {', '.join(self.langs)}, so it needs each "
                "text's language. Pass `langs`, or data with the language column."
            )
        keys = {lang: lang_key(lang) for lang in set(records.langs)}
        if unknown := {lang for lang, key in keys.items() if key not in self.langs}:
            for row, (lang, text) in enumerate(zip(records.langs, records.texts, strict=True)):
                if lang in unknown and text:
                    problem = not_one_of("language", lang, self.langs)
                    raise CatvecError(f"{records.place(row)}: {problem}")
        return list(map(keys.__getitem__, records.langs))


@dataclass(frozen=True, repr=False)
class Corpus:
    """Rows that have a text. Every array has one entry a row; the tokens are on disk."""

    reader: Reader
    words: list[str]
    store: TokenStore
    stored: Int[np.ndarray, " rows"]
    """Each row's place in `store`, which is also its place in the input."""
    lengths: Int[np.ndarray, " rows"]
    labels: list[Label]
    categories: Ragged
    """Indices into `labels`."""
    weights: Float[np.ndarray, " rows"]
    ids: np.ndarray
    entities: Int[np.ndarray, " rows"] | None
    entity_names: list[str]
    bands: UInt32[np.ndarray, "rows bands"]
    outside: Mapping[str, Float[np.ndarray, "rows _dim"]]
    skipped: Mapping[str, int]
    """Rows that were left out, by reason."""
    fingerprint: int

    def __len__(self) -> int:
        return len(self.stored)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Corpus:
        per_row = ("stored", "lengths", "weights", "ids", "entities", "bands")
        taken = {k: v[rows] for k in per_row if (v := getattr(self, k)) is not None}
        outside = {name: vectors[rows] for name, vectors in self.outside.items()}
        return replace(self, categories=self.categories.take(rows), outside=outside, **taken)

    def word_ids(self, rows: Int[np.ndarray, " rows"]) -> Ragged:
        return self.store.take(self.stored[rows])

    def texts(self, rows: Int[np.ndarray, " rows"]) -> Texts:
        tokens = Tokens(self.words, self.word_ids(rows)).compact()
        return Texts(tokens, {name: vectors[rows] for name, vectors in self.outside.items()})

    @cached_property
    def shards(self) -> list[Int[np.ndarray, " _rows"]]:
        """The rows, dealt at random into parts that fit in memory, whatever the file's order."""
        count = min(len(self), -(-int(self.lengths.sum()) // SHARD_TOKENS))
        order = np.random.default_rng(0).permutation(len(self))
        return [np.sort(order[index::count]) for index in range(count)]

    def runs(self) -> Iterator[Int[np.ndarray, " _rows"]]:
        """The rows in order, in parts of about a shard's size."""
        return iter(np.array_split(np.arange(len(self)), max(len(self.shards), 1)))

    def word_counts(self) -> Int[np.ndarray, " words"]:
        size = len(self.words)
        parts = (np.bincount(self.word_ids(rows).values, minlength=size) for rows in self.runs())
        return sum(parts, np.zeros(size, np.int64))

    def entity_of_rows(self) -> np.ndarray:
        """Each row's entity by name, or nothing if there is no entity column."""
        if self.entities is None:
            return np.zeros(len(self), "T")
        return np.array(self.entity_names, "T")[self.entities]

    def category_ids(self, categories: Categories) -> Ragged:
        """Each row's categories, as ids in `categories`, or -1."""
        ids = categories.ids(self.labels)[self.categories.values]
        return Ragged(ids, self.categories.offsets)


def read_corpus(
    blocks: Iterable[Records],
    reader: Reader,
    tree: Categories,
    *,
    settled: bool = False,
    first_row: int = 0,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> Corpus:
    """Tokenise every block, once.

    Args:
        tree: Says which spellings are one category.
        settled: Whether `reader` belongs to a trained model. If not, the texts decide what the
            tokeniser `auto` becomes, and whether there are languages.
        first_row: Rows with no id are called `#1`, `#2`... from after this number.
    """
    words, entities, labels = Numbering(), Numbering(), _Labels(tree)
    store, skipped = TokenStore(), Counter[str]()
    parts: dict[str, list[Any]] = {}
    undecided, ready_made, fingerprint, rows = not settled, not settled, 0, 0

    def settle(records: Records) -> tuple[Records, Reader]:
        nonlocal reader, undecided, ready_made
        if not settled and reader.langs is None and records.langs is not None:
            reader = replace(reader, langs=())
        if undecided and reader.tokenizer == "auto" and (name := choose_tokenizer(records.texts)):
            reader, undecided = replace(reader, tokenizer=name), False
        ready_made = ready_made and not any(isinstance(t, str) and t for t in records.texts)
        reader = reader.knowing(records)
        return records, reader

    def read(block: tuple[Records, Reader]) -> tuple[Records, Texts, np.ndarray]:
        texts = block[1].texts(block[0])
        return block[0], texts, signatures(texts.tokens)

    # A user's encoder may not be safe to call from two threads.
    for records, texts, bands in (map if reader.encoders else in_threads)(
        read, map(settle, blocks)
    ):
        ids = texts.tokens.renumbered(words)
        store.append(ids)
        names = row_names(records.ids, first_row + rows, len(records))
        weights = np.array(records.weights or [1] * len(records), np.float32)
        worded = texts.tokens.having(texts.tokens.worded)
        skipped += {"no words in the text": int((~worded).sum())}
        skipped += {"weight 0": int((worded & (weights == 0)).sum())}
        block = {
            "used": worded & (weights > 0),
            "weights": weights,
            "ids": np.array(names, "T"),
            "bands": bands,
            "categories": labels.number(reader.labels(records, tree), records),
        } | {f"outside {name}": vectors for name, vectors in texts.outside.items()}
        if records.entities is not None:
            pairs = zip(records.entities, names, strict=True)
            block["entities"] = entities.number(entity or name for entity, name in pairs)
        for name, values in block.items():
            parts.setdefault(name, []).append(values)
        for array in (ids.values, ids.offsets, weights, block["categories"].values):
            fingerprint = zlib.crc32(array.data, fingerprint)
        rows += len(records)
        on_rows(rows)
    if not any(used.any() for used in parts.get("used", ())):
        raise CatvecError(
            f"There is nothing to learn from: none of the {rows:,} rows has a word in its text and "
            "a weight above 0. Check the data, and that the text column is the right one."
        )
    categories = Ragged.concatenate(parts.pop("categories"))
    joined = {name: np.concatenate(values) for name, values in parts.items()}
    for reason, count in skipped.items():
        log.info("Skipped %d rows: %s.", count, reason)
    everything = Corpus(
        replace(reader, tokenizer="space") if ready_made and reader.tokenizer == "auto" else reader,
        list(words),
        store,
        np.arange(rows),
        store.finish(),
        labels.labels,
        categories,
        joined["weights"],
        joined["ids"],
        joined.get("entities"),
        list(entities),
        joined["bands"],
        {name: joined[f"outside {name}"] for name in reader.encoders},
        dict(skipped),
        zlib.crc32(joined.get("entities", np.zeros(0)).data, fingerprint),
    )
    return everything.take(np.flatnonzero(joined["used"])) if skipped else everything


class _Labels:
    """Numbers the categories of rows, and holds them to the limits."""

    def __init__(self, tree: Categories) -> None:
        self.labels: list[Label] = []
        self._tree, self._paths = tree, Numbering()
        self._rows: dict[tuple[Label, ...], list[int]] = {}

    def number(self, rows: list[tuple[Label, ...]], records: Records) -> Ragged:
        for row in dict.fromkeys(rows):
            if row not in self._rows:
                self._rows[row] = list(dict.fromkeys(map(self._id, row)))
                if problem := self._problem(row):
                    raise CatvecError(f"{records.place(rows.index(row))}: {problem}")
        return Ragged.from_lists(list(map(self._rows.__getitem__, rows)))

    def _id(self, label: Label) -> int:
        number = self._paths[self._tree.path(label)]
        if number == len(self.labels):
            self.labels.append(label)
        return number

    def _problem(self, row: tuple[Label, ...]) -> str | None:
        if len(row) > MAX_ROW_CATEGORIES:
            return (
                f"the row has {len(row):,} categories, and the limit is {MAX_ROW_CATEGORIES}. "
                "Check the category column and the separator between categories."
            )
        if len(self.labels) > MAX_CATEGORIES:
            return (
                f"{row[0]!r} takes the categories past the limit of {MAX_CATEGORIES:,}. "
                "Check that the category column does not hold ids or free text."
            )
        if (depth := max(map(len, map(self._tree.path, row)), default=0)) > MAX_DEPTH:
            return (
                f"a category has {depth:,} levels, and the limit is {MAX_DEPTH}. "
                "Check the separator between levels."
            )
        return None


def row_names(ids: Sequence[str] | None, before: int, count: int) -> list[str]:
    if ids is not None and all(ids):
        return list(ids)
    return [name or f"#{before + row}" for row, name in enumerate(ids or [""] * count, 1)]


def _encode(name: str, encode: Encoder, records: Records) -> Float[np.ndarray, "texts dim"]:
    texts = [text if isinstance(text, str) else " ".join(text) for text in records.texts]
    vectors = np.asarray(encode(texts), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts):
        raise CatvecError(
            f"The encoder {name!r} gave an array of shape {vectors.shape} for {len(texts)} texts. "
            "It must give one vector for each text."
        )
    for row in np.flatnonzero(~np.isfinite(vectors).all(1)):
        raise CatvecError(
            f"{records.place(row)}: the encoder {name!r} gave NaN or infinity, not numbers."
        )
    return vectors
