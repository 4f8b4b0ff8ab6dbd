"""The report as one HTML file."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from catvec_jax.analysis.report.advice import advise
from catvec_jax.analysis.report.atlas import atlas, vocabulary
from catvec_jax.analysis.usage.results import Usage
from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import atomic, check_destination
from catvec_jax.inference.evaluation import Evaluation, evaluate_held_out
from catvec_jax.inference.info import PRECISION
from catvec_jax.model import Model
from catvec_jax.text.tokenizer import choose_tokenizer
from catvec_jax.text.vocabulary import Vocabulary

SCRIPTS = ("elements.js", "charts.js", "map.js", "categories.js", "errors.js", "sections.js")


def write_report(
    model: Model,
    path: Path | str,
    data: Any = None,
    categories: Any = None,
    *,
    langs: Any = None,
    usage: Usage | Path | str | None = None,
    title: str = "Model report",
) -> None:
    """Write one page about a model, which needs no network.

    Args:
        data: Labelled rows that the model has not seen, as for `Model.evaluate`. Without
            them, the page judges by the rows that training held out.
        usage: The result of `word_usage`, or the file that it was saved to.
    """
    model.require_whole("report")
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise CatvecError(f"A browser would not open {path} as a page. End the name in .html.")
    check_destination(path, [Path(one) for one in (data, usage) if isinstance(one, Path | str)])
    if isinstance(usage, Path | str):
        usage = Usage.load(usage)
    scores, calibration = None, model.calibration
    if data is not None:
        precision = PRECISION if calibration.supports(model.categories, PRECISION) else None
        scores = model.evaluate(data, categories, precision=precision, langs=langs)
    page = render(contents(model, title, scores, usage))
    with atomic(path) as temporary:
        temporary.write_bytes(page.encode(errors="replace"))


def contents(
    model: Model, title: str, scores: Evaluation | None, usage: Usage | None
) -> dict[str, Any]:
    """All that the page shows, as plain lists and dicts."""
    tree, tested = model.categories, scores is not None
    scores = scores or evaluate_held_out(model, PRECISION)
    learnt = dict(zip(tree.labels, tree.counts.tolist(), strict=True))
    known, categories = vocabulary(model), atlas(model)
    held_out = model.calibration.held_out
    written = " ".join([*known.spelt()[1][:5000], *map(str, model.categories.labels)])
    return {
        "title": title,
        "members": [member.name for member in model.members],
        "items": len(model.items),
        "words": len(known),
        "categories": len(tree),
        "separator": tree.separator,
        "calibrated": held_out is not None,
        "tested": tested,
        # Kanji are drawn in their Chinese forms unless the browser is told otherwise.
        "japanese": choose_tokenizer([written]) == "nagisa",
        "atlas": categories,
        "losses": model.history,
        "frequencies": _frequencies(known),
        "scores": scores and scores.as_dict(),
        "learnt": scores and [learnt.get(one.category, 0) for one in scores.categories],
        "advice": scores and advise(scores, tree),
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


def render(shown: dict[str, Any]) -> str:
    """Users' text travels as JSON with no `<` in it, and only this script and style may run."""
    script, style = "\n".join(map(_asset, SCRIPTS)), _asset("style.css")
    data = json.dumps(shown, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Template(_asset("page.html")).substitute(
        title=html.escape(shown["title"]),
        data=data.replace("<", "\\u003c"),
        script=script,
        style=style,
        script_hash=_hash(script),
        style_hash=_hash(style),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
