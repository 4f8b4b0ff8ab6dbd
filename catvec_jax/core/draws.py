"""Random numbers from a hashed counter.

XLA fuses these few operations with the code around them. On a CPU, `jax.random` is a separate
loop, which would take a fifth of a step's time and much of its compilation. Each use of a key
names a `stream`, and different streams are independent.
"""

import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32


def bits(key: PRNGKeyArray, stream: str, shape: tuple[int, ...]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finaliser over each element's index, once for each word of the key."""
    state = jnp.zeros(shape, jnp.uint32)
    for axis, size in enumerate(shape):
        state = state * np.uint32(size) + jax.lax.broadcasted_iota(jnp.uint32, shape, axis)
    state += np.uint32(zlib.crc32(stream.encode()))
    for word in jax.random.key_data(key):
        state = state * np.uint32(0x9E3779B9) + word
        state = (state ^ state >> 16) * np.uint32(0x85EBCA6B)
        state = (state ^ state >> 13) * np.uint32(0xC2B2AE35)
        state ^= state >> 16
    return state


def below(key: PRNGKeyArray, stream: str, shape: tuple[int, ...], n: int) -> Int[Array, "*shape"]:
    """Whole numbers from 0 to `n - 1`."""
    return (bits(key, stream, shape) % n).astype(jnp.int32)


def uniform(key: PRNGKeyArray, stream: str, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """From 0 to below 1."""
    return (bits(key, stream, shape) >> 8) * 2.0**-24
