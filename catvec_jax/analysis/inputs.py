"""What the analyses are given: rows, tokenised."""

from collections.abc import Iterable
from typing import Any

from catvec_jax.errors import CatvecError
from catvec_jax.files.records import Records, read_records
from catvec_jax.settings import Settings
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.ingest import read_corpus
from catvec_jax.text.reader import Reader

TOKENISING = ("tokenizer", "level_separator")
"""The fields of `Settings` that every analysis takes."""


def tokenised(blocks: Iterable[Records], settings: Settings) -> tuple[Corpus, Categories]:
    tree = Categories(separator=settings.level_separator)
    corpus = read_corpus(blocks, Reader(settings.tokenizer), tree)
    return corpus, tree.grown(corpus.labels)


def labelled(data: Any, reading: dict[str, Any], settings: Settings) -> tuple[Corpus, Categories]:
    """Rows in any form that `train` takes, of which some must have a category."""
    corpus, tree = tokenised(
        read_records(data, labelled=True, need_category=True, **reading), settings
    )
    if not len(corpus.categories.values):
        raise CatvecError(
            f"None of the {len(corpus):,} rows with a text has a category. "
            "Check the category column."
        )
    return corpus, tree
