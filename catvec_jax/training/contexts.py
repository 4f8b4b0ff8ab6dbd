"""Threads that keep the caller's JAX contexts, such as `jax.default_device`."""

from concurrent.futures import ThreadPoolExecutor

import jax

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
