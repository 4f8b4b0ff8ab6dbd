"""nagisa's word segmenter (Ikeda, 2018), run on many texts at once.

An LSTM reads each run in both directions, and scores each character as a word's beginning, middle
or end, or a word alone. The Viterbi algorithm finds the best sequence of those tags. nagisa does
this a text at a time. Here a step of the LSTM is one matrix product over all the texts.
"""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.core.ragged import Ragged, batches_of, spans
from catvec_jax.text.hashes import character_terms, find_sorted, hash_words
from catvec_jax.text.japanese.nagisa_files import END, Arrays, arrays
from catvec_jax.text.threads import in_threads

_BATCH = 4096
"""Characters at a time, so that the LSTM's inputs stay in a cache."""
_LONGEST_WORD = 8
_KIND_BOUNDS = np.array([0x3040, 0x30A0, 0x30A1, 0x30FB, 0x4E00, 0x9FA6], np.uint64)
_KINDS = np.array([5, 0, 5, 1, 5, 2, 5])
"""Between those code points: hiragana 0, katakana 1, kanji 2 and others 5. Runs have no Latin."""
_EDGES = {"characters": 1, "pairs": 1, "kinds": 6}
"""The rows that stand for what lies beyond a run."""
_LAST, _ALONE, _START, _STOP = 2, 3, 4, 5
"""Tags. 0 is a word's first character, and 1 one in its middle."""


