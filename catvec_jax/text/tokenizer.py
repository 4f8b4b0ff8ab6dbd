"""Text to words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from jaxtyping import Bool, Float, Int, UInt32, UInt64

from catvec_jax.core.ragged import Ragged
from catvec_jax.files.cells import Text
from catvec_jax.text.hashes import hash_texts, hash_words
from catvec_jax.text.japanese.segmenting import segment
from catvec_jax.text.spelling import EDITION, normalise

LANG_MARK = "|"
"""Stands between the language and the word in a multilingual vocabulary: `en|kettle`."""

_KANA = r"\p{Hiragana}\p{Katakana}"
_JAPANESE = rf"\p{{Han}}{_KANA}ー"
_UNSPACED = rf"{_JAPANESE}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
_WORD = rf"{_LETTER}++(?:\+\+(?!\p{{L}})|(?<=\b\w\w?|\d)[+#](?![\w+#]))?"
"""A word, with the marks of a name: `c++`, `c#` and `s9+`, but not `salt+pepper`."""
_TOKENS = {
    1: rf"{_LETTER}+|\S\p{{M}}*|\n",
    2: rf"{_WORD}|\p{{Regional_Indicator}}{{2}}|\S\p{{M}}*|\n",
}
"""For each edition of the spelling rules: a word, any other character, or a line break."""
_COMMON = r"\n|[a-z0-9]++(?![^\0-\x7f]|[+#])|[!-/:-@](?![^\0-\x7f])"
"""ASCII tokens that those patterns would find too, but more slowly."""
_BY_CHARACTER = {n: regex.compile(f"{_COMMON}|{token}", regex.V1) for n, token in _TOKENS.items()}
_BY_RUN = {n: regex.compile(rf"[{_JAPANESE}]+|{token}", regex.V1) for n, token in _TOKENS.items()}
_has_picture = regex.compile(r"[[\p{Extended_Pictographic}\p{So}]--[\0-\u218f]]", regex.V1).search
_has_kana = regex.compile(rf"[{_KANA}]").search
_has_japanese = regex.compile(rf"[{_JAPANESE}]").search


@dataclass(frozen=True)
class Tokens:
    """Texts as indices into a list of distinct words."""

    words: Sequence[str]
    ids: Ragged
    edition: int = EDITION
    """Of the spelling rules that made the words."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Tokens:
        return replace(self, ids=self.ids.take(rows)).compact()

    def compact(self) -> Tokens:
        """The same texts, with only the words that they use."""
        used, ids = self.ids.distinct(len(self.words))
        return Tokens(list(map(self.words.__getitem__, used.tolist())), ids, self.edition)

    def renumbered(self, words: Numbering) -> Ragged:
        """The texts as their words' numbers in `words`, which gains any that it lacks."""
        return Ragged(words.number(self.words)[self.ids.values], self.ids.offsets)

    @cached_property
    def worded(self) -> Bool[np.ndarray, " words"]:
        """Whether each of `words` is more than a mark."""
        return are_words(self.words, self.edition)

    @cached_property
    def word_hashes(self) -> UInt64[np.ndarray, " words"]:
        return hash_words(self.words)

    def having(self, which: Bool[np.ndarray, " words"]) -> Bool[np.ndarray, " texts"]:
        """Whether each text has one of these words."""
        return np.diff(np.flatnonzero(which[self.ids.values]).searchsorted(self.ids.offsets)) > 0

    def share(self, which: Bool[np.ndarray, " words"]) -> Float[np.ndarray, " texts"]:
        """The share of each text's words that are among these. Marks are not counted."""
        counts = self.ids.matrix(len(self.words)) @ np.stack([which & self.worded, self.worded], 1)
        return counts[:, 0] / np.maximum(counts[:, 1], 1)

    @cached_property
    def hashes(self) -> UInt32[np.ndarray, " texts"]:
        """The same for texts with the same words in the same order, whatever their marks."""
        return hash_texts(self.word_hashes, self.ids.keep(self.worded[self.ids.values]))

    def texts(self) -> list[list[str]]:
        return [[self.words[index] for index in row] for row in self.ids]


class Numbering(defaultdict[Any, int]):
    """Gives each new key the next number."""

    def __init__(self) -> None:
        super().__init__(count().__next__)

    def number(self, keys: Iterable[Any]) -> Int[np.ndarray, " keys"]:
        return np.fromiter(map(self.__getitem__, keys), np.int32)


def choose_tokenizer(texts: Sequence[Text]) -> str | None:
    """What `auto` should become for a corpus like this, or `None` if these texts do not tell.

    Kanji with no kana beside them may be Chinese or Japanese, so the corpus as a whole decides.
    """
    written = [text for text in texts if isinstance(text, str) and not text.isascii()]
    candidates = list(filter(_has_japanese, written))
    if not candidates:
        return None
    return "nagisa" if 2 * sum(map(bool, map(_has_kana, candidates))) >= len(candidates) else "auto"


