"""Commands on a large catalogue, beside the first release, which is taken from the git history."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import datasets
from benchmarks.processes import Timed, catvec, python
from benchmarks.results import Result, percent

RELEASE, SET = "ad76f4f", "uhtt-products"
COLUMNS = [f"{RELEASE}, s", "now", "share of the time", f"{RELEASE}, peak GB", "now, peak GB"]


def run(data: Path) -> list[Result]:
    train, test = (datasets.path(data.resolve(), SET, split) for split in ("train", "test"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sides = both_sides(folder)
        few = datasets.write(datasets.read(test)[:50], folder / "few.jsonl.gz")
        commands = {
            "`train`, first run": (3, lambda own: ("train", train, "-o", own / "m")),
            "`train`, again": (1, lambda own: ("train", train, "-o", own / "m")),
            "`update` with 50 rows": (3, lambda own: ("update", own / "m", few, "-o", own / "u")),
            "`predict --explain`": (
                3,
                lambda own: ("predict", own / "m", test, "--explain", "-o", own / "out.csv"),
            ),
            "`audit`": (1, lambda own: ("audit", train, "-o", own / "audit.csv")),
            "`usage`": (1, lambda own: ("usage", train)),
        }
        rows = []
        for name, (rounds, command) in commands.items():
            runs = [
                [
                    catvec(*command(own), cache=_cache(own, name, number), source=source)
                    for own, source in sides
                ]
                for number in range(rounds)
            ]
            rows.append([name, *compared(*zip(*runs, strict=True))])
            print(rows[-1], file=sys.stderr, flush=True)
        old, new = (accuracy(own / "m", test, source) for own, source in sides)
    note = (
        f"{SET}. The first run, `update` and `--explain` are medians of 3 alternated runs. Test "
        f"accuracy is {old} % for {RELEASE}, and {new} % now."
    )
    return [Result("release", ["command", *COLUMNS], rows, note)]


def both_sides(folder: Path) -> list[tuple[Path, Path]]:
    """For the release and for this code, a folder to work in and the folder of its source."""
    here = Path(__file__).parents[1]
    archive = subprocess.run(["git", "archive", RELEASE], cwd=here, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "source", filter="data")
    sides = [(folder / "old", folder / "source"), (folder / "new", here)]
    for own, source in sides:
        own.mkdir()
        python("-m", "compileall", "-q", source / "catvec_jax")
    return sides


def compared(old: tuple[Timed, ...], new: tuple[Timed, ...]) -> list[float]:
    seconds = [median(run.seconds for run in runs) for runs in (old, new)]
    peaks = [round(median(run.peak_bytes for run in runs) / 1e9, 2) for runs in (old, new)]
    return [*(round(x, 1) for x in seconds), round(seconds[1] / seconds[0], 2), *peaks]


def accuracy(model: Path, test: Path, source: Path) -> float | None:
    scored = catvec("evaluate", model, test, "--json", source=source)
    return percent(json.loads(scored.output)["accuracy"])


def _cache(own: Path, name: str, number: int) -> Path:
    return own / f"cache {number if 'first' in name else 0}"
