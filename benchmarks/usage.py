"""Ambiguous words in 20newsgroups, with some planted; and words against edges in cora."""

import random
from pathlib import Path

from benchmarks.datasets import Row, load, words
from benchmarks.results import Result
from catvec_jax.analysis import Usage, word_usage
from catvec_jax.analysis.usage.results import Sense

PLANTED = {
    "planteda": {"comp.": "problem", "talk.": "people"},
    "plantedb": {"rec.": "year", "sci.": "use"},
    "plantedc": {"rec.sport.hockey": "goal", "sci.crypt": "key"},
    "plantedd": {"": "think"},
    "plantede": {"": "also"},
}
"""Each new word, and what it stands for in the groups whose names start so."""
SHOWN = 15


def run(data: Path) -> list[Result]:
    rng = random.Random(0)
    posts = [_planted(row, rng) for row in load(data, "20newsgroups", "train")]
    news = word_usage(posts, top=100_000)
    papers = load(data, "cora", "train") + load(data, "cora", "test")
    cora = word_usage(papers, edges=data / "cora" / "edges.tsv.gz")
    return [_planted_ranks(news), _real(news), _alike(news, cora)]


def _planted(row: Row, rng: random.Random) -> Row:
    """Give a new name to half of some words' uses, so that the real words stay too."""
    names = {
        word: new
        for new, senses in PLANTED.items()
        for group, word in senses.items()
        if row["category"].startswith(group)
    }
    text = [names[w] if w in names and rng.random() < 0.5 else w for w in words(row["text"])]
    return {"text": text, "category": row["category"]}


def _planted_ranks(news: Usage) -> Result:
    listed = {
        one.word: [rank, round(one.cosine, 2), round(one.control, 2)]
        for rank, one in enumerate(news.ambiguous, 1)
    }
    planted = {
        new: " and ".join(f"`{word}` in `{group}*`" for group, word in senses.items())
        for new, senses in PLANTED.items()
    }
    return Result(
        "usage-planted",
        ["a new word stands for", "rank", "cosine", "control"],
        [[about, *listed.get(word, ["not listed", None, None])] for word, about in planted.items()],
        "In 20newsgroups' training posts, half of those words' uses are renamed. "
        f"{len(news.ambiguous):,} words differ by more than noise. "
        "The defaults were chosen on six of these groups, with other planted words.",
    )


def _real(news: Usage) -> Result:
    def context(sense: Sense) -> str:
        real = [word for word in sense.context if not word.startswith("planted")]
        return f"{sense.category}: {' '.join(real[:5])}"

    real = [one for one in news.ambiguous if not one.word.startswith("planted")]
    return Result(
        "usage-words",
        ["word", "cosine", "control", "context in", "and in"],
        [
            [w.word, round(w.cosine, 2), round(w.control, 2), context(w.first), context(w.second)]
            for w in real[:SHOWN]
        ],
        f"The first {SHOWN} real words of the same run, with the default settings: "
        f"{news.size:,} tokens from each group, and words seen {news.min_count} times.",
    )


def _alike(news: Usage, cora: Usage) -> Result:
    rows = []
    for name, usage in {"20newsgroups": news, "cora": cora}.items():
        pairs = sorted((p for p in usage.pairs if p.words), key=lambda pair: -(pair.sim_word or 0))
        correlation = usage.correlation and round(usage.correlation, 2)
        ends = [f"{p.first} and {p.second}: {p.sim_word:.2f}" for p in (pairs[0], pairs[-1])]
        control = sum(pair.control or 0 for pair in pairs) / len(pairs)
        rows.append([name, len(pairs), *ends, round(control, 2), correlation])
    return Result(
        "usage-pairs",
        ["data", "pairs", "highest Sim_word", "lowest", "mean control", "correlation with Sim_net"],
        rows,
        "The control is Sim_word between two halves of one category. Only cora has edges.",
    )
