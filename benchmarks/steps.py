"""How a step's time grows with the tables, and the classifier's with the categories."""

import time
from functools import partial
from pathlib import Path

import jax
import numpy as np

from benchmarks import generated
from benchmarks.results import Result, percent
from benchmarks.timing import Prepared
from catvec_jax import core
from catvec_jax.training.devices import compiler_options


def run(data: Path) -> list[Result]:
    return [tables(), categories()]


def step_seconds(rows: int, strips: int, width: int, shared: tuple[int, int], steps: int) -> float:
    """The best of five runs of `cv-dbow-neg` on Zipf words, with `rows` words and entities."""
    rng, counts = np.random.default_rng(0), 1 / np.arange(1, rows + 1)
    shape = (steps, strips, width)
    chunks = core.Chunk(
        rng.choice(rows, shape, p=counts / counts.sum()).astype(np.int32),
        np.ones(shape, np.float32),
        rng.integers(rows, size=shape[:2], dtype=np.int32),
        rng.integers(1000, size=(*shape[:2], 1), dtype=np.int32),
        np.ones(shape[:2], np.float32),
    )
    config, optimizer, key = core.Config(shared=shared), core.row_adagrad(0.5), jax.random.key(0)
    state = core.init_state(core.init(key, config, core.Sizes(rows, rows, 1000)), optimizer)
    many = partial(core.run, core.make_step(config, optimizer), config=config)
    many = jax.jit(many, donate_argnums=0, compiler_options=compiler_options())
    arguments, times = (
        jax.device_put((chunks, np.ones(steps, np.float32), core.make_noise(counts))),
        [],
    )
    for _ in range(6):
        began = time.perf_counter()
        state, _ = jax.block_until_ready(many(state, key, *arguments))
        times.append(time.perf_counter() - began)
    return min(times[1:]) / steps


def tables() -> Result:
    times = {rows: step_seconds(rows, 160, 10, (1, 32), 1000) for rows in (100_000, 1_000_000)}
    rows = [[size, round(1e6 * t), round(t / times[100_000], 2)] for size, t in times.items()]
    note = (
        "`cv-dbow-neg` at 128 dimensions, 1,600 words a step, drawn from a Zipf law over all rows."
    )
    return Result("step-tables", ["word and entity rows", "µs a step", "ratio"], rows, note)


def categories() -> Result:
    rows, items, epochs = [], 200_000, 4
    for count in (1_000, 20_000):
        model, seconds = Prepared(*generated.rows(items, count, 12)).train(
            model="classifier", epochs=epochs
        )
        texts, truth = generated.rows(10_000, count, 12, seed=1)
        began = time.perf_counter()
        predictions = model.predict(texts)
        predict = (time.perf_counter() - began) / len(texts)
        accuracy = np.mean([p.category == true for p, true in zip(predictions, truth, strict=True)])
        train = float(np.median(seconds[1:])) / items
        rows.append([count, round(1e6 * train, 1), round(1e6 * predict), percent(accuracy)])
    header = ["categories", "training, µs a row and epoch", "prediction, µs a row", "accuracy, %"]
    return Result(
        "step-categories",
        header,
        rows,
        f"The classifier alone, on {items:,} generated rows of 12 words.",
    )
