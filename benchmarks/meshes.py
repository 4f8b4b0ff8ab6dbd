"""The step on several devices and processes: its speed, its accuracy and each device's share.

`python -m benchmarks.meshes JOB DATA [ADDRESS NUMBER]` is one process, and prints JSON.
"""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.datasets import column, load
from benchmarks.processes import python
from benchmarks.results import Result, percent

WORK = (
    ("uhtt-products", "classifier", 256),
    ("uhtt-products", "classifier", 1024),
    ("uhtt-products", "ev-dbow-neg", 8192),
    ("uhtt-products", "ev-dbow-hs", 8192),
    ("20newsgroups", "classifier", 256),
    ("20newsgroups", "ev-dbow-hs", 8192),
    ("20newsgroups", "ev-dm-neg", 8192),
)
"""A set, a model, and a device's texts or words in a step."""
ROUNDS, MANY = 3, (8, 16)
CHECKED = ("classifier", "cv-dbow-neg", "cv-dbow-hs")


def run(data: Path) -> list[Result]:
    return [speed(data), many_devices(data)]


def speed(data: Path) -> Result:
    rounds = [
        [_ask("rates", data, 1), _ask("rates", data, 2), _two_processes(data)]
        for _ in range(ROUNDS)
    ]
    rows = []
    for (name, model, size), (one, *more) in zip(WORK, np.median(rounds, 0).T, strict=True):
        rows.append([name, model, size, round(1e9 / one), *(round(r / one, 2) for r in more)])
    header = ["set", "model", "a device's step", "one device, ns", "two devices", "two processes"]
    note = (
        "The step alone, for each word or text, and how many times as fast two are. Medians of "
        f"{ROUNDS} alternated rounds. One device may use both cores for a matrix product. The "
        "processes talk over the loopback address."
    )
    return Result("mesh-speed", header, rows, note)


def many_devices(data: Path) -> Result:
    accuracies = [_ask("accuracies", data, count) for count in (1, *MANY)]
    shares = _ask("shares", data, 2)
    rows = [
        [model, *(percent(one[n]) for one in accuracies), *(round(share, 2) for share in shares[n])]
        for n, model in enumerate(CHECKED)
    ]
    header = ["model", *(f"accuracy on {count}" for count in (1, *MANY))]
    header += [f"busiest of {count}" for count in MANY]
    note = (
        "debian-en with `--shard` on simulated devices, for 5 epochs. The last columns are the "
        "rows that the busiest device of each step reads, over an even share."
    )
    return Result("mesh-many", header, rows, note)


def _ask(job: str, data: Path, devices: int, *cluster: object) -> Any:
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    settings |= {"JAX_COORDINATOR_BIND_ADDRESS": str(cluster[0])} if cluster else {}
    output = python("-m", "benchmarks.meshes", job, data, *cluster, settings=settings).output
    return json.loads(output.splitlines()[-1])


def _two_processes(data: Path) -> list[float]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with ThreadPoolExecutor(2) as pool:
        first, _ = pool.map(lambda n: _ask("rates", data, 1, address, n), range(2))
    return first


def _prepared(data: Path, name: str, most: int | None = None) -> Any:
    from benchmarks.timing import Prepared

    rows = load(data, name, "train")
    rows = rows[:: -(-len(rows) // (most or len(rows)))]
    return Prepared(column(rows, "text"), column(rows, "category"), shard=True)


def rates(data: Path) -> list[float]:
    from benchmarks.timing import Steps

    found, sets = [], {name: _prepared(data, name, 130_000) for name in {w[0]: 0 for w in WORK}}
    for name, model, size in WORK:
        steps = Steps(sets[name], model, size)
        blocks = list(steps.blocks(4 // sets[name].stage.devices))
        found.append(median([steps.rate(blocks) for _ in range(4)][1:]))
    return found


def accuracies(data: Path) -> list[float]:
    from catvec_jax.inference.ranking import Rule

    prepared, test = _prepared(data, "debian-en"), load(data, "debian-en", "test")
    models = (prepared.train(model=model, epochs=5)[0] for model in CHECKED)
    return [replace(model, rule=Rule(20)).evaluate(test).accuracy for model in models]


def shares(data: Path) -> list[list[float]]:
    prepared = _prepared(data, "debian-en")
    return [[_busiest(prepared, model, count) for count in MANY] for model in CHECKED]


def _busiest(prepared: Any, model: str, count: int) -> float:
    from benchmarks.timing import Steps
    from catvec_jax.core import PAD

    steps = Steps(prepared, model, 256 if model == "classifier" else 8192, count)
    loads = []
    for chunks, _ in steps.blocks(2):
        for ids in chunks.words.reshape(len(chunks.words) // count, -1):
            ids = ids[ids != PAD]
            if steps.config.needs_tree:
                ids = steps.data.tree.nodes[ids]
                ids = ids[(ids >= steps.config.dense_nodes) & (ids != PAD)]
            loads.append(np.bincount(ids % count, minlength=count))
    return float(np.max(loads, 1).sum() / np.mean(loads, 1).sum())


def main(job: str, data: str, address: str | None = None, number: str = "0") -> None:
    if address:
        import jax

        jax.distributed.initialize(address, 2, int(number))
    jobs = {"rates": rates, "accuracies": accuracies, "shares": shares}
    print(json.dumps(jobs[job](Path(data))))


if __name__ == "__main__":
    main(*sys.argv[1:])
