import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def exact_and_quick():
    """Multiply matrices in full float32, which accelerators do not by default.

    Compiling takes most of these tests' time, so leave the machine code unoptimised.
    tests/conform runs the optimised code.
    """
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    with jax.default_matmul_precision("highest"):
        yield
    jax.config.update("jax_disable_most_optimizations", before)
