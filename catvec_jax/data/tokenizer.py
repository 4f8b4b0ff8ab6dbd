"""Text to words."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np
import regex
from jaxtyping import Bool, Int

from catvec_jax.data.ragged import Ragged

TOKENIZERS = ("auto", "nagisa", "mecab", "characters", "space")
LANG_MARK = "|"
"""Stands between the language and the word in a multilingual vocabulary: `en|kettle`."""

_KANA = r"\p{Hiragana}\p{Katakana}"
_JAPANESE = rf"\p{{Han}}{_KANA}ー"
_UNSPACED = rf"{_JAPANESE}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}"
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|\S\p{{M}}*|\n"
_BY_CHARACTER = regex.compile(_WORD, regex.V1)
_BY_RUN = regex.compile(rf"[{_JAPANESE}]+|{_WORD}", regex.V1)
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cs}]+")
_has_kana = regex.compile(rf"[{_KANA}]").search
_has_japanese = regex.compile(rf"[{_JAPANESE}]").search

Text = str | tuple[str, ...]


@dataclass(frozen=True)
class Tokens:
    """Texts as indices into a list of distinct words."""

    words: Sequence[str]
    ids: Ragged

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Tokens:
        return Tokens(self.words, self.ids.take(rows)).compact()

    def compact(self) -> Tokens:
        """The same texts, with only the words that they use."""
        used, ids = self.ids.distinct(len(self.words))
        return Tokens(list(map(self.words.__getitem__, used.tolist())), ids)

    def renumbered(self, words: Numbering) -> Ragged:
        """The texts as their words' numbers in `words`, which gains any that it lacks."""
        return Ragged(words.number(self.words)[self.ids.values], self.ids.offsets)

    @cached_property
    def worded(self) -> Bool[np.ndarray, " words"]:
        """Whether each of `words` is more than a mark."""
        worded = np.fromiter(map(str.isalnum, self.words), bool, len(self.words))
        rest = np.flatnonzero(~worded)
        worded[rest] = [is_word(self.words[index]) for index in rest.tolist()]
        return worded

    def having(self, which: Bool[np.ndarray, " words"]) -> Bool[np.ndarray, " texts"]:
        """Whether each text has one of these words."""
        return np.diff(np.flatnonzero(which[self.ids.values]).searchsorted(self.ids.offsets)) > 0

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


def tokenize(texts: Sequence[Text], tokenizer: str, langs: Sequence[str] | None = None) -> Tokens:
    """Split texts into words and marks. A tuple of ready-made tokens is kept as it is.

    Text is cut at white space first, and each distinct piece is then normalised and split once.
    """
    pieces = Numbering()
    lengths: list[int] = []

    def cut(text: Text) -> Sequence[Any]:
        parts = text.split() if isinstance(text, str) else list(zip(text))
        lengths.append(len(parts))
        return parts

    ids = Ragged.from_lengths(pieces.number(chain.from_iterable(map(cut, texts))), lengths)
    words = Numbering()
    split = _split_pieces(list(pieces), tokenizer, words).take(ids.values)
    tokens = Tokens(list(words), Ragged(split.values, split.offsets[ids.offsets]))
    return tokens if langs is None else _mark_languages(tokens, langs)


def normalise(text: str) -> str:
    """NFKC, without letter case and invisible characters."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
    return folded.replace("i\N{COMBINING DOT ABOVE}", "i")


def is_word(token: str) -> bool:
    """Whether a token has a letter or a digit. The others are punctuation marks and symbols."""
    word = token.partition(LANG_MARK)[2] or token
    return word.isalnum() or any(map(str.isalnum, word))


def _split_pieces(pieces: list[Text], tokenizer: str, words: Numbering) -> Ragged:
    """Each piece's words, as their numbers in `words`."""
    if tokenizer == "space":
        whole = (piece if isinstance(piece, str) else piece[0] for piece in pieces)
        return Ragged(words.number(whole), np.arange(len(pieces) + 1))
    split: list[Any] = [
        piece
        if not isinstance(piece, str)
        else (piece.lower(),)
        if piece.isascii() and piece.isalnum()
        else None
        for piece in pieces
    ]
    rest = [index for index, parts in enumerate(split) if parts is None]
    found = _find_words("\n".join([pieces[index] for index in rest]), tokenizer)  # type: ignore[misc]
    for index, line in zip(rest, " ".join(found).split("\n"), strict=False):
        split[index] = line.split()
    return Ragged.from_lengths(words.number(chain.from_iterable(split)), list(map(len, split)))


def _find_words(text: str, tokenizer: str) -> list[str]:
    """The words and line breaks of a text."""
    text = normalise(text)
    if tokenizer == "characters" or not (_has_kana if tokenizer == "auto" else _has_japanese)(text):
        return _BY_CHARACTER.findall(text)
    from catvec_jax.data.japanese import segment

    found = _BY_RUN.findall(text)
    runs = [run for run in dict.fromkeys(found) if len(run) > 1 and _has_japanese(run[1])]
    japanese = list(filter(_has_kana, runs)) if tokenizer == "auto" else runs
    spaced = {run: " ".join(run) for run in runs}
    engine: Any = "mecab" if tokenizer == "mecab" else "nagisa"
    spaced.update(zip(japanese, map(" ".join, segment(japanese, engine)), strict=True))
    return list(map(spaced.get, found, found))


def _mark_languages(tokens: Tokens, langs: Sequence[str]) -> Tokens:
    names = Numbering()
    lang = names.number(langs).astype(np.int64)[tokens.ids.rows]
    pairs, ids = np.unique(lang * len(tokens.words) + tokens.ids.values, return_inverse=True)
    prefixes = [name + LANG_MARK for name in names]
    words = [
        prefixes[pair // len(tokens.words)] + tokens.words[pair % len(tokens.words)]
        for pair in pairs.tolist()
    ]
    return Tokens(words, Ragged(ids.astype(np.int32), tokens.ids.offsets))
