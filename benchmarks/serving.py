"""`catvec serve` under a bounded load on the loopback address."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.results import Result

SETS, SECONDS = ("mwpd-gpc", "uhtt-products"), 6
LOADS = (
    *(("predict", 1, 1), ("predict", 32, 1), ("predict", 4, 100)),
    *(("embed", 32, 1), ("similar", 32, 1), ("predict", 32, 1)),
)
"""A route, its clients, and the rows of a request. During the last, the model is replaced."""


def run(data: Path) -> list[Result]:
    rows = []
    for name in SETS:
        train, test = (datasets.load(data, name, split) for split in ("train", "test"))
        model, texts = catvec_jax.train(train), datasets.column(test, "text")
        updated = model.update(test[:50])
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(32) as pool:
            model.save(folder)
            command = sys.executable, "-m", "catvec_jax", "serve", folder, "--port", "0"
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
                try:
                    port = int(server.stderr.readline().rpartition(":")[2])
                    for number, (route, clients, size) in enumerate(LOADS, 1):
                        parts = (texts[n::clients] for n in range(clients))
                        jobs = [pool.submit(_client, port, route, own, size) for own in parts]
                        if last := number == len(LOADS):
                            updated.save(folder)
                        what = f"`/{route}`" + ", with an update" * last
                        rows.append([name, what, clients, size, *_figures(jobs, size)])
                finally:
                    server.terminate()
                if "Took up the new model" not in server.stderr.read():
                    raise RuntimeError("The server did not take up the update during the load.")
    header = ["model", "route", "clients", "rows a request", "rows a second"]
    header += ["median, ms", "99 %", "slowest", "errors"]
    note = f"Each client sends requests back to back for {SECONDS} s, from the server's two cores."
    return [Result("serving", header, rows, note)]


def _client(port: int, route: str, texts: list[str], size: int) -> list[tuple[float, bool]]:
    """Each request's time, and whether it failed."""
    found, end = [], time.perf_counter() + SECONDS
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while (began := time.perf_counter()) < end:
            rows = [texts[(len(found) * size + n) % len(texts)] for n in range(size)]
            body, headers = (
                json.dumps({"rows": rows}).encode(),
                {"Content-Type": "application/json"},
            )
            connection.request("POST", f"/{route}", body, headers)
            response = connection.getresponse()
            (answers,) = json.load(response).values()
            found.append(
                (time.perf_counter() - began, response.status != 200 or len(answers) != size)
            )
    return found


def _figures(jobs: list, size: int) -> list:
    times, failed = np.array([one for job in jobs for one in job.result()]).T
    waits = np.quantile(1e3 * times, [0.5, 0.99, 1]).round(1).tolist()
    return [round(len(times) * size * len(jobs) / times.sum()), *waits, int(failed.sum())]
