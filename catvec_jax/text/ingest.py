"""Reading records into a corpus, in one pass."""

from __future__ import annotations

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.records import Records
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.features import bag_of_words
from catvec_jax.text.hashes import hash_words
from catvec_jax.text.ids import audited_hashes, blank_ids, row_names, warn_of_repeats
from catvec_jax.text.reader import Reader, Texts
from catvec_jax.text.spelling import normalise
from catvec_jax.text.spill import TokenStore
from catvec_jax.text.split import signatures
from catvec_jax.text.threads import in_threads
from catvec_jax.text.tokenizer import Numbering, Tokens, choose_tokenizer
from catvec_jax.text.vocabulary import WordCounts

log = logging.getLogger(__name__)

MAX_CATEGORIES = 200_000
MAX_ROW_CATEGORIES = 100
MAX_DEPTH = 32


def read_corpus(
    blocks: Iterable[Records],
    reader: Reader,
    tree: Categories,
    *,
    settled: bool = False,
    first_row: int = 0,
    as_released: bool = False,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> Corpus:
    """Tokenise every block, once.

    Args:
        tree: Says which spellings are one category.
        settled: Whether `reader` belongs to a trained model. If not, the texts decide what the
            tokeniser `auto` becomes, and whether there are languages.
        first_row: Rows with no id are called `#1`, `#2`... from after this number.
        as_released: See `Corpus`.
    """
    words, entities, labels = Numbering(), Numbering(), _Labels(tree)
    store, skipped = TokenStore(), Counter[str]()
    parts: dict[str, list[Any]] = {}
    undecided, ready_made, fingerprint, rows = not settled, not settled, 0, 0
    token_lists, rows_with = settled and reader.token_lists, np.zeros(0, np.int64)

    def settle(records: Records) -> tuple[Records, Reader]:
        nonlocal reader, undecided, ready_made, token_lists
        if not settled and tuple in set(map(type, records.texts)):
            token_lists = True
            if reader.tokenizer != "space":
                _refuse_columns_as_tokens(records)
        if not settled and reader.langs is None and records.langs is not None:
            reader = replace(reader, langs=())
        if undecided and reader.tokenizer == "auto" and (name := choose_tokenizer(records.texts)):
            reader, undecided = replace(reader, tokenizer=name), False
        ready_made = ready_made and not any(isinstance(t, str) and t for t in records.texts)
        reader = reader.knowing(records)
        return records, reader

    def read(block: tuple[Records, Reader]) -> tuple[Records, Texts, np.ndarray, np.ndarray]:
        texts = block[1].texts(block[0])
        return block[0], texts, signatures(texts.tokens), texts.tokens.hashes

    # A user's encoder may not be safe to call from two threads.
    each: Any = map if reader.encoders else in_threads
    for records, texts, bands, hashes in each(read, map(settle, blocks)):
        ids = texts.tokens.renumbered(words)
        store.append(ids)
        names = row_names(records.ids, first_row + rows, len(records))
        weights = np.array(records.weights or [1] * len(records), np.float32)
        worded = texts.tokens.having(texts.tokens.worded)
        skipped += {"no words in the text": int((~worded).sum())}
        skipped += {"weight 0": int((worded & (weights == 0)).sum())}
        used, audited = worded & (weights > 0), audited_hashes(records)
        having = bag_of_words(ids.take(np.flatnonzero(used)), len(words)).indices
        rows_with = np.pad(rows_with, (0, len(words) - len(rows_with)))
        rows_with += np.bincount(having, minlength=len(words))
        block = {
            "used": used,
            "generated": blank_ids(records) | (audited > 0),
            "hashes": hashes,
            "audited": audited,
            "weights": weights,
            "ids": np.array(names, "T"),
            "bands": bands,
            "categories": labels.number(reader.labels(records, tree), records),
        } | {f"outside {name}": vectors for name, vectors in texts.outside.items()}
        if records.entities is not None:
            own = [name if not h else "" for name, h in zip(names, audited, strict=True)]
            pairs = zip(records.entities, row_names(own, first_row + rows, len(own)), strict=True)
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
    labels.warn_of_lookalikes()
    categories = Ragged.concatenate(parts.pop("categories"))
    joined = {name: np.concatenate(values) for name, values in parts.items()}
    for reason, count in skipped.items():
        log.info("Skipped %d rows: %s.", count, reason)
    warn_of_repeats(joined["ids"][joined["used"] & ~joined["generated"]].tolist())
    reader, spellings = replace(reader, token_lists=token_lists), list(words)
    word_hashes = hash_words(spellings)
    order = np.flatnonzero(Tokens(spellings, Ragged.from_lists([]), reader.edition).worded)
    if not as_released:  # in the order of first sight, the rare words would spell the rows out
        order = order[np.argsort(word_hashes[order])]
    vocabulary = WordCounts(spellings, word_hashes, rows_with, rows_with > 1, order)
    everything = Corpus(
        replace(reader, tokenizer="space") if ready_made and reader.tokenizer == "auto" else reader,
        spellings,
        vocabulary,
        store,
        np.arange(rows),
        store.finish(),
        labels.labels,
        categories,
        joined["weights"],
        joined["ids"],
        joined["generated"],
        joined["hashes"],
        joined["audited"],
        joined.get("entities"),
        list(entities),
        joined["bands"],
        {name: joined[f"outside {name}"] for name in reader.encoders},
        dict(skipped),
        zlib.crc32(joined.get("entities", np.zeros(0)).data, fingerprint),
        as_released,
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

    def warn_of_lookalikes(self) -> None:
        """They are kept apart, since `US` and `us` may well be two categories."""
        spellings: dict[tuple[str, ...], list[Label]] = {}
        grown = self._tree.grown(self.labels)
        for label in grown.labels:
            key = tuple(normalise(part).rstrip(".") for part in grown.path(label))
            spellings.setdefault(key, []).append(label)
        new = set(grown.labels[len(self._tree) :])
        if alike := [same for same in spellings.values() if len(same) > 1 and same[-1] in new]:
            log.warning(
                "%r and %r differ only in case, character form or a full stop, and are kept as two "
                "categories (%d such sets in all). If they are one, spell them alike.",
                *(alike[0][0], alike[0][-1], len(alike)),
            )

    def _id(self, label: Label) -> int:
        number = self._paths[self._tree.key(label)]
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


def _refuse_columns_as_tokens(records: Records) -> None:
    """Lists that mostly have one length and a phrase in them are a table's rows and not tokens."""
    lists = [text for text in records.texts if isinstance(text, tuple)]
    phrases = [text for text in lists if any(token.strip().count(" ") > 1 for token in text)]
    alike = Counter(map(len, lists)).most_common(1)[0][1]
    if len(lists) > 2 and 2 * min(len(phrases), alike) > len(lists):
        raise CatvecError(
            f"{records.place(records.texts.index(phrases[0]))}: {str(list(phrases[0]))[:120]} is a "
            "list, which is read as ready-made tokens, but it looks like a row of columns. Pass "
            "the table and name them with `text=`. If they are tokens, pass `tokenizer='space'`."
        )
