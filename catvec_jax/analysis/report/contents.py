"""All that the page shows, as plain lists and dicts."""

from dataclasses import asdict
from typing import Any

import numpy as np

from catvec_jax.analysis.report.atlas import atlas, vocabulary
from catvec_jax.analysis.usage.results import Usage
from catvec_jax.inference.evaluation import Evaluation
from catvec_jax.model import Model
from catvec_jax.text.tokenizer import choose_tokenizer
from catvec_jax.text.vocabulary import Vocabulary


def contents(
    model: Model, title: str, scores: Evaluation | None, usage: Usage | None
) -> dict[str, Any]:
    known, categories = vocabulary(model), atlas(model)
    held_out = model.calibration.held_out
    written = " ".join([*known.spelt()[1][:5000], *map(str, model.categories.labels)])
    return {
        "title": title,
        "members": [member.name for member in model.members],
        "items": len(model.items),
        "words": len(known),
        "heldOut": held_out.accuracy if held_out else None,
        # Kanji are drawn in their Chinese forms unless the browser is told otherwise.
        "japanese": choose_tokenizer([written]) == "nagisa",
        "atlas": categories,
        "losses": model.history,
        "frequencies": _frequencies(known),
        "scores": None if scores is None else asdict(scores),
        "usage": None if usage is None else usage.as_dict(),
    }


def _frequencies(known: Vocabulary) -> list[tuple[int, int, str]]:
    """Rank, count and word, at ranks evenly spaced on a logarithmic axis."""
    if not len(known):
        return []
    order = np.argsort(-known.counts, kind="stable")
    ranks = np.unique(np.geomspace(1, len(known), 200).round().astype(int))
    return [
        (rank, int(known.counts[word]), known.words[word] or "(one row's)")
        for rank, word in zip(ranks.tolist(), order[ranks - 1], strict=True)
    ]
