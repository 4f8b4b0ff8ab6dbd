"""Settings for every test: strict shapes, repeatable examples and a cache of its own."""

import os
import sys
from pathlib import Path

import hypothesis
import pytest
from jaxtyping import install_import_hook

# JAX reads this when it is imported, here and in the commands that tests start.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
install_import_hook(["catvec_jax.core", "catvec_reference"], "beartype.beartype")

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
    if "jax" in sys.modules and maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        sys.modules["jax"].clear_caches()
