"""`--pretrained` and `--finetune` against the same encoder in PyTorch, on samples of each set."""

import json
import tempfile
from pathlib import Path

import numpy as np

import catvec_jax
from benchmarks import datasets
from benchmarks.encoder_peers import SETS
from benchmarks.processes import catvec, python
from benchmarks.results import Result

TRAIN = 3_000


def run(data: Path) -> list[Result]:
    rows = []
    for name, encoder in SETS.items():
        train, test = datasets.sample(data, name, TRAIN)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            files = (
                datasets.write(train, folder / "train.jsonl.gz"),
                datasets.write(test, folder / "test.jsonl.gz"),
            )
            peer = json.loads(
                python("-m", "benchmarks.encoder_peers", encoder, *files, folder).output
            )
            row = [100 * peer["accuracy"], peer["processor"]]
            for number, more in enumerate(([], ["--finetune"])):
                model, cold = folder / f"model{number}", folder / f"cache{number}"
                ran = catvec(
                    "train", files[0], "-o", model, "--pretrained", encoder, *more, cache=cold
                )
                row += [100 * catvec_jax.load(model).evaluate(test).accuracy, ran.processor]
            rows.append([name, *row, peer["seconds"], ran.seconds])
        print(rows[-1], flush=True)
    rows.append(["mean", *np.mean([row[1:] for row in rows], 0)])
    header = ["set", "PyTorch", "its processor s", "--pretrained", "its processor s", "--finetune"]
    return [
        Result(
            "finetuning",
            [*header, "its processor s", "PyTorch's seconds", "--finetune's seconds"],
            [[row[0], *(round(value, 1) for value in row[1:])] for row in rows],
            f"Per cent of test rows, after training on {TRAIN:,} rows. Times include start-up, "
            "and compilation from nothing.",
        )
    ]
