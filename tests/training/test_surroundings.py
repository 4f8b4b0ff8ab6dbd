"""JAX's contexts, forked workers, other encodings and too little memory."""

import io
import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from planted_data import planted

import catvec_jax
from catvec_jax.cli.main import main
from catvec_jax.training.parallel import thread_pool

TEXTS, LABELS = planted()


def test_threads_have_the_contexts_of_the_thread_that_made_the_pool():
    def settings():
        return dict(jax.config.values)

    outside = settings()
    with jax.default_matmul_precision("highest"), jax.enable_x64(), jax.debug_nans():
        inside, pool = settings(), thread_pool(1, "test")
    with pool, thread_pool(1, "test") as plain:
        assert pool.submit(settings).result() == inside != outside
        assert plain.submit(settings).result() == outside


SCRIPT = """
import json, multiprocessing, sys, jax, numpy as np, catvec_jax
from planted_data import planted
from catvec_jax.members import search
from catvec_jax.training import lanes
from catvec_jax.training import vector_plan

texts, labels = planted()
options = {"model": "cv-dm-neg", "dim": 8, "epochs": 2, "validation": 0}
seen, advance, vector_plan.LANE_TOKENS = set(), lanes.Lanes.advance, 0

def watched(self, run, inputs):
    def noting(*arguments):
        state, info = run(*arguments)
        seen.add((len(inputs), info.loss.device.id, jax.config.jax_default_matmul_precision))
        return state, info
    return advance(self, noting, inputs)

lanes.Lanes.advance = watched
with jax.default_device(jax.devices()[1]), jax.default_matmul_precision("highest"):
    model = catvec_jax.train(texts, labels, **options)
model.predict(texts[:1])
vectors = np.eye(64, dtype=np.float32)
search.CELLS = 16
tasks = {
    "search": lambda: search.nearest(vectors, vectors, 1)[1].ravel().tolist(),
    "predict": lambda: model.predict(texts[:1])[0].category,
    "train": lambda: repr(catvec_jax.train(texts, labels, **options)),
}

def attempt(name):
    try:
        return tasks[name]()
    except catvec_jax.CatvecError as error:
        return str(error)

with multiprocessing.get_context("fork").Pool(1) as pool:
    forked = dict(zip(tasks, pool.map_async(attempt, tasks).get(60)))
print(json.dumps({"steps": list(seen), **forked}))
"""


@pytest.fixture(scope="module")
def outcomes():
    """Train on the second of two devices, and then work in a forked child."""
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))


def test_both_lanes_train_on_the_callers_device_at_its_precision(outcomes):
    assert outcomes["steps"] == [[2, 1, "highest"]]


def test_a_forked_worker_gets_an_answer_or_an_error(outcomes):
    assert outcomes["search"] == list(range(64))
    assert "'spawn'" in outcomes["predict"]
    assert "'spawn'" in outcomes["train"]


def test_redirected_output_is_utf_8_in_any_locale(saved, monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    catvec_jax.load(saved).update(["iron pan"], ["鉄の鍋"]).save(saved)
    for category in (LABELS[0], "フライパン"):
        monkeypatch.setattr(sys, "argv", ["catvec", "similar", str(saved), "--category", category])
        with pytest.raises(SystemExit):
            main()
    sys.stderr.flush()
    sys.stdout.flush()
    assert "鉄の鍋" in sys.stdout.buffer.getvalue().decode()
    assert "フライパン" in sys.stderr.buffer.getvalue().decode()


@pytest.mark.parametrize("library", [np, jax.numpy])
def test_running_out_of_memory_gets_a_message(catvec, new_file, monkeypatch, library):
    monkeypatch.setattr(
        "catvec_jax.training.start.train", lambda *_, **__: library.ones((2**23, 2**23))
    )
    said = catvec("train", new_file, "-o", new_file.with_name("m"), fails=True)
    assert said.startswith("Error: out of memory")
