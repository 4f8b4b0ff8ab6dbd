"""Several processes at one model, kills and signals. Most of the scripts here import no JAX."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from planted_data import label, planted, write_csv

import catvec_jax
from catvec_jax import CatvecError
from catvec_jax.files.locks import locked

CATVEC = [sys.executable, "-m", "catvec_jax"]
PRELUDE = """
import os, pathlib, sys, numpy as np, catvec_jax, catvec_jax.storage.folder, filelock
paths = list(map(pathlib.Path, sys.argv[1:]))
def shortened(model):
    return model.with_items(np.arange(len(model.items) - 1))
"""


def start(script, *paths):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + script, *paths])


def shortened(model):
    """A cheap stand-in for an update."""
    return model.with_items(np.arange(len(model.items) - 1))


def size(path):
    return len(catvec_jax.load(path).items)


def modes(folder):
    return {file.stat().st_mode & 0o777 for file in folder.iterdir()}


def test_saves_at_once_leave_one_model_and_every_load_gets_one(saved, tmp_path):
    script = """
model = catvec_jax.load(paths[0]).with_items(np.arange(int(sys.argv[3])))
for _ in range(40):
    model.save(paths[1])
"""
    shared, seen = tmp_path / "shared", set()
    savers = [start(script, saved, shared, rows) for rows in ("100", "200", "300")]
    while [saver for saver in savers if saver.poll() is None]:
        if (shared / "model.json").exists():
            seen.add(size(shared))
        else:
            time.sleep(0.01)
    assert [saver.returncode for saver in savers] == [0, 0, 0]
    assert seen | {size(shared)} <= {100, 200, 300}
    assert len(list(shared.iterdir())) == 2


def test_a_load_that_a_save_overtakes_gives_the_new_model(model, saved, monkeypatch):
    def save_first(path):
        monkeypatch.undo()
        shortened(model).save(saved)
        return catvec_jax.storage.folder.load_file(path)

    monkeypatch.setattr("catvec_jax.storage.folder.load_file", save_first)
    assert size(saved) == 319


def test_loading_writes_nothing(saved):
    for path in (saved, saved.parent):
        os.utime(path, (0, 0))
    assert size(saved) == 320
    assert saved.stat().st_mtime == saved.parent.stat().st_mtime == 0


def test_updates_in_processes_and_threads_are_kept_or_refused(saved):
    script = """
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
def add(name):
    while True:
        model = catvec_jax.load(paths[0])
        try:
            return replace(model, options=model.options | {f"{os.getpid()} {name}": 1}).save(*paths)
        except catvec_jax.CatvecError as error:
            assert "has changed since" in str(error), error
with ThreadPoolExecutor(2) as pool:
    list(pool.map(add, range(10)))
