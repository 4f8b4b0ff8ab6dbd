"""A generated catalogue of any size. Its words are nonsense, and its categories can be learnt."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

VOCABULARY, SIBLINGS, BLOCK = 400_000, 16, 50_000
_SYLLABLES = [consonant + vowel for consonant in "bdfghjklmnprstvz" for vowel in "aeiou"]


def catalogue(
    items: int, categories: int, length: int = 36, seed: int = 0
) -> Iterator[tuple[list[list[str]], list[str]]]:
    """Blocks of token lists and their categories, which have sizes as uneven as a shop's.

    Of a text's words, 12 % come from its category's 20, 28 % from the 60 that it shares with
    its siblings, and the rest from a Zipf law over all words.
    """
    world, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    spelt = np.array([_spell(number) for number in range(VOCABULARY)], object)
    own = world.integers(100, 60_000, (categories, 20))
    shared = world.integers(100, 60_000, (-(-categories // SIBLINGS), 60))
    sizes = world.permutation(1 / (np.arange(categories) + 50.0))
    for start in range(0, items, BLOCK):
        shape = min(BLOCK, items - start), length
        category = rng.choice(categories, (shape[0], 1), p=sizes / sizes.sum())
        source, pick = rng.random(shape), rng.random(shape)
        ids = (VOCABULARY**pick).astype(int) - 1
        ids = np.where(source < 0.4, shared[category // SIBLINGS, (60 * pick**2).astype(int)], ids)
        ids = np.where(source < 0.12, own[category, (20 * pick**2).astype(int)], ids)
        yield spelt[ids].tolist(), [f"g{c // SIBLINGS} > c{c}" for c in category[:, 0].tolist()]


def rows(
    items: int, categories: int, length: int = 36, seed: int = 0
) -> tuple[list[list[str]], list[str]]:
    blocks = list(catalogue(items, categories, length, seed))
    return [text for texts, _ in blocks for text in texts], [
        x for _, labels in blocks for x in labels
    ]


def write(path: Path, items: int, categories: int, seed: int = 0) -> Path:
    with path.open("w") as file:
        file.write("text\tcategory\n")
        for texts, labels in catalogue(items, categories, seed=seed):
            file.writelines(f"{' '.join(t)}\t{c}\n" for t, c in zip(texts, labels, strict=True))
    return path


def _spell(number: int) -> str:
    rest, last = divmod(number, len(_SYLLABLES))
    return _SYLLABLES[last] + (_spell(rest) if rest else "")


def size_variants(lines: int, categories: int = 20) -> tuple[list[dict], list[dict]]:
    """Training and new rows of a shop whose product lines come in many sizes."""
    rng = np.random.default_rng(lines)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (categories * lines, 2, 6))
    names = [" ".join(map("".join, words)) for words in letters]

    def rows(count: int) -> list[dict]:
        return [
            {
                "text": f"{names[line]} {rng.integers(200)}x{rng.integers(50)}",
                "category": line % categories,
            }
            for line in rng.integers(len(names), size=count).tolist()
        ]

    return rows(8 * len(names)), rows(1000)
