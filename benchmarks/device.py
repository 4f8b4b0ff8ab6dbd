"""All that is to be known of a new device, in one command of under ten minutes.

`python -m benchmarks DATA --only device` needs the extras `test` and `benchmarks`.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.datasets import column, load, path
from benchmarks.processes import catvec
from benchmarks.results import Result, percent

SETS = ("uhtt-products", "20newsgroups")
BATCHES, EPOCHS = (1_600, 16_384, 131_072), 10
CORES = (2, 4, 8, 16)
SECONDS = {"tests": 200, "kit": 80}
"""The checks are stopped after so long, and then count as failed."""


def run(data: Path) -> list[Result]:
    """The other programs run first, since JAX takes most of an accelerator's memory."""
    checked, cores = checks(), by_cores(data)
    import jax

    backend, kind = jax.default_backend(), jax.devices()[0].device_kind
    rows = [row for name in SETS for row in rates(data, name)]
    header = ["set", "words a step", "accuracy, %", "training", "step alone", "host alone"]
    note = (
        f"`cv-dbow-neg` on a {kind}, in millions of words a second. Accuracy is by one neighbour "
        f"after {EPOCHS} epochs. `training` has two lanes on a CPU, and the later columns one. "
        "The device waits for the share of time that it would save if every block were ready."
    )
    return [
        Result(f"device-{backend}", [*header, "device waits, %"], rows, note),
        Result(f"device-checks-{backend}", ["check", "passed", "seconds", "last line"], checked),
        Result(
            f"device-cores-{backend}",
            ["cores", "seconds", "times as fast as two"],
            cores,
            f"`catvec train` on {SETS[0]}, on the CPU, with up to 16 of the cores that there are.",
        ),
    ]


def checks() -> list[list]:
    workers = min(len(os.sched_getaffinity(0)), 8)
    commands = {
        "tests": ("pytest", "-q", "-n", workers, "tests/core", "tests/conform/test_real_sizes.py"),
        "kit": ("catvec_jax", "conform"),
    }
    rows, sharing = [], os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    for name, command in commands.items():
        began = time.perf_counter()
        try:
            done = subprocess.run(
                [sys.executable, "-m", *map(str, command)],
                cwd=Path(__file__).parents[1],
                env=sharing,
                capture_output=True,
                text=True,
                timeout=SECONDS[name],
            )
            passed, said = done.returncode == 0, done.stdout.strip().rpartition("\n")[2]
            print("" if passed else done.stdout[-4000:] + done.stderr[-4000:], file=sys.stderr)
        except subprocess.TimeoutExpired:
            passed, said = False, "out of time"
        rows.append([name, "yes" if passed else "NO", round(time.perf_counter() - began), said])
    return rows


def by_cores(data: Path) -> list[list]:
    """A child inherits the cores that this process may use."""
    allowed, seconds = sorted(os.sched_getaffinity(0)), {}
    try:
        for count in (count for count in CORES if count <= len(allowed)):
            os.sched_setaffinity(0, allowed[:count])
            with tempfile.TemporaryDirectory() as folder:
                command = "train", path(data, SETS[0], "train"), "-o", Path(folder, "m")
                seconds[count] = catvec(*command, settings={"JAX_PLATFORMS": "cpu"}).seconds
    finally:
        os.sched_setaffinity(0, allowed)
    return [[count, round(t, 1), round(seconds[2] / t, 2)] for count, t in seconds.items()]


def rates(data: Path, name: str) -> list[list]:
    from benchmarks.timing import Prepared, Steps
    from catvec_jax.inference.ranking import Rule

    train, test = load(data, name, "train"), load(data, name, "test")[:5_000]
    prepared, rows = Prepared(column(train, "text"), column(train, "category")), []
    for batch in BATCHES:
        model, seconds = prepared.train(model="cv-dbow-neg", batch_size=batch, epochs=EPOCHS)
        training = model.members[0].vocabulary.counts.sum() / median(seconds[1:])
        steps = Steps(prepared, "cv-dbow-neg", batch)
        began, blocks = time.perf_counter(), list(steps.blocks())
        making = time.perf_counter() - began
        host = sum(chunks.weights.sum() for chunks, _ in blocks) / making
        steps.rate(blocks)  # compiles
        alone, fed = steps.rate(blocks), steps.rate(steps.blocks())
        accuracy = percent(replace(model, rule=Rule(1)).evaluate(test).accuracy)
        speeds = (round(float(speed) / 1e6, 1) for speed in (training, alone, host))
        rows.append([name, batch, accuracy, *speeds, round(100 * max(1 - fed / alone, 0))])
    return rows