def tokenize(
    texts: Sequence[Text],
    tokenizer: str,
    langs: Sequence[str] | None = None,
    edition: int = EDITION,
) -> Tokens:
    """Split texts into words and marks. A tuple of ready-made tokens is kept as it is."""
    words, ready = Numbering(), [row for row, text in enumerate(texts) if not isinstance(text, str)]
    written: Any = [text if isinstance(text, str) else "" for text in texts] if ready else texts
    pieces, ids = _cut_at_spaces(written)
    split = _split_pieces(pieces, tokenizer, edition, words).take(ids.values)
    ids = Ragged(split.values, split.offsets[ids.offsets])
    if ready:
        given = [texts[row] for row in ready]
        lists = Ragged.from_lengths(words.number(chain.from_iterable(given)), list(map(len, given)))
        order = np.arange(len(texts))
        order[ready] = len(texts) + np.arange(len(ready))
        ids = Ragged.concatenate([ids, lists]).take(order)
    tokens = Tokens(list(words), ids, edition)
    return tokens if langs is None else _mark_languages(tokens, langs)


def is_word(token: str, edition: int = EDITION) -> bool:
    """Whether a token has a letter or a digit, or is an emoji. The others are marks."""
    word = token.partition(LANG_MARK)[2] or token
    return any(map(str.isalnum, word)) or (edition > 1 and _has_picture(word) is not None)


def are_words(tokens: Sequence[str], edition: int) -> Bool[np.ndarray, " tokens"]:
    """`is_word` for many tokens, most of which a quicker test settles."""
    worded = np.fromiter(map(str.isalnum, tokens), bool, len(tokens))
    rest = np.flatnonzero(~worded)
    worded[rest] = [is_word(tokens[index], edition) for index in rest.tolist()]
    return worded


def _cut_at_spaces(texts: Sequence[str]) -> tuple[list[str], Ragged]:
    """The distinct pieces between spaces, so that each is normalised and split only once."""
    encoded = [text.encode(errors="replace") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))
    lists = pc.ascii_split_whitespace(pa.LargeStringArray.from_buffers(len(texts), *buffers))
    coded = lists.values.dictionary_encode()
    ids, offsets = (np.from_dlpack(array) for array in (coded.indices, lists.offsets))
    return coded.dictionary.to_pylist(), Ragged(ids, offsets)


def _split_pieces(pieces: list[str], tokenizer: str, edition: int, words: Numbering) -> Ragged:
    """Each piece's words, as their numbers in `words`."""
    if tokenizer == "space":
        split = [piece.split() for piece in pieces]
        return Ragged.from_lengths(words.number(chain.from_iterable(split)), list(map(len, split)))
    # A piece of ASCII letters and digits is one word. The rest are split together, a line each.
    plain = np.array([piece.isascii() and piece.isalnum() for piece in pieces], bool)
    plain_ids = words.number(map(str.lower, compress(pieces, plain.tolist())))
    found = _find_words("\n".join([*compress(pieces, (~plain).tolist()), ""]), tokenizer, edition)
    breaks = np.array([word == "\n" for word in found], bool)
    lengths = np.diff(np.flatnonzero(breaks), prepend=-1) - 1
    ids = np.concatenate([plain_ids, words.number(compress(found, (~breaks).tolist()))])
    both = Ragged.from_lengths(ids, np.concatenate([np.ones(len(plain_ids), int), lengths]))
    return both.take(np.argsort(np.argsort(~plain, kind="stable")))  # back in the pieces' order


def _find_words(text: str, tokenizer: str, edition: int) -> list[str]:
    """The words and line breaks of a text."""
    text = normalise(text, edition)
    if tokenizer == "characters" or not (_has_kana if tokenizer == "auto" else _has_japanese)(text):
        return _BY_CHARACTER[edition].findall(text)
    found = _BY_RUN[edition].findall(text)
    runs = [run for run in dict.fromkeys(found) if len(run) > 1 and _has_japanese(run[1])]
    japanese = list(filter(_has_kana, runs)) if tokenizer == "auto" else runs
    parts = {run: list(run) for run in runs}
    parts.update(zip(japanese, segment(japanese, tokenizer), strict=True))
    return [word for token in found for word in parts.get(token, (token,))]


def _mark_languages(tokens: Tokens, langs: Sequence[str]) -> Tokens:
    names = Numbering()
    lang = names.number(langs).astype(np.int64)[tokens.ids.rows]
    pairs, ids = np.unique(lang * len(tokens.words) + tokens.ids.values, return_inverse=True)
    prefixes = [name + LANG_MARK for name in names]
    words = [
        prefixes[pair // len(tokens.words)] + tokens.words[pair % len(tokens.words)]
        for pair in pairs.tolist()
    ]
    return Tokens(words, Ragged(ids.astype(np.int32), tokens.ids.offsets), tokens.edition)
