"""What the product assumes of the machine: its memory, its cores and a cache."""

import os
import pwd
import subprocess
import sys
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from catvec_jax import CatvecError
from catvec_jax.files.cache import cache_dir
from catvec_jax.text import threads
from catvec_jax.training import devices, memory


def v2(limit, used, cached=0):
    stat = f"anon {used - cached}\nactive_file {cached // 2}\ninactive_file {cached // 2}\n"
    return {"memory.max": limit, "memory.current": used, "memory.stat": stat}


def v1(limit, used, cached=0):
    stat = f"inactive_file 1\ntotal_active_file 0\ntotal_inactive_file {cached}\n"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": stat}


@pytest.mark.parametrize(
    ("membership", "groups", "free"),
    [
        (None, {}, 1000),
        ("0::/", {"": v2("max", 300)}, 1000),
        ("0::/", {"": v2(5000, 300)}, 1000),
        ("0::/", {"": v2(800, 300)}, 500),
        ("0::/", {"": v2(800, 800, cached=600)}, 600),
        ("0::/", {"": v2(800, 810)}, 0),
        ("0::/job/step", {"job": v2(800, 700), "job/step": v2(600, 100)}, 100),
        ("0::/job/step", {"job": v2("max", 700), "job/step": v2(600, 100)}, 500),
        ("4:memory:/job/a:b\n1:cpu:/\n0::/", {"memory/job/a:b": v1(800, 300, cached=100)}, 600),
        ("4:memory:/docker/abc", {"memory": v1(800, 300)}, 500),
        ("4:memory:/", {"memory": v1(2**63 - 4096, 300)}, 1000),
    ],
)
def test_free_memory_is_the_least_that_any_limit_leaves(
    tmp_path, monkeypatch, membership, groups, free
):
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (tmp_path / group / name).write_text(f"{value}".rstrip() + "\n")
    if membership:
        (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    assert memory.free_memory() == free
    if devices.on_cpu():
        devices.require_memory(free, None, "The tables")
        with pytest.raises(CatvecError, match=r"The tables need .* Lower --dim"):
            devices.require_memory(free + 1, None, "The tables")


def test_blas_has_one_thread_only_while_ours_run():
    def blas_threads(_=None):
        return min(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas")

    with threadpool_limits(2):
        first, second = (threads.in_threads(blas_threads, range(9)) for _ in range(2))
        assert next(first) == next(second) == 1
        assert set(first) == set(second) == {1}  # they end in the order that they began
        assert blas_threads() == 2


def test_threads_keep_to_the_cores_allowed(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert threads.cores() == threads.thread_count() == 1
    assert list(threads.in_threads(abs, [-1, -2, -3])) == [1, 2, 3]


@pytest.mark.skipif(sys.platform != "linux", reason="the folder's place is Linux's")
def test_the_cache_is_in_the_users_folder_and_needs_no_home(tmp_path, monkeypatch):
    monkeypatch.delenv("CATVEC_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_dir() == tmp_path / ".cache" / "catvec"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_dir() == tmp_path / "xdg" / "catvec"

    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert cache_dir().is_absolute()


COMPILE = """
import pathlib
from catvec_jax.cli.compilation import keep_compiled_code
keep_compiled_code()
import jax, numpy as np
from jax._src.compiler import get_compile_options

folder = pathlib.Path(jax.config.jax_compilation_cache_dir)
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

def is_found(function=np.negative):
    events.clear()
    jax.clear_caches()
    assert float(jax.jit(getattr(jax.numpy, function.__name__))(np.float32(4))) == function(4)
    return "/jax/compilation_cache/cache_hits" in events
"""


def run_with_cache(folder, script):
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment["CATVEC_CACHE_DIR"] = str(folder)
    command = [sys.executable, "-W", "error", "-c", COMPILE + script]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0 and not run.stderr, run.stderr


def test_the_compile_cache_repairs_itself_and_keeps_to_its_size(tmp_path):
    script = """
assert [is_found(), is_found(), is_found(np.sqrt)] == [False, True, False]
(entry,) = folder.glob("jit_negative-*-cache")
whole = entry.read_bytes()
for damaged in (b"", whole[:100], bytes(len(whole))):
    entry.write_bytes(damaged)
    assert [is_found(), is_found(), is_found(np.sqrt)] == [False, True, True]

next(folder.glob("*-atime")).unlink()
assert [is_found(np.square) for _ in range(3)][-1]

(folder / "old-cache").write_bytes(bytes(32 * 2**20))
(folder / "old-atime").write_bytes(bytes(8))
assert not is_found(np.abs) and not (folder / "old-cache").exists() and is_found(np.square)
"""
    run_with_cache(tmp_path, script)


def test_an_unwritable_compile_cache_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    script = """
assert [is_found(), is_found()] == [False, False]
options = get_compile_options(1, 1)
xla = options.executable_build_options.debug_options
assert xla.xla_gpu_per_fusion_autotune_cache_dir == xla.xla_gpu_kernel_cache_file == ""
"""
    run_with_cache(tmp_path / "file" / "cache", script)
