"""How long `catvec communities` takes on a generated graph of a million edges."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks import datasets
from benchmarks.results import Result

GROUPS, INSIDE = 50, 0.7


def run(data: Path, edges: int = 1_000_000) -> list[Result]:
    rng, nodes = np.random.default_rng(0), edges // 10
    source, anywhere = rng.integers(nodes, size=(2, edges))
    inside = rng.integers(nodes // GROUPS, size=edges) * GROUPS + source % GROUPS
    target = np.where(rng.random(edges) < INSIDE, inside, anywhere)
    rows = [
        {"id": node, "text": " ".join([f"topic{node % GROUPS}", *(f"w{n}" for n in drawn)])}
        for node, drawn in enumerate((rng.zipf(1.3, (nodes, 19)) % 50_000).tolist())
    ]
    with tempfile.TemporaryDirectory() as folder:
        graph, output = Path(folder, "edges.csv"), Path(folder, "out.jsonl.gz")
        np.savetxt(graph, np.c_[source, target], "%d", ",", header="source,target", comments="")
        users = datasets.write(rows, Path(folder, "users.jsonl.gz"))
        command = [sys.executable, "-m", "catvec_jax", "communities", graph, users, "-o", output]
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - began
        found = [row["community"] or 0 for row in datasets.read(output)]
    agreement = round(adjusted_rand_score(np.arange(nodes) % GROUPS, found), 3)
    return [
        Result(
            "graph-speed",
            ["edges", "nodes", "seconds", "planted", "found", "adjusted Rand index"],
            [[edges, nodes, round(seconds, 1), GROUPS, len(set(found) - {0}), agreement]],
            "The whole command: reading, Leiden, keywords and writing. Each node has a text of "
            f"20 words, and {INSIDE:.0%} of the edges stay inside a planted community.",
        )
    ]
