"""Reading records into a corpus, in one pass."""

import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt32

from catvec_jax.core.ragged import Ragged, bag_of_words
from catvec_jax.errors import CatvecError
from catvec_jax.files.records import Records
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.hashes import hash_words
from catvec_jax.text.ids import audited_hashes, blank_ids, row_names, warn_of_repeats
from catvec_jax.text.label_numbering import LabelNumbering
from catvec_jax.text.reader import Originals, Reader, Texts
from catvec_jax.text.settling import Settling
from catvec_jax.text.spill import TokenStore
from catvec_jax.text.split import signatures
from catvec_jax.text.threads import in_threads
from catvec_jax.text.tokenizer import Numbering, are_words
from catvec_jax.text.vocabulary import WordCounts

log = logging.getLogger(__name__)


def read_corpus(
    blocks: Iterable[Records],
    reader: Reader,
    categories: Categories,
    *,
    settled: bool = False,
    first_row: int = 0,
    as_released: bool = False,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> Corpus:
    """Tokenise every block, once.

    Args:
        categories: Says which spellings are one category.
        settled: Whether `reader` belongs to a trained model. If not, the texts decide what the
            tokeniser `auto` becomes, and whether there are languages.
        first_row: Rows with no id are called `#1`, `#2`... from after this number.
        as_released: See `Corpus`.
    """
    settling, builder = Settling(reader, settled), _Builder(categories, first_row)
    # A user's encoder may not be safe to call from two threads.
    each: Any = map if reader.encoders else in_threads
    for block in each(_tokenise, ((records, settling.reader_for(records)) for records in blocks)):
        builder.add(block)
        on_rows(builder.rows)
    corpus = builder.finish(settling.final_reader(), as_released)
    for reason, count in corpus.skipped.items():
        log.info("Skipped %d rows: %s.", count, reason)
    warn_of_repeats(corpus.ids[~corpus.generated].tolist())
    return corpus


class _Block(NamedTuple):
    """Records, and all that can be worked out from them without the blocks before."""

    records: Records
    reader: Reader
    texts: Texts
    bands: UInt32[np.ndarray, "rows bands"]
    hashes: UInt32[np.ndarray, " rows"]


def _tokenise(job: tuple[Records, Reader]) -> _Block:
    records, reader = job
    texts = reader.texts(records)
    return _Block(records, reader, texts, signatures(texts.tokens), texts.tokens.hashes)


class _Builder:
    """Numbers the words, categories and entities of each block, and collects the rows."""

    def __init__(self, categories: Categories, first_row: int) -> None:
        self.rows, self.first_row, self.categories = 0, first_row, categories
        self.words, self.entities = Numbering(), Numbering()
        self.labels, self.store = LabelNumbering(categories), TokenStore()
        self.rows_with_word = np.zeros(0, np.int64)
        self.skipped = Counter[str]()
        self.fingerprint = 0
        self.parts: dict[str, list[Any]] = defaultdict(list)
        """For each field of `Corpus` that has an entry a row, an array from each block."""
        self.outside: dict[str, list[np.ndarray]] = defaultdict(list)
        self.used: list[Bool[np.ndarray, " _rows"]] = []

    def add(self, block: _Block) -> None:
        records, tokens = block.records, block.texts.tokens
        word_ids = tokens.renumbered(self.words)
        self.store.append(word_ids)
        weights = np.array(records.weights or [1] * len(records), np.float32)
        self._count(word_ids, tokens.having(tokens.worded), weights > 0)
        categories = self.labels.number(block.reader.labels(records, self.categories), records)
        ids = row_names(records.ids, self.first_row + self.rows, len(records))
        audited = audited_hashes(records)
        self.parts["categories"].append(categories)
        self.parts["weights"].append(weights)
        self.parts["ids"].append(np.array(ids, "T"))
        self.parts["generated"].append(blank_ids(records) | (audited > 0))
        self.parts["audited"].append(audited)
        self.parts["hashes"].append(block.hashes)
        self.parts["bands"].append(block.bands)
        if records.entities is not None:
            self.parts["entities"].append(self._number_entities(records.entities, ids, audited))
        if block.texts.originals is not None:
            self.parts["originals"].append(block.texts.originals.strings)
        for name, vectors in block.texts.outside.items():
            self.outside[name].append(vectors)
        for array in (word_ids.values, word_ids.offsets, weights, categories.values):
            self.fingerprint = zlib.crc32(array.data, self.fingerprint)
        self.rows += len(records)

    def finish(self, reader: Reader, as_released: bool) -> Corpus:
        """The rows that have a word and a weight."""
        if not any(map(np.any, self.used)):
            raise CatvecError(
                f"There is nothing to learn from: none of the {self.rows:,} rows has a word in its "
                "text and a weight above 0. Check the data, and that the text column is the right "
                "one."
            )
        self.labels.warn_of_near_spellings()
        categories = Ragged.concatenate(self.parts.pop("categories"))
        per_row: dict[str, Any] = {name: np.concatenate(p) for name, p in self.parts.items()}
        entities = per_row.pop("entities", None)
        if "originals" in per_row:
            per_row["originals"] = Originals(per_row["originals"])
        words = list(self.words)
        everything = Corpus(
            reader=reader,
            words=words,
            vocabulary=self._word_counts(words, reader.edition, as_released),
            store=self.store,
            stored=np.arange(self.rows),
            lengths=self.store.finish(),
            labels=self.labels.labels,
            categories=categories,
            entities=entities,
            entity_names=list(self.entities),
            outside={name: np.concatenate(parts) for name, parts in self.outside.items()},
            skipped=dict(self.skipped),
            fingerprint=zlib.crc32(b"" if entities is None else entities.data, self.fingerprint),
            as_released=as_released,
            **per_row,
        )
        return everything.take(np.flatnonzero(np.concatenate(self.used)))

    def _count(
        self,
        word_ids: Ragged,
        worded: Bool[np.ndarray, " rows"],
        weighted: Bool[np.ndarray, " rows"],
    ) -> None:
        """Note which rows are skipped and why, and how many of the others have each word."""
        self.skipped += {"no words in the text": int((~worded).sum())}
        self.skipped += {"weight 0": int((worded & ~weighted).sum())}
        self.used.append(worded & weighted)
        size = len(self.words)
        bags = bag_of_words(word_ids.take(np.flatnonzero(self.used[-1])), size)
        self.rows_with_word = np.pad(self.rows_with_word, (0, size - len(self.rows_with_word)))
        self.rows_with_word += np.bincount(bags.indices, minlength=size)

    def _number_entities(
        self, entities: list[str], ids: list[str], audited: UInt32[np.ndarray, " rows"]
    ) -> Int[np.ndarray, " rows"]:
        """A row with a blank entity is its own: named by the user's id, or else by its place."""
        own = ["" if by_audit else name for name, by_audit in zip(ids, audited, strict=True)]
        pairs = zip(entities, row_names(own, self.first_row + self.rows, len(own)), strict=True)
        return self.entities.number(entity or name for entity, name in pairs)

    def _word_counts(self, words: list[str], edition: int, as_released: bool) -> WordCounts:
        hashes, order = hash_words(words), np.flatnonzero(are_words(words, edition))
        if not as_released:
            # By hash, since in the order of first sight the rare words would spell the rows out.
            order = order[np.argsort(hashes[order])]
        return WordCounts(words, hashes, self.rows_with_word, self.rows_with_word > 1, order)
