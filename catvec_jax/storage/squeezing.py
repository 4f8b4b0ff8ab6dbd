"""Lossless packing of a shrunk model's arrays, whose values are few and small."""

import zlib
from typing import Any

import numpy as np
from jaxtyping import UInt8


def squeeze(array: np.ndarray) -> tuple[dict[str, Any], UInt8[np.ndarray, " bytes"]]:
    """What `unsqueeze` needs to know, and the bytes.

    Rising whole numbers are stored as their differences. Then come the first bytes of all values,
    the second bytes and so on, each deflated with its own Huffman codes.
    """
    values = np.ravel(array)
    rising = values.dtype.kind in "iu" and bool((values[1:] >= values[:-1]).all())
    if rising:
        values = np.diff(values, prepend=values.dtype.type(0))
    deflater = zlib.compressobj(strategy=zlib.Z_RLE, memLevel=9)
    planes = values.view(np.uint8).reshape(-1, values.itemsize).T
    parts = [deflater.compress(plane.tobytes()) + deflater.flush(zlib.Z_BLOCK) for plane in planes]
    about = {"dtype": array.dtype.str, "shape": list(array.shape), "rising": rising}
    return about, np.frombuffer(b"".join([*parts, deflater.flush()]), np.uint8)


def unsqueeze(about: dict[str, Any], packed: UInt8[np.ndarray, " bytes"]) -> np.ndarray:
    dtype = np.dtype(about["dtype"])
    planes = np.frombuffer(zlib.decompress(packed.data), np.uint8).reshape(dtype.itemsize, -1)
    values = np.stack(list(planes), axis=1).view(dtype)
    return (values.cumsum(dtype=dtype) if about["rising"] else values).reshape(about["shape"])
