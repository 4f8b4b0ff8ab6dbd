"""The words of runs of kana and kanji, from either engine."""

import functools
import threading
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.text.japanese import nagisa_network

_PIECE = 1000
"""A longer run is split in pieces of this length, so that time and memory stay linear."""
_MARGIN = 20
"""Characters of context on each side of a piece."""
_WORTH_CACHING = 20_000
"""A call with fewer characters than this is quick, and does not use the cache."""

_mecab_lock = threading.Lock()


def segment(runs: Sequence[str], engine: str) -> list[list[str]]:
    """The words of each run, by `mecab` or else by nagisa. Joined, they are the run again."""
    word_lengths = _mecab if engine == "mecab" else _nagisa
    pieces = [
        run[max(start - _MARGIN, 0) : start + _PIECE + _MARGIN]
        for run in runs
        for start in range(0, len(run), _PIECE)
    ]
    lengths = iter(word_lengths(pieces) if pieces else ())
    words = []
    for run in runs:
        cuts = [0]
        for start in range(0, len(run), _PIECE):
            ends = accumulate(next(lengths), initial=max(start - _MARGIN, 0))
            stop = min(start + _PIECE, len(run) - 1)
            cuts += [end for end in ends if start < end <= stop]
        words.append([run[a:b] for a, b in pairwise([*cuts, len(run)]) if a < b])
    return words


def _nagisa(runs: Sequence[str]) -> list[list[int]]:
    if sum(map(len, runs)) < _WORTH_CACHING:
        return nagisa_network.word_lengths(runs)
    from importlib import metadata

    from catvec_jax.text.japanese import segment_cache

    version = next((found.version for found in metadata.distributions(name="nagisa")), "")
    return segment_cache.cached(nagisa_network.word_lengths, runs, f"nagisa {version}")


def _mecab(runs: Sequence[str]) -> list[list[int]]:
    with _mecab_lock:
        parse = _mecab_tagger().parse
        return [list(map(len, parse(run).split())) for run in runs]


@functools.cache
def _mecab_tagger() -> Any:
    try:
        import fugashi
        import unidic_lite
    except ImportError as error:
        raise CatvecError(
            f'MeCab needs the package {error.name}. Install it: pip install ".[mecab]"'
        ) from error
    folder = Path(unidic_lite.DICDIR)  # another installed dictionary would give other words
    return fugashi.GenericTagger(f'-Owakati -d "{folder}" -r "{folder / "mecabrc"}"')
