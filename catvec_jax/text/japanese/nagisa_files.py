"""The trained word segmenter that the nagisa package ships, read without importing it.

Importing nagisa takes seconds, and changes the program's logging and `sys.path`.
"""

import gzip
import importlib.util
import pickle
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import atomic
from catvec_jax.files.cache import cache_dir
from catvec_jax.text.hashes import hash_words

Arrays = Mapping[str, np.ndarray]

END = "\n"
"""Follows a run's last character in its last pair. nagisa spells it `<E>`."""
_FORWARD, _BACKWARD = "/birnn/vanilla-lstm-builder", "/birnn/vanilla-lstm-builder_1"
_NAMES = {
    "characters": "/_0",
    "pairs": "/_1",
    "words": "/_2",
    "kinds": "/_3",
    "tag weights": "/_5",
    "tag bias": "/_6",
    "transitions": "/_7",
    **{
        f"{way} {part}": f"{lstm}/_{number}"
        for way, lstm in (("forward", _FORWARD), ("backward", _BACKWARD))
        for number, part in enumerate(("input", "state", "bias"))
    },
}
"""The parameters that segmenting needs, and their names in nagisa's file."""
_lock = threading.Lock()


def arrays() -> Arrays:
    """The parameters, and each vocabulary's sorted `hashes`, their `ids`, and its `unknown`."""
    with _lock:
        return _load()


@cache
def _load() -> Arrays:
    spec = importlib.util.find_spec("nagisa")
    if spec is None or spec.origin is None:
        raise CatvecError("Japanese text needs nagisa. Install it: pip install nagisa")
    model = Path(spec.origin).parent / "data" / "nagisa_v001.model"
    kept = cache_dir() / f"nagisa-1-{model.stat().st_size}.safetensors"
    with suppress(OSError, SafetensorError):
        return load_file(kept)
    found = _parameters(model) | _vocabularies(model.with_suffix(".dict"))
    with suppress(OSError, SafetensorError, CatvecError), atomic(kept) as temporary:
        save_file(found, temporary)
    return found


def _parameters(path: Path) -> dict[str, np.ndarray]:
    """DyNet's text format: a line with a name and a shape, then a line of values, by column."""
    with path.open("rb") as file:
        lines = {head.split()[1].decode(): (head.split()[2], next(file)) for head in file}

    def array(shape: bytes, values: bytes) -> np.ndarray:
        numbers = pc.ascii_split_whitespace(pa.array([values.strip()], pa.string())).values
        return (
            numbers.cast(pa.float32())
            .to_numpy()
            .reshape([*map(int, shape[1:-1].split(b","))][::-1])
        )

    return {name: array(*lines[theirs]) for name, theirs in _NAMES.items()}


def _vocabularies(path: Path) -> dict[str, np.ndarray]:
    """The words' beginnings are listed too, with the id -1, so that a search knows when to stop."""
    characters, pairs, words, *_ = pickle.loads(gzip.decompress(path.read_bytes()))
    pairs = {pair.replace("<E>", END): number for pair, number in pairs.items()}
    words = {word[:end]: -1 for word in words for end in range(1, len(word))} | words
    found = {}
    for name, ids in (("characters", characters), ("pairs", pairs), ("words", words)):
        hashes = hash_words(list(ids))
        order = np.argsort(hashes)
        found[f"{name} hashes"], found[f"{name} unknown"] = hashes[order], np.array([ids["oov"]])
        found[f"{name} ids"] = np.fromiter(ids.values(), np.int32)[order]
    return found