"""
    before = len(catvec_jax.load(saved).options)
    assert [run.wait() for run in [start(script, saved) for _ in range(2)]] == [0, 0]
    assert len(catvec_jax.load(saved).options) == before + 20


def test_one_process_saves_in_the_ordinary_ways(model, saved, tmp_path):
    first = catvec_jax.load(saved)
    second = shortened(first)
    for one in (first, second, second):
        one.save(saved)
    third = shortened(second)
    for place in (tmp_path / "copy", saved):
        third.save(place)
    assert size(saved) == 318
    for earlier in (first, catvec_jax.load(tmp_path / "copy"), model):
        earlier.save(saved)
        assert size(saved) == len(earlier.items)


def test_a_save_that_would_undo_another_is_refused(model, saved, tmp_path):
    loaded = catvec_jax.load(saved)
    (tmp_path / "link").symlink_to(saved)
    script = "shortened(shortened(catvec_jax.load(*paths))).save(*paths)"
    assert start(script, saved).wait() == 0
    for stale in (loaded, loaded.update(["new words"], ["New"]), shortened(model)):
        for place in (saved, tmp_path / "link"):
            with pytest.raises(CatvecError, match="has changed since"):
                stale.save(place)
    assert size(saved) == 318


@pytest.mark.parametrize("first", [True, False])
def test_a_kill_at_any_step_of_a_save_leaves_the_old_model_or_the_new(saved, tmp_path, first):
    """Step 0 is within safetensors' own writing. The others are every call that Python audits."""
    script = f"""
import itertools, resource, shutil, signal
model = shortened(catvec_jax.load(paths[0]))
model.save(paths[1] / "to finish importing")
for step in itertools.count():
    folder = paths[1] / f"killed {{step}}"
    if not {first}:
        shutil.copytree(paths[0], folder)
    if not os.fork():
        if step == 0:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        calls = itertools.count(1)
        def hook(event, _):
            if event.startswith(("open", "os.", "fcntl.")) and next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        model.save(folder)
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""
    for file in saved.iterdir():
        file.chmod(0o600)
    assert start(script, saved, tmp_path).wait() == 0
    assert len(list((tmp_path / "killed 0").iterdir())) > (1 if first else 3)
    model, sizes = catvec_jax.load(saved), set()
    for folder in tmp_path.glob("killed *"):
        sizes.add(size(folder) if (folder / "model.json").exists() else None)
        assert not any(f.stat().st_size and f.stat().st_mode & 0o077 for f in folder.glob("*"))
        model.save(folder)
        assert len(list(folder.iterdir())) == 2
    assert sizes == {None if first else 320, 319}


def test_commands_that_write_one_model_take_turns(saved, tmp_path):
    """The first waits for its rows on standard input, while the second is started."""
    files = [tmp_path / f"{number}.csv" for number in (8, 9)]
    for number, file in zip((8, 9), files, strict=True):
        texts, labels = planted(10, [number])
        write_csv(file, text=texts, category=labels)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*CATVEC, "update", saved, "-", "--format", "csv"], **pipes) as first:
        while not (tmp_path / ".model.lock").exists() and first.poll() is None:
            time.sleep(0.01)
        with subprocess.Popen([*CATVEC, "update", saved, files[1]], **pipes) as second:
            said = second.stderr.readline()
            first.communicate(files[0].read_text())
            second.communicate()
    assert "Waiting for another catvec command" in said
    assert (first.returncode, second.returncode) == (0, 0)
    assert {label(8), label(9)} <= set(catvec_jax.load(saved).categories.labels)
    assert {path.name for path in tmp_path.iterdir()} == {"8.csv", "9.csv", "model"}


def test_a_lock_admits_one_at_a_time_though_its_file_is_removed(tmp_path):
    def count(_):
        with locked(tmp_path / "lock"):
            number = int(counter.read_text())
            time.sleep(0.001)
            counter.write_text(str(number + 1))

    (counter := tmp_path / "counter").write_text("0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(100)))
    assert counter.read_text() == "100"


@pytest.mark.parametrize(("pattern", "mode"), [("model/*", 0o600), ("model/tensors*", 0o640)])
def test_a_private_model_stays_private(catvec, saved, new_file, tmp_path, pattern, mode):
    catvec_jax.load(saved).save(tmp_path / "public")
    for file in tmp_path.glob(pattern):
        file.chmod(mode)
    for place in (tmp_path / "new", tmp_path / "public", saved):
        catvec("update", saved, new_file, *(["-o", place] if place != saved else []))
        assert modes(place) == {mode}


def test_a_private_folder_makes_a_private_copy_and_a_shared_model_stays_shared(saved, tmp_path):
    saved.chmod(0o700)
    for file in saved.iterdir():
        file.chmod(0o664)
    for place in (saved, tmp_path / "copy"):
        shortened(catvec_jax.load(saved)).save(place)
    assert modes(saved) == {0o664}
    assert modes(tmp_path / "copy") == {0o600}
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o700


def test_one_groups_access_does_not_pass_to_another(saved, tmp_path):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {saved.stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    for file in saved.iterdir():
        os.chown(file, -1, min(groups))
        file.chmod(0o640)
    for place in (saved, tmp_path / "copy"):
        shortened(catvec_jax.load(saved)).save(place)
    assert {file.stat().st_gid for file in saved.iterdir()} == {min(groups)}
    assert modes(saved) == {0o640}
    assert modes(tmp_path / "copy") == {0o600}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_partial_file(saved, tmp_path, how):
    command = [*CATVEC, "predict", saved, "-", "--format", "csv", "-o", tmp_path / "out.csv"]
    before = signal.signal(how, signal.SIG_DFL)  # in case the tests run under nohup
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        signal.signal(how, before)
        while not list(tmp_path.glob(".*.partial.csv")) and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(how)
        assert (run.wait(60), run.stderr.read()) == (130, b"")
    assert list(tmp_path.iterdir()) == [saved]


def test_the_callers_signal_handlers_are_left_alone(catvec, model, saved, new_file):
    def handlers(*_):
        seen.add(tuple(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))))

    seen = set()
    handlers()
    model.update(new_file, control=catvec_jax.Control(on_epoch=handlers))
    catvec("predict", saved, new_file)
    handlers()
    assert len(seen) == 1
