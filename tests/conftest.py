"""Settings for every test: strict shapes, repeatable examples and a cache of its own."""

import atexit
import gc
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest
from jaxtyping import install_import_hook
from planted_data import muddled, planted, write_csv
from tiny_encoder import write_encoder

import catvec_jax
from catvec_jax.cli.main import main

# JAX reads this when it is imported, here and in the commands that tests start.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command compiles the package anew
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # pytest's stacks are deep
# Workers inherit these. With a worker on each core, a library's own threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(100_000)  # tracing makes many objects, and few of them are garbage
# Compiling is most of the suite's time. tests/conform/test_real_sizes.py and the first command in
# .ci/run check fully optimised code.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1 "
) + os.environ.get("XLA_FLAGS", "")
# The workers, and the commands that they start, compile each program once between them.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp()
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = "-1"
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
CHECKED = (
    "bert",
    "config",
    "dealing",
    "draws",
    "identity",
    "inference",
    "loops",
    "losses",
    "models",
    "neighbours",
    "optimizers",
    "params",
    "products",
    "records",
    "sampling",
    "sparse",
    "step",
    "tracing",
    "trees",
    "types",
    "updates",
)
install_import_hook(
    [*(f"catvec_jax.core.{name}" for name in CHECKED), "catvec_reference"], "beartype.beartype"
)

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Keep what the product caches out of the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CATVEC_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(scope="module", autouse=True)
def room_to_compile():
    """A compiled program takes hundreds of memory maps, and Linux allows a process 65,530."""
    maps = Path("/proc/self/maps")
    if "jax" in sys.modules and maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        sys.modules["jax"].clear_caches()


@pytest.fixture(scope="session")
def model():
    """The default model on planted categories."""
    return catvec_jax.train(*planted(), ids=[f"item{row}" for row in range(320)])


@pytest.fixture(scope="session")
def unsure_model():
    return catvec_jax.train(*muddled(3000, seed=0))


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def new_file(tmp_path):
    texts, labels = planted(40, seed=1)
    return write_csv(tmp_path / "new.csv", text=texts, category=labels)


@pytest.fixture
def catvec(monkeypatch, capsys):
    """Run the command in this process. Gives what it printed, or with `fails` its error."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["catvec", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert bool(stopped.value.code) == fails, err
        if fails:
            return err
        return json.loads(out) if "--json" in arguments else out

    return run