def word_lengths(runs: Sequence[str]) -> list[list[int]]:
    """The lengths of each run's words. No run is empty."""
    model, sizes = arrays(), np.fromiter(map(len, runs), np.int64)
    order = np.argsort(-sizes, kind="stable")
    cuts = batches_of(np.minimum(sizes[order], _BATCH // 64), _BATCH, len(runs))
    batches = [[runs[row] for row in order[a:b].tolist()] for a, b in pairwise(cuts)]
    found = list(chain.from_iterable(in_threads(lambda batch: _split(model, batch), batches)))
    return [found[place] for place in np.argsort(order).tolist()]


def _split(model: Arrays, runs: list[str]) -> Ragged:
    """For runs in order of falling length."""
    points = np.frombuffer("".join(runs).encode("utf-32-le"), np.uint32).astype(np.uint64)
    text = Ragged.from_lengths(points, list(map(len, runs)))
    # Step `t` takes character `t` of each run that has one. Those are the first `active[t]` runs.
    active = np.searchsorted(-text.lengths, -np.arange(len(runs[0])))
    run, time = spans(np.zeros_like(active), active), np.repeat(np.arange(len(active)), active)
    steps = [slice(a, b) for a, b in pairwise([0, *np.cumsum(active).tolist()])]
    forward, backward = text.offsets[run] + time, text.offsets[run + 1] - 1 - time

    inputs, weights = _inputs(model, text), np.split(model["tag weights"], 2)
    scores = np.empty((len(points), len(model["tag bias"])), np.float32)
    scores[backward] = _lstm(model, "backward", inputs[backward], steps) @ weights[1]
    scores = scores[forward] + _lstm(model, "forward", inputs[forward], steps) @ weights[0]
    tags = np.empty(len(points), int)
    tags[forward] = _best_tags(scores + model["tag bias"][None], model["transitions"], steps)

    starts = (tags == _ALONE) | np.isin(np.roll(tags, 1), (_LAST, _ALONE))
    starts[text.offsets[:-1]] = True
    first = np.flatnonzero(starts)
    return Ragged(np.diff(first, append=len(points)), first.searchsorted(text.offsets))


def _inputs(model: Arrays, text: Ragged) -> Float[np.ndarray, "characters inputs"]:
    """The rows of the characters, pairs and kinds at each place and beside it; then the sums of
    the rows of the dictionary's words that start there, and that end there."""
    points, left = text.values, text.lengths[text.rows] - text.positions
    single = hash_words([""]) + character_terms(points, 1)
    pair = single + character_terms(np.where(left > 1, np.roll(points, -1), ord(END)), 2)
    ids = {"kinds": _KINDS[_KIND_BOUNDS.searchsorted(points, side="right")]}
    for name, hashes in (("characters", single), ("pairs", pair)):
        known, found = _look_up(model, name, hashes)
        ids[name] = np.where(known, found, model[f"{name} unknown"])
    parts, outside = [], np.stack([text.positions == 0, left < 0, left == 1], axis=1)
    for name, edge in _EDGES.items():
        window = np.stack([np.roll(ids[name], shift) for shift in (1, 0, -1)], axis=1)
        parts.append(model[name].take(np.where(outside, edge, window), 0).reshape(len(points), -1))

    sums = np.zeros((2, len(points), model["words"].shape[1]), np.float32)
    some, start, hashes = np.zeros((2, len(points)), bool), np.arange(len(points)), single
    for length in range(1, _LONGEST_WORD + 1):
        known, found = _look_up(model, "words", hashes)
        whole = known & (found >= 0)
        for side, place in enumerate((start[whole], start[whole] + length - 1)):
            sums[side, place] += model["words"][found[whole]]
            some[side, place] = True
        longer = known & (left[start] > length)
        start = start[longer]
        hashes = hashes[longer] + character_terms(points[start + length], length + 1)
    sums[~some] = model["words"][model["words unknown"]]
    return np.hstack([*parts, *sums])


def _look_up(model: Arrays, name: str, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether a vocabulary has each hash, and if so its id."""
    at = find_sorted(model[f"{name} hashes"], hashes)
    return at >= 0, model[f"{name} ids"][at]


def _lstm(
    model: Arrays, way: str, inputs: Float[np.ndarray, "characters inputs"], steps: list[slice]
) -> Float[np.ndarray, "characters hidden"]:
    """The gates lie in the order input, forget, output, candidate. DyNet adds 1 to the second."""
    size = len(model[f"{way} state"])
    # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four.
    half = np.repeat(np.array([[0.5, 0.5, 0.5, 1]], np.float32), size, axis=1)
    bias = model[f"{way} bias"][None] + np.repeat(
        np.array([[0, 1, 0, 0]], np.float32), size, axis=1
    )
    given, recurrent = inputs @ (model[f"{way} input"] * half), model[f"{way} state"] * half
    given += bias * half
    states = np.empty((len(inputs), size), np.float32)
    state = cell = np.zeros((steps[0].stop, size), np.float32)
    for step in steps:
        gates = given[step]
        gates += state[: len(gates)] @ recurrent
        np.tanh(gates, out=gates)
        gates *= half
        gates += 1 - half
        let_in, keep, let_out, candidate = (gates[:, n * size : (n + 1) * size] for n in range(4))
        cell = keep * cell[: len(gates)] + let_in * candidate
        state = np.multiply(let_out, np.tanh(cell), out=states[step])
    return states


def _best_tags(
    scores: Float[np.ndarray, "characters tags"],
    transitions: Float[np.ndarray, "tags tags"],
    steps: list[slice],
) -> Int[np.ndarray, " characters"]:
    """`transitions[b, a]` is the score of tag `b` after tag `a`."""
    totals = np.full((steps[0].stop, len(transitions)), -1e10)
    totals[:, _START] = 0
    before = np.empty(scores.shape, int)
    for step in steps:
        ways = totals[: step.stop - step.start, None] + transitions[None]
        before[step] = ways.argmax(2)
        best = np.take_along_axis(ways, before[step][..., None], 2)[..., 0]
        totals[: len(ways)] = best + scores[step]
    tags, tag = np.empty(len(scores), int), (totals + transitions[None, _STOP]).argmax(1)
    for step in reversed(steps):
        count = step.stop - step.start
        tags[step] = tag[:count]
        tag[:count] = before[step][np.arange(count), tag[:count]]
    return tags
