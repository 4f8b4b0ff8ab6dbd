"""How the use of words differs between categories (3.4 and 6)."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from catvec_jax.analysis.arrays import presence
from catvec_jax.analysis.communities.graph import Graph, read_graph
from catvec_jax.analysis.inputs import TOKENISING, labelled
from catvec_jax.analysis.usage import samples
from catvec_jax.analysis.usage.copies import Profile, SkipGram
from catvec_jax.analysis.usage.results import Ambiguity, Pair, Sense, Usage
from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError, require_whole
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import split_options
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.threads import thread_count
from catvec_jax.training import devices
from catvec_jax.training.control import Control
from catvec_jax.training.parallel import in_parallel

LEAST_RATIO, LEAST_GAP = 1.5, 0.05
"""An ambiguous word is 1.5 times as far apart between categories as within them, and 0.05 more."""


def word_usage(
    data: Any,
    categories: Any = None,
    *,
    only: Iterable[Label] | None = None,
    max_categories: int = 50,
    size: int | None = None,
    min_count: int | None = None,
    top: int = 100,
    edges: Any = None,
    source: str = "source",
    target: str = "target",
    mutual: bool = False,
    dim: int = 100,
    window: int = 5,
    epochs: int = 3,
    full_copies: bool = False,
    control: Control | None = None,
    **options: Any,
) -> Usage:
    """Find the words whose meaning depends on the category, and how alike categories write.

    Skip-gram is trained on everything, and then a copy on each half of each category's sample.
    The two halves are the control: they differ by noise alone. The data, the options of reading,
    `tokenizer` and `seed` are as for `train`.

    Args:
        only: The categories to compare. By default, the largest `max_categories`.
        size: Tokens to sample from each category. By default, what the smallest has.
        min_count: Compare a word where a sample has it this often. By default the thesis's 100,
            or fewer in a sample of under 300,000 tokens.
        top: Ambiguous words to list, at most.
        edges: A graph of the rows' ids, for `Sim_net`. See `find_communities`.
        epochs: Of each copy.
        full_copies: Go on training all of each copy, as the thesis does. By default the output
            vectors stay fixed and the compared words are learnt anew, since otherwise a copy's
            whole space drifts and common words crowd the list.
    """
    require_whole(top=top, min_count=min_count)
    require_whole(2, max_categories=max_categories)
    require_whole(samples.LEAST_TOKENS, size=size)
    reading, settings = split_options({"categories": categories} | options, (*TOKENISING, "seed"))
    settings = replace(
        settings, model="skipgram", dim=dim, window=window, epochs=epochs, subsample=1e-3
    )
    graph = None if edges is None else read_graph(edges, source, target, mutual)
    corpus, tree = labelled(data, reading, settings)
    members = samples.shares(corpus, presence(corpus.category_ids(tree), len(tree)).tocsc())
    chosen, size = samples.choose(tree, members.sum(0), only, size, max_categories)
    labels, members = [tree.labels[index] for index in chosen], members[:, chosen]
    min_count = min_count or int(np.clip(size // 3000, 10, 100))
    net = None if graph is None else _sim_net(graph, corpus, members)

    rng = np.random.default_rng(settings.seed)
    shared = SkipGram.pretrain(corpus, settings, control or Control(), rng)
    shared = shared if full_copies else shared.with_fixed_outputs()
    jobs = [
        partial(shared.profile, str(labels[number]), list(halves), min_count, 2 * number + 1)
        for number, halves in enumerate(samples.halves(corpus, members, size, rng))
    ]
    threads = thread_count() if devices.has_cores(None) else 1
    profiles = in_parallel(jobs, shared.stage.control, threads)
    pairs = [
        Pair(
            labels[i],
            labels[j],
            *_sim_word(profiles[i], profiles[j]),
            None if net is None else float(net[i, j]),
        )
        for i, j in combinations(range(len(labels)), 2)
    ]
    if not any(pair.words for pair in pairs):
        raise CatvecError(
            f"No word is seen {min_count:,} times in each of two categories' samples of {size:,} "
            "tokens. Lower --min-count, or give more text."
        )
    ambiguous = _ambiguous(profiles, labels, shared.vocabulary.spelt()[1], top)
    left_out = [tree.labels[index] for index in np.setdiff1d(np.arange(len(tree)), chosen)]
    return Usage(ambiguous, pairs, _correlation(pairs), labels, left_out, int(size), int(min_count))


def _ambiguous(
    profiles: list[Profile], labels: list[Label], words: list[str], top: int
) -> list[Ambiguity]:
    """Each word at the pair of categories where it differs most, if that is beyond noise."""
    difference, control = np.zeros((2, len(words)))
    where = np.zeros((len(words), 2), int)
    for i, j in combinations(range(len(profiles)), 2):
        ids, in_i, in_j = _common(profiles[i], profiles[j])
        a, b = profiles[i].vectors[:, in_i], profiles[j].vectors[:, in_j]
        across = (a.mean(0) * b.mean(0)).sum(1)
        within = ((a[0] * a[1]).sum(1) + (b[0] * b[1]).sum(1)) / 2
        better = (1 - across > LEAST_RATIO * (1 - within)) & (within - across > difference[ids])
        better &= within - across > LEAST_GAP
        ids = ids[better]
        difference[ids], control[ids], where[ids] = (
            (within - across)[better],
            within[better],
            (i, j),
        )

    def sense(word: int, category: int) -> Sense:
        profile = profiles[category]
        row = profile.words.searchsorted(word)
        context = [words[index] for index in profile.contexts.take(np.array([row])).values]
        return Sense(labels[category], int(profile.counts[row]), context)

    found = np.argsort(-difference, kind="stable")[: min(top, np.count_nonzero(difference))]
    return [
        Ambiguity(
            words[word],
            float(difference[word]),
            float(control[word] - difference[word]),
            float(control[word]),
            sense(word, where[word, 0]),
            sense(word, where[word, 1]),
        )
        for word in map(int, found)
    ]


def _common(first: Profile, second: Profile) -> tuple[Int[np.ndarray, " common"], ...]:
    """The words that are frequent in both, and their rows in each."""
    return np.intersect1d(first.words, second.words, assume_unique=True, return_indices=True)


def _sim_word(first: Profile, second: Profile) -> tuple[int, float | None, float | None]:
    ids, in_first, in_second = _common(first, second)
    if not len(ids):
        return 0, None, None
    a, b = first.neighbours[:, in_first], second.neighbours[:, in_second]
    return len(ids), jaccard(a, b), (jaccard(*a) + jaccard(*b)) / 2


def jaccard(first: Int[np.ndarray, "*sets k"], second: Int[np.ndarray, "*sets k"]) -> float:
    """The mean overlap of pairs of sets, each of `k` distinct values."""
    both = np.sort(np.concatenate([first, second], axis=-1))
    common = (np.diff(both) == 0).sum(-1)
    return float((common / (both.shape[-1] - common)).mean())


def _sim_net(
    graph: Graph, corpus: Corpus, members: sparse.csc_array
) -> Float[np.ndarray, "categories categories"]:
    """A category's size is its distinct ids, whether or not they have an edge."""
    ids, of_row = np.unique(corpus.ids, return_inverse=True)
    named = presence(Ragged(of_row[members.indices], members.indptr), len(ids)).astype(np.float64)
    node = graph.find(ids.tolist())
    nodes, sizes = named[:, node >= 0], named.sum(1)
    links = graph.links[node[node >= 0]][:, node[node >= 0]]
    return (nodes @ links @ nodes.T).toarray() / np.outer(sizes, sizes)


def _correlation(pairs: list[Pair]) -> float | None:
    both = np.array([(p.sim_word, p.sim_net) for p in pairs if p.words and p.sim_net is not None])
    if len(both) < 3 or not np.ptp(both, axis=0).all():
        return None
    return float(np.corrcoef(both.T)[0, 1])
