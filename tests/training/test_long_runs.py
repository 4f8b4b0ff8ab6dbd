"""Spilling to disk, checkpoints, and several devices and processes."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import chex
import numpy as np
import pytest
from planted_data import planted, write_csv

import catvec_jax
from catvec_jax import CatvecError, Control
from catvec_jax.text import corpus, spill

TEXTS, LABELS = planted()
CATVEC = [sys.executable, "-m", "catvec_jax"]


def manifest(model, folder):
    """It names the tensors by their checksum, so it stands for the whole model."""
    model.save(folder / "compared")
    return (folder / "compared" / "model.json").read_bytes()


def test_a_corpus_on_disk_gives_the_model_that_one_in_memory_does(monkeypatch, tmp_path):
    monkeypatch.setattr(corpus, "SHARD_TOKENS", 700)
    order = np.argsort(LABELS, kind="stable")
    rows = np.array(TEXTS)[order], np.array(LABELS)[order]
    in_memory = catvec_jax.train(*rows, validation=0)
    monkeypatch.setattr(spill, "BUDGET", 8000)
    on_disk = catvec_jax.train(*rows, validation=0)
    assert manifest(on_disk, tmp_path) == manifest(in_memory, tmp_path)
    assert on_disk.evaluate(*planted(80, seed=1)).accuracy > 0.97


@pytest.mark.parametrize("stage", ["fold 1", "fold 3", "all rows"])
def test_a_stopped_run_resumes_to_the_same_model(monkeypatch, tmp_path, stage):
    monkeypatch.setattr(corpus, "SHARD_TOKENS", 1000)
    whole = catvec_jax.train(TEXTS, LABELS)

    def stop_within_an_epoch(task, done, total):
        if task == f"classifier, {stage}" and done > 1.2:
            control.stop.set()

    control = Control(on_progress=stop_within_an_epoch, checkpoints=tmp_path / "c")
    with pytest.raises(KeyboardInterrupt):
        catvec_jax.train(TEXTS, LABELS, control=control)
    epochs = []
    resume = Control(on_epoch=epochs.append, checkpoints=tmp_path / "c", resume=True)
    assert manifest(catvec_jax.train(TEXTS, LABELS, control=resume), tmp_path) == manifest(
        whole, tmp_path
    )
    assert next(e.epoch for e in epochs if (e.member, e.stage) == ("classifier", stage)) == 2
    for other in ({"seed": 1}, {"model": ["classifier", "cv-dbow-hs"]}):
        with pytest.raises(CatvecError, match="other data or settings"):
            catvec_jax.train(TEXTS, LABELS, control=resume, **other)


def test_a_stopped_update_does_not_resume_over_a_later_one(model, tmp_path):
    def stop(task, done, total):
        if task == "classifier, update":
            control.stop.set()

    control = Control(on_progress=stop, checkpoints=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.update(TEXTS[:8], LABELS[:8], control=control)
    corrected = model.update(TEXTS[:1], LABELS[1:2], ids=["item0"])
    with pytest.raises(CatvecError, match="latest update"):
        corrected.update(TEXTS[:8], LABELS[:8], control=Control(checkpoints=tmp_path, resume=True))


def test_killed_and_interrupted_commands_resume(tmp_path, monkeypatch):
    data = write_csv(tmp_path / "data.csv", text=TEXTS, category=LABELS)
    train = [
        *CATVEC,
        "train",
        data,
        "--model",
        "cv-dbow",
        "--dim",
        "16",
        "--validation",
        "0",
        "--epochs",
        "600",
    ]
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")  # the command then keeps its own
    subprocess.run([*train, "-o", tmp_path / "whole"], check=True, capture_output=True)
    cache = Path(os.environ["CATVEC_CACHE_DIR"], "compiled")
    steps = set(cache.glob("jit_run*"))
    resumed = [*train, "-o", tmp_path / "resumed", "--resume", "--verbose"]
    firsts = []
    for how, every in ((signal.SIGTERM, "300"), (signal.SIGKILL, "0"), (signal.SIGINT, "300")):
        with subprocess.Popen(
            [*resumed, "--checkpoint-every", every], stderr=subprocess.PIPE, text=True
        ) as run:
            first, *_ = (run.stderr.readline() for _ in range(5))
            firsts.append(int(re.search(r"epoch (\d+)", first)[1]))
            run.send_signal(how)
            said = run.stderr.read()
        assert run.returncode != 0
        assert not (tmp_path / "resumed").exists()
        assert ("--resume" in said) == (how != signal.SIGKILL)
        assert "Traceback" not in said
    assert 1 == firsts[0] < firsts[1] < firsts[2]
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("*.checkpoint/*")} == {0o600}
    (tmp_path / "resumed.checkpoint" / ".0123456789ab.partial.safetensors").write_bytes(b"half")
    subprocess.run(resumed, check=True, capture_output=True)
    models = ((tmp_path / name / "model.json").read_bytes() for name in ("whole", "resumed"))
    assert next(models) == next(models)
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "whole", "resumed"}
    assert steps == set(cache.glob("jit_run*")) != set()


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    data = write_csv(tmp_path_factory.mktemp("data") / "data.csv", text=TEXTS, category=LABELS)
    train = [*CATVEC, "train", data, "--dim", "24", "--validation", "0", "--epochs", "3"]
    return train, catvec_jax.train(data, dim=24, validation=0, epochs=3)


def train_on(devices, command, folder, flags=""):
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "XLA_FLAGS": os.environ.get("XLA_FLAGS", "") + flags,
        "CATVEC_CACHE_DIR": str(folder / "cache"),
    }
    subprocess.run([*command, "--shard", "-o", folder / "local"], env=environment, check=True)
    return catvec_jax.load(folder / "local")


def test_four_devices_learn_what_one_does_and_never_gather_a_table(on_one_device, tmp_path):
    train, expected = on_one_device
    dump = f" --xla_dump_to={tmp_path / 'dump'} --xla_dump_hlo_module_re=jit_run"
    model = train_on(4, train, tmp_path, dump)
    np.testing.assert_allclose(*(np.array(m.history)[:, -1] for m in (model, expected)), rtol=0.1)
    for member in model.members:  # each row must be back in its place
        assert replace(model, members=[member]).evaluate(TEXTS, LABELS).accuracy > 0.99
    programs = [file.read_text() for file in (tmp_path / "dump").glob("*after_optimizations.txt")]
    assert len(programs) == 2
    for program in programs:
        assert "reduce-scatter" in program
        # Every table has 1,024 rows or 4,096, and a device must only ever hold a quarter of one.
        assert not re.search(r"f32\[(4096,16|1024,24)\]", program)
        assert re.search(r"f32\[(1024,16|256,24)\]", program)


@contextmanager
def two_processes(command, counts="22"):
    """Start the command twice, as one run on this machine's loopback address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [*command, "--coordinator", address]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_COORDINATOR_BIND_ADDRESS": address}
    runs = [
        subprocess.Popen(
            [*command, "--processes", count, "--process-id", str(n)],
            env=environment,
            stderr=subprocess.PIPE,
            text=True,
        )
        for n, count in enumerate(counts)
    ]
    try:
        yield runs
    finally:
        for run in runs:
            with run:
                run.kill()


