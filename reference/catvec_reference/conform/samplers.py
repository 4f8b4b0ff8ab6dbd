"""Statistical checks of the samplers. Each gives a description of the first fault, or `None`.

A frequency is rejected by the Chernoff bound, which holds for any sample size: a correct
sampler fails one comparison with a probability of at most `2 * ALPHA`.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Int

from catvec_reference import keep_probabilities, noise_probabilities
from catvec_reference.conform.cases import Case

ALPHA = 1e-9


def mismatch(case: Case, result: Any) -> str | None:
    """Judge the result of a sampler's case."""
    try:
        ids = np.asarray(result)
    except (TypeError, ValueError, RuntimeError) as error:
        return f"{case.operation} is not an array of integers: {error}"
    axes = (2,) if case.operation.endswith("windows") else ()
    if ids.dtype.kind not in "iu" or not ids.ndim or ids.shape[1:] != axes:
        wanted = "pairs of integers" if axes else "a list of integers"
        return f"{case.operation} gave {ids.dtype} of the shape {ids.shape}, expected {wanted}."
    judge: Any = {"negatives": negatives, "subsample": subsample, "windows": windows}
    judge["empty_windows"] = partial(windows, shrink=True, shortest=0)
    arguments = {name: value for name, value in case.arguments.items() if name != "seed"}
    return judge[case.operation](ids.astype(np.int64), **arguments)


def negatives(
    ids: Int[np.ndarray, " drawn"], counts: Int[np.ndarray, " words"], draws: int
) -> str | None:
    """Each word's frequency, and each pair's among neighbouring draws, which tests independence."""
    words, p = len(counts), noise_probabilities(counts)
    if len(ids) != draws or ids.min() < 0 or ids.max() >= words:
        return f"negatives: expected {draws} ids from 0 to {words - 1}, got {_summary(ids)}"
    first, second = ids[: draws - 1 : 2], ids[1::2]
    singles = [(f"word {w}", (ids == w).sum(), draws, p[w]) for w in range(words)]
    pairs = [
        (f"word {v} then {w}", ((first == v) & (second == w)).sum(), len(first), p[v] * p[w])
        for v, w in np.ndindex(words, words)
    ]
    return improbable("negatives", singles + pairs)


def subsample(
    kept: Int[np.ndarray, " kept"],
    words: Int[np.ndarray, " tokens"],
    counts: Int[np.ndarray, " words"],
    threshold: float,
) -> str | None:
    """The kept words are the text's, in order, and each word is kept as often as it should be."""
    rest = iter(words.tolist())
    if not all(word in rest for word in kept.tolist()):
        return "subsample: the kept words are not a subsequence of the text"
    return improbable(
        "subsample",
        [
            (f"word {word} kept", (kept == word).sum(), (words == word).sum(), keep)
            for word, keep in enumerate(keep_probabilities(counts, threshold))
        ],
    )


def windows(
    pairs: Int[np.ndarray, "pairs 2"],
    lengths: Int[np.ndarray, " texts"],
    window: int,
    shrink: bool,
    shortest: int = 1,
) -> str | None:
    """Each window is whole and within its text, and each reach comes as often as it should."""
    ends = np.cumsum(lengths)
    contexts: list[list[int]] = [[] for _ in range(ends[-1])]
    if pairs.size and (pairs.min() < 0 or pairs.max() >= ends[-1]):
        return f"windows: expected positions from 0 to {ends[-1] - 1}, got {_summary(pairs)}"
    for centre, context in pairs.tolist():
        contexts[centre].append(context)
    seen, chances = np.zeros(window + 1, int), np.zeros(window + 1, int)
    for centre, text in enumerate(np.repeat(np.arange(len(lengths)), lengths)):
        start, end, got = ends[text] - lengths[text], ends[text], sorted(contexts[centre])
        reach = min(max([shortest, *(abs(at - centre) for at in got)]), window)
        expected = [at for at in range(start, end) if 0 < abs(at - centre) <= reach]
        if got != expected:
            return (
                f"windows, position {centre} of the text at {start} to {end - 1}:"
                f" got the contexts {got}, expected {expected}"
            )
        room = max(centre - start, end - 1 - centre)
        seen[: min(reach, room) + 1] += 1
        chances[: room + 1] += 1
    return improbable(
        "windows",
        [
            (
                f"distance {d} reached",
                seen[d],
                chances[d],
                1 - shrink * (d - shortest) / (window + 1 - shortest),
            )
            for d in range(1, window + 1)
        ],
    )


def improbable(operation: str, events: Iterable[tuple[str, Any, Any, float]]) -> str | None:
    """The first `(name, hits, trials, probability)` whose `trials KL(hits / trials ‖ p)` is
    beyond `log(1 / ALPHA)`."""
    for name, hits, trials, p in events:
        sides = (hits, trials * p), (trials - hits, trials * (1 - p))
        surprise = sum(n * math.log(n / mean) if mean else math.inf for n, mean in sides if n)
        if surprise > -math.log(ALPHA):
            return f"{operation}, {name}: got {hits} times in {trials}, expected {trials * p:.1f}"
    return None


def _summary(ids: np.ndarray) -> str:
    return f"{len(ids)} from {ids.min()} to {ids.max()}" if ids.size else "none"
