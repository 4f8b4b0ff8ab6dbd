"""Training in threads, which keep the caller's JAX contexts, such as `jax.default_device`."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax

from catvec_jax.text.threads import one_blas_thread
from catvec_jax.training.control import Control

_SETTINGS = [one for one in vars(jax).values() if isinstance(one, type(jax.default_device))]
"""Every setting that `with jax.<name>(value)` changes. JAX changes it for one thread only."""


def thread_pool(threads: int, name: str) -> ThreadPoolExecutor:
    """A pool whose threads have the JAX settings that the calling thread has now."""
    values = [setting.value for setting in _SETTINGS]

    def enter() -> None:
        for setting, value in zip(_SETTINGS, values, strict=True):
            if setting.value != value:
                setting(value).__enter__()  # for the life of the thread

    return ThreadPoolExecutor(threads, name, initializer=enter)


def in_parallel(jobs: Sequence[Callable[[], Any]], control: Control, threads: int) -> list[Any]:
    """Run the jobs in threads. An error or Ctrl-C stops them all at the end of a block."""
    failed = threading.Event()

    def run(job: Callable[[], Any]) -> Any:
        # The worker decides this, so that every process of a run skips the same jobs.
        try:
            return None if failed.is_set() else job()
        except BaseException:
            failed.set()
            raise

    with one_blas_thread, thread_pool(threads, "catvec") as pool:
        try:
            futures = [pool.submit(run, job) for job in jobs]
            running = set(futures)
            while running:
                # On Windows, Ctrl-C does not interrupt a wait that has no timeout.
                done, running = wait(running, 0.2, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        except BaseException:
            control.stop.set()
            pool.shutdown()
            control.stop.clear()
            raise
    return [future.result() for future in futures]