def test_two_processes_match_two_devices(on_one_device, tmp_path):
    train, _ = on_one_device
    with two_processes([*train, "-o", tmp_path / "m", "--checkpoint-every", "0"]) as runs:
        errors = [run.communicate(timeout=200)[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], errors
    model, expected = catvec_jax.load(tmp_path / "m"), train_on(2, train, tmp_path)
    for name in ("classifier", "cv-dbow-neg"):
        chex.assert_trees_all_close(
            dict(model.tables(name)), dict(expected.tables(name)), atol=0.01
        )
    np.testing.assert_allclose(model.history, expected.history, rtol=1e-3)


OWN_DEVICES = """
import sys, jax, optax, catvec_jax
from planted_data import planted
from catvec_jax.training import classifier_plan, loop
meshes, runner = [], loop.runner
loop.runner = lambda *given: meshes.append(given[-1] and given[-1].size) or runner(*given)
rows, options = planted(), {"model": "classifier", "validation": 0, "epochs": 4}

def accuracy(**more):
    return catvec_jax.train(*rows, **options, **more).evaluate(*rows).accuracy

classifier_plan.DEVICE_TEXTS = 150
control = catvec_jax.Control(checkpoints=sys.argv[1], on_epoch=lambda _: control.stop.set())
try:
    accuracy(control=control)
except KeyboardInterrupt:
    with jax.default_device(jax.devices()[1]):
        assert accuracy(control=catvec_jax.Control(checkpoints=sys.argv[1], resume=True)) == 1
clipped = optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(1.0))
for shard in (False, True):
    assert accuracy(optimizer=clipped, control=catvec_jax.Control(shard=shard)) > 0.9
assert meshes == [2, None, None, 3], meshes
"""


def test_the_library_takes_the_devices_that_pay_and_resumes_on_others(tmp_path):
    """The last optimiser needs whole tables. It gets one device, or else XLA splits its step."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    command = [sys.executable, "-c", OWN_DEVICES, tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, check=True)


def test_sigterm_to_one_of_two_processes_stops_both_at_a_checkpoint(on_one_device, tmp_path):
    train, _ = on_one_device
    with two_processes([*train, "-o", tmp_path / "m", "--epochs", "3000", "-v"]) as runs:
        next(line for line in runs[1].stderr if "epoch 1:" in line)
        runs[1].terminate()
        errors = [run.communicate(timeout=60)[1] for run in runs]
    assert [run.returncode for run in runs] == [130, 130], errors
    assert list(tmp_path.glob("m.checkpoint/*.checkpoint.safetensors"))


def test_processes_that_disagree_on_their_number_say_so(new_file, tmp_path):
    with two_processes([*CATVEC, "train", new_file, "-o", tmp_path / "m"], counts="23") as runs:
        for run in runs:
            assert "Error: The processes were given" in run.communicate(timeout=60)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--coordinator 127.0.0.1:7000 --process-id 0", "has no --processes"),
        ("--coordinator 127.0.0.1:7000 --processes 2", "has no --process-id"),
        ("--processes 2 --process-id 0", "has no --coordinator"),
        ("--coordinator 127.0.0.1 --processes 2 --process-id 0", "Give HOST:PORT"),
        ("--coordinator 127.0.0.1:70000 --processes 2 --process-id 0", "Give HOST:PORT"),
        ("--coordinator 127.0.0.1:7000 --processes 2 --process-id 2", "--process-id is 2"),
        ("--coordinator 127.0.0.1:7000 --processes 0 --process-id 0", "--processes is 0"),
        ("--coordinator auto", "needs a cluster"),
    ],
)
def test_a_wrong_cluster_option_is_named(catvec, new_file, monkeypatch, options, message):
    def no_cluster(*_):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr("jax.distributed.initialize", no_cluster)
    output = new_file.with_name("m")
    assert message in catvec("train", new_file, "-o", output, *options.split(), fails=True)
