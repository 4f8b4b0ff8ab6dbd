"""Generated texts whose categories are known."""

import csv

import numpy as np

LETTERS = np.array(list("abcdefghijklmnopqrstuvwxyz"))
WORDS = ["".join(row) for row in np.random.default_rng(0).choice(LETTERS, (30_000, 7))]
COMMON = WORDS[-40:]


def topic(number):
    return WORDS[12 * number : 12 * number + 12]


def label(number):
    return f"group {number // 2} > kind {number}"


def planted(rows=320, categories=range(8), seed=0, purity=0.6, length=10):
    """Texts of their category's own twelve words and of words that all share."""
    rng, categories = np.random.default_rng(seed), list(categories)
    numbers = [categories[row % len(categories)] for row in range(rows)]
    texts = [
        " ".join(
            rng.choice(topic(number) if place == 0 or rng.random() < purity else COMMON)
            for place in rng.permutation(length)
        )
        for number in numbers
    ]
    return texts, [label(number) for number in numbers]


def muddled(rows, seed):
    """Texts that are clear, or could belong to a sibling category, or to any."""
    rng, texts, labels = np.random.default_rng(seed), [], []
    for number in rng.integers(8, size=rows).tolist():
        sources = [topic(number), topic(number ^ 1), topic(rng.integers(8)), COMMON]
        mixtures = [0.55, 0.05, 0.05, 0.35], [0.3, 0.25, 0.05, 0.4], [0.08, 0.02, 0.2, 0.7]
        chosen = rng.choice(4, 8, p=mixtures[rng.choice(3, p=[0.5, 0.3, 0.2])])
        texts.append(" ".join(rng.choice(sources[source]) for source in chosen))
        labels.append(label(number))
    return texts, labels


def write_csv(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
