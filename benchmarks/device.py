"""DBOW on whichever device JAX has, and its accuracy at an accelerator's batch sizes."""

from dataclasses import replace
from pathlib import Path

import jax

from benchmarks.datasets import column, load
from benchmarks.results import Result, percent
from benchmarks.steps import step_seconds
from benchmarks.timing import Prepared
from catvec_jax.inference.ranking import Rule

BATCHES, EPOCHS = (1_600, 16_384, 131_072), 20
ROW_BYTES = 128 * 4


def run(data: Path) -> list[Result]:
    train, test = load(data, "uhtt-products", "train"), load(data, "uhtt-products", "test")[:10_000]
    prepared, rows = Prepared(column(train, "text"), column(train, "category")), []
    for batch in BATCHES:
        model, ends = prepared.train(model="cv-dbow-neg", batch_size=batch, epochs=EPOCHS)
        words = model.members[0].vocabulary.counts.sum() * (EPOCHS - 1) / (ends[-1] - ends[0])
        groups = max(batch // 400, 1)
        strips = batch // 10 // groups * groups
        seconds = step_seconds(100_000, strips, 10, (groups, 32), max(2**20 // batch, 8))
        # At the least, a step reads and writes each word's row and each strip's two own rows.
        traffic = 2 * strips * 12 * ROW_BYTES / seconds
        accuracy = percent(replace(model, rule=Rule(1)).evaluate(test).accuracy)
        speeds = words / 1e6, strips * 10 / seconds / 1e6, traffic / 1e9
        rows.append([batch, accuracy, *(round(float(speed), 1) for speed in speeds)])
    header = [
        "words a step",
        "accuracy, %",
        "training, M words/s",
        "step alone, M words/s",
        "step's rows, GB/s",
    ]
    note = (
        f"`cv-dbow-neg` on uhtt-products for {EPOCHS} epochs, by one neighbour, on a "
        f"{jax.devices()[0].device_kind}. Hold the last column against the memory's bandwidth."
    )
    return [Result(f"device-{jax.default_backend()}", header, rows, note)]
