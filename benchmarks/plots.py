"""The benchmarks page's plot, drawn from the stored tables."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.results import Result


def draw(results: dict[str, Result], folder: Path) -> None:
    races = [result for name, result in results.items() if name.startswith("throughput-")]
    if "accuracy" not in results or not races:
        return
    figure = Figure((11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    accuracy = results["accuracy"]
    for name, marker in (("fastText", "s"), ("word SVM", "^"), ("word and character SVM", "v")):
        column, ours = accuracy.header.index(name), accuracy.header.index("catvec")
        rows = [row for row in accuracy.rows if row[column]]
        left.scatter(
            [row[ours] - row[column] for row in rows],
            [row[0] for row in rows],
            marker=marker,
            label=name,
        )
    left.axvline(0, color="black", linewidth=1)
    left.set(xlabel="catvec's lead, points of accuracy", title="The default model")
    for number, race in enumerate(races):
        ratios = [row[race.header.index("ratio")] for row in race.rows]
        right.barh(
            np.arange(len(ratios)) + 0.4 * number - 0.2,
            ratios,
            0.4,
            label=race.name.partition("-")[2],
        )
    right.set_yticks(range(len(races[0].rows)), [f"{row[0]}, {row[1]}" for row in races[0].rows])
    right.axvline(1, color="black", linewidth=1)
    right.set(xlabel="catvec ÷ gensim, words a second once compiled", title="The thesis's models")
    for axes in (left, right):
        axes.invert_yaxis()
        axes.legend()
    figure.savefig(folder / "benchmarks.png", dpi=90)
