"""`duplicates` on planted copies, against character TF-IDF; and its time on large files."""

import string
import tempfile
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.processes import catvec
from benchmarks.results import Result, percent

SETS = ("bigbasket", "bestbuy", "mwpd-gpc")
COPIES = 1_000


def run(data: Path) -> list[Result]:
    rows, times = [], []
    for name in SETS:
        rows.append([name, *measure(datasets.column(datasets.load(data, name, "train"), "text"))])
    texts, rng = (
        datasets.column(datasets.load(data, "uhtt-products", "train"), "text"),
        np.random.default_rng(0),
    )
    for size in (100_000, 1_000_000):
        # Past the real rows, each is repeated with a word from another.
        more = (
            f"{texts[n % len(texts)]} {rng.choice(texts[rng.integers(len(texts))].split() or [''])}"
            for n in range(len(texts), size)
        )
        with tempfile.TemporaryDirectory() as folder:
            file = datasets.write(
                [{"text": text} for text in [*texts[:size], *more]], Path(folder, "rows.jsonl.gz")
            )
            ran = catvec("duplicates", file, "-o", Path(folder, "groups.csv"))
        times.append([size, round(ran.seconds, 1), round(ran.peak_bytes / 1e9, 2)])
    header = [
        "set",
        "catvec finds",
        "its other pairs",
        "TF-IDF finds, with as many",
        "TF-IDF's nearest is right",
    ]
    note = (
        f"Per cent of {COPIES:,} planted copies: a typing error, two words swapped, or both. "
        "Other pairs join two of the set's own rows, and all count as false here."
    )
    return [
        Result("duplicates", header, rows, note),
        Result("duplicates-time", ["rows", "seconds", "GB"], times, "The whole command."),
    ]


def measure(texts: list[str]) -> list:
    """Of rows that have the same words, only one is kept."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    rng = np.random.default_rng(0)
    texts = list({" ".join(sorted(datasets.words(text))): text for text in texts}.values())
    sources, count = rng.choice(len(texts), COPIES, replace=False), len(texts)
    every = texts + [_copy(texts[row], rng) for row in sources]
    groups = np.array(catvec_jax.duplicates(every))
    sizes = np.bincount(groups[:count])
    false = int((sizes * (sizes - 1) // 2).sum())
    vectors = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, dtype=np.float32
    ).fit_transform(every)
    others = vectors[:count].T.tocsr()
    blocks = (
        np.triu((vectors[start:count][:500] @ others).toarray(), start + 1)
        for start in range(0, count, 500)
    )
    least = np.sort(np.concatenate([block[block > 0.5] for block in blocks]))[::-1][false]
    cosines = (vectors[count:] @ others).toarray()
    own = cosines[np.arange(COPIES), sources]
    found = groups[count:] == groups[sources]
    return [
        percent(found.mean()),
        false,
        percent((own > least).mean()),
        percent((own >= cosines.max(1)).mean()),
    ]


def _copy(text: str, rng: np.random.Generator) -> str:
    """A typing error drops, adds, changes or swaps a letter, in a word of four letters or more."""
    words, kind = text.split(), rng.integers(3)
    if kind > 0 and (long := [n for n, word in enumerate(words) if word.isalpha() and word[3:]]):
        word = words[n := rng.choice(long)]
        at, letter = rng.integers(len(word) - 1), rng.choice(list(string.ascii_lowercase))
        edit = rng.choice(
            [
                word[at + 1],
                letter + word[at : at + 2],
                letter + word[at + 1],
                word[at + 1] + word[at],
            ]
        )
        words[n] = word[:at] + edit + word[at + 2 :]
    if kind < 2 and words[1:]:
        first, second = rng.choice(len(words), 2, replace=False)
        words[first], words[second] = words[second], words[first]
    return " ".join(words)
