"""A model on disk: `model.json` and the tensors that it names. See docs/model-format.md."""

import json
import re
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from catvec_jax.calibration import Calibration, HeldOut
from catvec_jax.data.atomic import atomic
from catvec_jax.data.categories import Categories
from catvec_jax.data.columns import Columns
from catvec_jax.data.features import Features
from catvec_jax.data.ragged import Ragged
from catvec_jax.data.reader import Reader
from catvec_jax.data.vocabulary import Vocabulary
from catvec_jax.errors import CatvecError
from catvec_jax.members.base import Directions, Items
from catvec_jax.members.classifier import Classifier, Replay
from catvec_jax.members.vectors import OutsideVectors, VectorModel
from catvec_jax.model import Model, Summary
from catvec_jax.ranking import Ranking, Rule
from catvec_jax.settings import Custom, Outside

FORMAT, VERSION = "catvec-model", 1
MANIFEST = "model.json"
_OURS = re.compile(r"tensors-[0-9a-f]{8}\.safetensors|\.[0-9a-f]{12}\.partial\.(json|safetensors)")
_KINDS = (
    Model, Summary, Categories, Reader, Columns, Items, Rule, Calibration, HeldOut, Ranking,
    Classifier, Features, Replay, VectorModel, OutsideVectors, Directions, Vocabulary, Ragged,
)  # fmt: skip
_TYPES = {kind.__name__: kind for kind in _KINDS}


def check_destination(path: Path) -> None:
    """Refuse a place that holds anything but a model, or where none could be written."""
    if not path.exists():
        if not (parent := next(p for p in path.absolute().parents if p.exists())).is_dir():
            raise CatvecError(
                f"Cannot write {path}: {parent} is not a folder. Choose another name."
            )
        return
    if path.is_dir() and (_is_model(path) or all(_OURS.fullmatch(p.name) for p in path.iterdir())):
        return
    raise CatvecError(f"{path} exists and is not a catvec model. Choose another name, or move it.")


def save(model: Model, path: Path) -> None:
    """The tensors go first, under a new name. Replacing the manifest then changes the model."""
    check_destination(path)
    arrays: dict[str, np.ndarray] = {}
    body = json.dumps(_pack(model, "", arrays), separators=(",", ":"), allow_nan=False)
    checksum, new = _checksum(arrays), not path.exists()
    name = f"tensors-{checksum:08x}.safetensors"
    head = {
        "format": FORMAT,
        "version": VERSION,
        "tensors": name,
        "crc32": zlib.crc32(body.encode()),
    }
    had_tensors = (path / name).exists()
    try:
        path.mkdir(parents=True, exist_ok=True)
        with atomic(path / name) as temporary:
            save_file(arrays, temporary)
        with atomic(path / MANIFEST) as temporary:
            temporary.write_text(f'{json.dumps(head)[:-1]},\n"model":{body}}}', newline="\n")
    except (OSError, SafetensorError, CatvecError) as error:
        if new:
            shutil.rmtree(path, ignore_errors=True)
        elif not had_tensors:
            (path / name).unlink(missing_ok=True)
        raise CatvecError(
            f"Cannot save the model to {path}: {error.__cause__ or error}. Any model that was "
            "there is unchanged. Free some space, or choose another place."
        ) from error
    for stale in path.iterdir():
        if stale.name != name and _OURS.fullmatch(stale.name):
            stale.unlink(missing_ok=True)


def load(path: Path, members: Sequence[Custom | Outside] = ()) -> Model:
    manifest = path / MANIFEST
    if not manifest.is_file():
        raise CatvecError(
            f"{path} is not a catvec model: it has no {MANIFEST}. Give the folder from `train`."
        )
    at = manifest
    try:
        text = manifest.read_bytes()
        saved = json.loads(text)
        if saved["format"] != FORMAT:
            raise ValueError("it is not a catvec model")
        if saved["version"] > VERSION:
            raise CatvecError(
                f"{manifest} has format version {saved['version']}, and this release reads up to "
                f"{VERSION}. Upgrade catvec-jax."
            )
        body = text.partition(b'\n"model":')[2].rstrip()[:-1]
        if zlib.crc32(body) != saved["crc32"] or not _OURS.fullmatch(saved["tensors"]):
            raise ValueError("its checksum is wrong")
        at = path / saved["tensors"]
        arrays = load_file(at)
        if at.name != f"tensors-{_checksum(arrays):08x}.safetensors":
            raise ValueError("its checksum is wrong")
        model = _unpack(saved["model"], arrays)
    except CatvecError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError, SafetensorError) as error:
        raise CatvecError(
            f"{at} is cut off, altered or unreadable ({error}). Copy or train the model again."
        ) from error
    return _with_functions(model, {member.name: member for member in members})


def _with_functions(model: Model, given: dict[str, Custom | Outside]) -> Model:
    members, encoders = list(model.members), {}
    for number, member in enumerate(members):
        recipe = given.get(member.name)
        if isinstance(member, VectorModel) and isinstance(recipe, Custom):
            members[number] = replace(member, custom=recipe)
        if isinstance(member, OutsideVectors):
            if not isinstance(recipe, Outside):
                raise CatvecError(
                    f"The member {member.name!r} needs its encoder, which a model does not store. "
                    f"Load it in Python: load(path, members=[Outside({member.name!r}, encode)])."
                )
            encoders[member.name] = recipe.encode
    return replace(model, members=members, reader=replace(model.reader, encoders=encoders))


def _is_model(path: Path) -> bool:
    if not (path / MANIFEST).is_file():
        return False
    with (path / MANIFEST).open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(64)


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _pack(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a value. Its arrays go to `arrays`, each under the path that leads to it."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "T":
            return {"$strings": value.tolist()}
        arrays[name[1:]] = np.ascontiguousarray(value)
        return {"$tensor": name[1:]}
    if is_dataclass(value):
        saved = {
            f.name: getattr(value, f.name) for f in fields(value) if f.metadata.get("saved", True)
        }
        return {"$type": type(value).__name__} | _pack(saved, name, arrays)
    if isinstance(value, dict):
        return {key: _pack(part, f"{name}.{key}", arrays) for key, part in value.items()}
    if isinstance(value, tuple):
        return {"$tuple": [_pack(part, name, arrays) for part in value]}
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return [_pack(part, f"{name}.{index}", arrays) for index, part in enumerate(value)]
    return value


def _unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_unpack(part, arrays) for part in value]
    if not isinstance(value, dict):
        return value
    if "$tensor" in value:
        return arrays[value["$tensor"]]
    if "$strings" in value:
        return np.array(value["$strings"], "T")
    if "$tuple" in value:
        return tuple(_unpack(part, arrays) for part in value["$tuple"])
    parts = {key: _unpack(part, arrays) for key, part in value.items() if key != "$type"}
    return _TYPES[value["$type"]](**parts) if "$type" in value else parts
