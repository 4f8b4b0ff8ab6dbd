"""Two savings: unoptimised machine code, and no repeated shape checks in the reference's loops."""

from contextlib import contextmanager
from unittest import mock

import jax
import jaxtyping
from jax._src import compiler

QUICK = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
}
"""These compile four times as fast as `jax_disable_most_optimizations` does alone."""


@contextmanager
def exact_and_quick():
    """Compile with `QUICK`, and multiply in full float32, which accelerators do not by default.

    JAX has no public way to set options for some programs only, short of passing them to each
    `jit`. tests/conform/test_real_sizes.py runs optimised code.
    """
    plain = compiler.get_compile_options

    def options(*arguments, env_options_overrides=None, **settings):
        overrides = QUICK | (env_options_overrides or {})
        return plain(*arguments, env_options_overrides=overrides, **settings)

    with (
        mock.patch.object(compiler, "get_compile_options", options),
        jax.default_matmul_precision("highest"),
    ):
        yield


@contextmanager
def unchecked():
    """Skip the checks of annotations, which cost the reference's inner loops five times their own
    time. test_reference.py runs the same code with them, for each model and output layer."""
    jaxtyping.config.update("jaxtyping_disable", True)
    try:
        yield
    finally:
        jaxtyping.config.update("jaxtyping_disable", False)
