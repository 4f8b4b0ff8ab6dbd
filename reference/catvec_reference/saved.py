"""The vectors of new texts from a saved model, without JAX. See docs/model-format.md."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from safetensors import SafetensorError
from safetensors.numpy import load_file

from catvec_reference.inference import infer
from catvec_reference.neighbours import normalise
from catvec_reference.training import make_chunk
from catvec_reference.types import Config, Tree

Member = dict[str, Any]


def embed(
    folder: str | PathLike[str], texts: Sequence[Sequence[str]]
) -> dict[int, Float[np.ndarray, "texts _dim"]]:
    """The unit vectors of token lists under each of the thesis's models in a saved model.

    The keys are the members' places in the model. Unknown words only mark a vector, and a text
    with no known token gets a zero vector.
    """
    for number, text in enumerate(texts):
        if isinstance(text, str):
            raise ValueError(f"Text {number} is the string {text!r}. Give a list of its tokens.")
    vectors = {}
    for place, member in read_members(Path(folder)).items():
        vocabulary = member["vocabulary"]
        hashes = vocabulary.get("hashes", map(word_hash, vocabulary["words"]))  # format 1 has none
        index = {int(value): number for number, value in enumerate(hashes)}
        vectors[place] = np.zeros((len(texts), len(member["centre"])))
        for number, text in enumerate(texts):
            if ids := [index[value] for value in map(word_hash, text) if value in index]:
                offset, whitening = _offset(member, ids), member["whitening"]
                vectors[place][number] = normalise(
                    offset if whitening is None else offset @ whitening
                )
                vectors[place][number] = normalise(
                    vectors[place][number]
                    + _mark(member, [word for word in text if word_hash(word) not in index])
                )
    return vectors


def word_hash(word: str) -> int:
    """What a model knows a word by. It does not store the spelling of every word."""
    total = 0
    for position, character in enumerate("\0" + word):
        total += _mix(ord(character) + (position << 21) + 1)
    return total % 2**64


def _mix(value: int) -> int:
    value = (value ^ value >> 32) * 0xBF58476D1CE4E5B9 % 2**64
    return (value ^ value >> 29) * 0x94D049BB133111EB % 2**64


def _mark(member: Member, unknown: list[str]) -> Float[np.ndarray, " dim"]:
    """What the words with no vector add: a sign for each dimension, from their hashes' sum."""
    words, dim = [word for word in unknown if any(map(str.isalnum, word))], len(member["centre"])
    total = sum(map(word_hash, words))
    bits = np.array([_mix((total + n // 64) % 2**64) >> n % 64 & 1 for n in range(dim)])
    return (2 * bits - 1) * member.get("unknown", 0) / math.sqrt(dim) * bool(words)


def read_members(folder: Path) -> dict[int, Member]:
    """The entity, category and word models of a saved model, with their floats in float64."""

    def with_arrays(value: dict[str, Any]) -> Any:
        if "$tensor" not in value:
            return value
        array = tensors[value["$tensor"]]
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    try:
        text = (folder / "model.json").read_bytes()
        head = json.loads(text)
        if head["format"] != "catvec-model" or head["version"] not in (1, 2):
            raise ValueError(f"it is {head['format']!r}, version {head['version']}")
        tensors = load_file(folder / Path(head["tensors"]).name)
        members = json.loads(text, object_hook=with_arrays)["model"]["members"]
        found = {i: member for i, member in enumerate(members) if member["$type"] == "VectorModel"}
    except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
        raise ValueError(
            f"Cannot read a catvec model of version 1 or 2 from {folder} ({error}). Give the folder"
            " that `catvec train` wrote."
        ) from error
    if not found:
        raise ValueError(
            f"{folder} has none of the thesis's models. Train one, such as cv-dbow-neg."
        )
    return found


def _offset(member: Member, ids: list[int]) -> Float[np.ndarray, " dim"]:
    """The direction from the mean training vector to the text's vector.

    DBOW stores each word's `closed_form` offset, and the word models use their word rows. Both
    weigh a word by `(1 + log count) idf`. Any other model is fitted.
    """
    tables, centre = member["tables"], member["centre"]
    design = member.get("design", member)  # format 1 has these fields in the member itself
    if "offsets" not in tables and ("entity" in tables or not design.get("summed", True)):
        own = member.get("fit_centre")
        return _fitted(member, design, ids) - (centre if own is None else own)
    total = np.zeros(len(centre))
    for word, count in Counter(ids).items():
        row = tables["offsets"][word] if "offsets" in tables else tables["word"][word] - centre
        total += (1 + math.log(count)) * member["idf"][word] * row
    return total


def _fitted(member: Member, design: Member, ids: list[int]) -> Float[np.ndarray, " dim"]:
    if "custom" in (design["model"], design["output"]):
        raise ValueError(
            f"The member {member['name']!r} was trained with a function that the model does not"
            " store. Embed with catvec_jax, and give it that function."
        )
    settings = {
        key: design[key]
        for key in ("model", "output", "pooling", "window", "empty_windows", "negatives")
    }
    config = Config(**settings, dim=member["tables"]["entity"].shape[1])
    tree = Tree(**member["tree"]) if member["tree"] else None
    chunk = make_chunk([ids])
    return infer(member["tables"], chunk, member["draws"], tree, config, 1, member["fit_rate"])[0]
