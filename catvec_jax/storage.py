"""A model on disk: `model.json` and the tensors that it names. See docs/model-format.md."""

import json
import re
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from catvec_jax.data.atomic import atomic
from catvec_jax.errors import CatvecError
from catvec_jax.model import Model
from catvec_jax.model_format import VERSION, pack, unpack
from catvec_jax.settings import Custom, Outside

FORMAT = "catvec-model"
MANIFEST = "model.json"
_OURS = re.compile(r"tensors-[0-9a-f]{8}\.safetensors|\.[0-9a-f]{12}\.partial\.(json|safetensors)")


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
    packed, arrays = pack(model)
    body = json.dumps(packed, separators=(",", ":"), allow_nan=False)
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
        return unpack(saved["model"], arrays, saved["version"], members)
    except CatvecError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError, SafetensorError) as error:
        raise CatvecError(
            f"{at} is cut off, altered or unreadable ({error}). Copy or train the model again."
        ) from error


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
