"""Rows that are the same item: the same words and numbers in any order, but for typing errors.

Texts that may be such a pair are found by sorting on hashes, and each pair is then checked word
by word, so the time is about linear. See docs/changes.md.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import regex
from jaxtyping import Int, UInt64
from rapidfuzz.distance import OSA
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from catvec_jax.core.ragged import Ragged
from catvec_jax.files.columns import Columns
from catvec_jax.files.records import read_records
from catvec_jax.text.hashes import code_points, hash_words, mix
from catvec_jax.text.spelling import normalise, without_accents
from catvec_jax.text.tokenizer import Numbering

LETTERS = 31
"""A text's letters are counted in this many classes, by code point."""
BANDS, WINDOW = 8, 8
"""MinHash keys of two words each; and the texts with one key that each is compared with."""
_WORDS = regex.compile(
    r"\d+(?:[.,/:]\d+)*|\p{Han}|[\p{Katakana}ー]+|\p{Hiragana}+|[+#](?<=[\w+].)(?!\w)"
    r"|[[\p{L}\p{M}]--[\p{Han}\p{Katakana}\p{Hiragana}]]+|\p{Extended_Pictographic}",
    regex.V1,
).findall


def duplicates(data: Any, **reading: Any) -> list[int]:
    """A group for each row, from 1 in the order of first sight. A row with no copy has its own.

    >>> duplicates(["steel pan 24 cm", "steel pan 26 cm", "24cm stele pan"])
    [1, 2, 1]
    """
    words, texts, own = Numbering(), Numbering(), list[int]()
    for records in read_records(data, Columns(category=None), labelled=True, **reading):
        for text in records.texts:
            plain = without_accents(normalise(text if isinstance(text, str) else " ".join(text)))
            ids = tuple(map(words.__getitem__, _WORDS(plain.replace("'", ""))))
            own.append(texts[ids] if ids else -1 - len(own))
    groups = _groups(list(texts), list(words)).tolist() if texts else []
    return (Numbering().number(groups[text] if text >= 0 else text for text in own) + 1).tolist()


def _groups(texts: list[tuple[int, ...]], words: list[str]) -> Int[np.ndarray, " texts"]:
    ids, spelt = Ragged.from_lists(texts), code_points(words)
    numeric = np.array([not word[0].isalpha() for word in words], bool)
    points = Ragged(spelt.values[: spelt.offsets[-1]], spelt.offsets)
    points = points.keep((points.values > 0) & ~numeric[points.rows])
    by_word = Ragged((points.values % LETTERS).astype(np.int32), points.offsets).matrix(LETTERS)
    letters = (ids.matrix(len(words)) @ by_word.toarray()).astype(np.int32)
    allowed = 2 * _typos(ids.lengths)
    judge, pairs = _Judge(words, np.bincount(ids.values).tolist()), []
    for first, second in _candidates(ids, hash_words(words), numeric, letters):
        close = abs(letters[first] - letters[second]).sum(1) <= allowed[first]
        pairs.append(
            np.minimum(first, second)[close] * len(texts) + np.maximum(first, second)[close]
        )
    first, second = np.divmod(np.unique(np.concatenate(pairs)), len(texts))
    same = np.array(
        [
            judge.same(texts[a], texts[b])
            for a, b in zip(first.tolist(), second.tolist(), strict=True)
        ],
        bool,
    )
    links = sparse.csr_array((np.ones(same.sum()), (first[same], second[same])), (len(texts),) * 2)
    return connected_components(links, directed=False)[1]


def _typos(words: Any) -> Any:
    """How many words of a text may be mistyped."""
    return 2 + words // 12


def _candidates(
    ids: Ragged,
    hashes: UInt64[np.ndarray, " words"],
    numeric: np.ndarray,
    letters: Int[np.ndarray, "texts classes"],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs with the same numbers, and the same letters but one, or two of the same words."""
    starts, rows = ids.offsets[:-1], np.arange(len(ids))
    numbers = np.add.reduceat((mix(hashes) * numeric)[ids.values], starts)
    values = mix(np.arange(1, LETTERS + 1, dtype=np.uint64))
    whole = numbers + letters.astype(np.uint64) @ values
    has, letter = np.nonzero(letters)
    yield from _neighbours(np.append(whole, whole[has] - values[letter]), np.append(rows, has))
    by_length = np.argsort(letters.sum(1), kind="stable")
    for band in range(BANDS):
        salts = (mix(hashes + np.uint64(2 * band + n)) | numeric * np.uint64(2**63) for n in (1, 2))
        first, second = (np.minimum.reduceat(salt[ids.values], starts) for salt in salts)
        yield from _neighbours((numbers + mix(first) + second)[by_length], by_length)


def _neighbours(
    keys: UInt64[np.ndarray, " n"], rows: Int[np.ndarray, " n"]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    keys, rows, places = keys[order], rows[order], np.arange(len(keys))
    for step in range(1, WINDOW + 1):
        places = places[places + step < len(keys)]
        places = places[keys[places] == keys[places + step]]
        for some in np.array_split(places, len(places) // 2**18 + 1):
            yield rows[some], rows[some + step]


class _Judge:
    """Says whether two texts are one item, given how often each word is used."""

    def __init__(self, words: list[str], counts: list[int]) -> None:
        self._words, self._counts = words, counts

    def same(self, first: Sequence[int], second: Sequence[int]) -> bool:
        ours, theirs = _lacking(first, second), _lacking(second, first)
        if not ours and not theirs:  # but `2 kg, 5 bags` is not `5 kg, 2 bags`
            moved = (a for a, b in zip(first, second, strict=True) if a != b)
            return any(self._words[word][0].isalpha() for word in moved)
        if not all(self._words[word][0].isalpha() for word in ours + theirs):
            return False
        if "".join(map(self._words.__getitem__, ours)) == "".join(
            map(self._words.__getitem__, theirs)
        ):
            return True  # only the spaces differ
        if len(ours) != len(theirs) or len(ours) > _typos(len(first)):
            return False
        for word in ours:
            if (other := next((one for one in theirs if self._mistyped(word, one)), None)) is None:
                return False
            theirs.remove(other)
        return True

    def _mistyped(self, first: int, second: int) -> bool:
        """One edit apart. Two words that are both in use, as `black` and `block`, are not."""
        a, b = self._words[first], self._words[second]
        rare, common = sorted((self._counts[first], self._counts[second]))
        if (length := max(len(a), len(b))) < 3 or OSA.distance(a, b, score_cutoff=1) > 1:
            return False
        if sorted(a) == sorted(b) or length >= 8:
            return True
        return rare <= 2 + common / 10 and (length > 3 or common > 2 * rare)


def _lacking(words: Sequence[int], others: Sequence[int]) -> list[int]:
    """The words that the others do not match, in order."""
    left, lacking = Counter(others), []
    for word in words:
        left[word] -= 1
        if left[word] < 0:
            lacking.append(word)
    return lacking
