"""The README's figures, from the stored tables."""

from collections.abc import Iterable
from typing import Any

from benchmarks.results import Result

SETS = {
    "uhtt-products": "256,622 products, 813 categories",
    "bestbuy": "6,585 products, 462 categories",
    "debian-en": "Debian packages",
    "20newsgroups": "20 Newsgroups",
    "massive-en-ja": "English and Japanese requests",
    "thucnews-titles": "Chinese headlines",
}


def parts(results: dict[str, Result]) -> dict[str, str]:
    return {"comparison": _comparison(results), "figures": _figures(results)}


def _comparison(results: dict[str, Result]) -> str:
    accuracy, race, rows = _by_set(results["accuracy"]), _by_set(results["training-time"]), []
    for name, description in SETS.items():
        own, times = accuracy[name], (race[name]["fastText, s"], race[name]["first run"])
        best = max(own["word SVM"], own["word and character SVM"] or 0)
        svm = best if own["word and character SVM"] else f"{best} (words only)"
        scores = own["Doc2Vec"], own["fastText"], svm, own["catvec"]
        rows.append([description, *scores, *map(round, times)])
    header = [
        "data",
        "Doc2Vec",
        "fastText",
        "best TF-IDF SVM",
        "catvec",
        "fastText, s",
        "catvec, s",
    ]
    return Result("", header, rows).markdown()


def _figures(results: dict[str, Result]) -> str:
    frozen, tuned = (_by_set(results[name])["mean"] for name in ("pretrained", "finetuning"))
    modes = [r for name in results if name.startswith("throughput-") for r in _rows(results[name])]
    quick = [r for r in modes if r["model"] in ("ev-dbow-neg", "skipgram-neg")]
    small, (scale,) = results["shrinking"].rows, _rows(results["scale"])
    lines = [
        f"With `--pretrained`, the mean lead over the best SVM on five sets is "
        f"{frozen['its lead over the best SVM']} points. On samples of them it scores "
        f"{tuned['--pretrained']} %, and {tuned['--finetune']} % with `--finetune`, where the "
        f"same encoder fine-tuned in PyTorch scores {tuned['PyTorch']} %.",
        f"Once compiled, DBOW and skip-gram with negative sampling train "
        f"{_span(r['ratio'] for r in quick)} times as fast as gensim, and the other modes "
        f"{_span(r['ratio'] for r in modes if r not in quick)} times.",
        f"`shrink` leaves {_span(row[3] for row in small)} % of a model's size, and costs "
        f"{max(row[4] - row[5] for row in small):.1f} points at most.",
        f"{scale['items'] / 1e6:g} million **generated** items in 21,764 categories train in "
        f"{scale['now'] / 60:.0f} minutes and {scale['now, peak GB']} GB.",
    ]
    return "\n".join(f"- {line}" for line in lines)


def _rows(result: Result) -> list[dict[str, Any]]:
    return [dict(zip(result.header, row, strict=True)) for row in result.rows]


def _by_set(result: Result) -> dict[str, dict[str, Any]]:
    return {row["set"]: row for row in _rows(result)}


def _span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{ordered[0]} to {ordered[-1]}"
