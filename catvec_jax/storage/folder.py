"""A model on disk: `model.json` and the tensors that it names. See docs/model-format.md."""

import json
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import PARTIAL, Access, atomic, narrowed
from catvec_jax.files.locks import locked
from catvec_jax.inference.trained import Trained
from catvec_jax.settings import Custom, Outside
from catvec_jax.storage.format import VERSION, pack, unpack

FORMAT = "catvec-model"
MANIFEST = "model.json"
LOCK = ".catvec.lock"
_TENSORS = re.compile(r"tensors-[0-9a-f]{8}\.safetensors")


class Stamp(NamedTuple):
    """The two checksums that tell one saved model from another."""

    tensors: str
    crc32: int


class Source(NamedTuple):
    """`Model.origin` has one for each folder where the model or an ancestor was loaded or saved."""

    stamp: Stamp
    """What the folder held then."""
    access: tuple[Access, ...] = ()
    """That of the folder and of its two files, if the model was loaded from it."""


class ConflictError(CatvecError):
    """A save would have undone another."""


_last_saved: dict[Path, Stamp] = {}
"""What this process last saved to each folder."""


def check_folder(path: Path) -> None:
    """Refuse a place that holds anything but a model, or where none could be written."""
    if not path.exists():
        if not (parent := next(p for p in path.absolute().parents if p.exists())).is_dir():
            raise CatvecError(
                f"Cannot write {path}: {parent} is not a folder. Choose another name."
            )
        return
    # In this order, since another process's first save may finish between the two.
    if path.is_dir() and (all(_is_ours(p.name) for p in path.iterdir()) or _is_model(path)):
        return
    raise CatvecError(f"{path} exists and is not a catvec model. Choose another name, or move it.")


def save(model: Trained, path: Path) -> None:
    """The tensors go first, under a new name. Replacing the manifest then changes the model."""
    check_folder(path)
    packed, arrays = pack(model)
    body = json.dumps(packed, separators=(",", ":"), allow_nan=False)
    new = Stamp(f"tensors-{_checksum(arrays):08x}.safetensors", zlib.crc32(body.encode()))
    head = json.dumps({"format": FORMAT, "version": VERSION, **new._asdict()})
    folder, origin = path.resolve(), model.origin or {}
    try:
        with locked(folder / LOCK):
            old = stamp_of(folder)
            if old and folder in origin:
                _check_nothing_is_lost(path, origin[folder], old, new)
            try:
                limits = _restrict(folder, origin)
                with atomic(folder / new.tensors, folder / MANIFEST, limits) as temporary:
                    save_file(arrays, temporary)
                with atomic(folder / MANIFEST, limits=limits) as temporary:
                    temporary.write_text(f'{head[:-1]},\n"model":{body}}}', newline="\n")
            finally:
                _remove_leftovers(folder)
            _last_saved[folder] = new
    except ConflictError:
        raise
    except (OSError, SafetensorError, CatvecError) as error:
        raise CatvecError(
            f"Cannot save the model to {path}: {error.__cause__ or error}. Any model that was "
            "there is unchanged. Free some space, or choose another place."
        ) from error
    # Only this model and its later updates descend from the save, so they get a dict of their own.
    source = origin.get(folder, Source(new))._replace(stamp=new)
    object.__setattr__(model, "origin", origin | {folder: source})


def load(path: Path, members: Sequence[Custom | Outside] = ()) -> Trained:
    """Takes no lock and writes nothing. If a save gets in the way, it reads the new model."""
    manifest = path / MANIFEST
    if not manifest.is_file():
        raise CatvecError(
            f"{path} is not a catvec model: it has no {MANIFEST}. Give the folder from `train`."
        )
    while True:
        before = manifest.stat()
        try:
            return _read(path, members)
        except CatvecError:
            after = manifest.stat()
            if (before.st_ino, before.st_mtime_ns) == (after.st_ino, after.st_mtime_ns):
                raise


def size_of(path: Path) -> int:
    """The bytes of a saved model."""
    ours = (file for file in path.iterdir() if file.name == MANIFEST or _is_ours(file.name))
    return sum(file.stat().st_size for file in ours)


def _read(path: Path, members: Sequence[Custom | Outside]) -> Trained:
    at = manifest = path / MANIFEST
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
        if zlib.crc32(body) != saved["crc32"] or not _TENSORS.fullmatch(saved["tensors"]):
            raise ValueError("its checksum is wrong")
        at = path / saved["tensors"]
        access = tuple(map(Access.of, (path, manifest, at)))
        arrays = load_file(at)
        if at.name != f"tensors-{_checksum(arrays):08x}.safetensors":
            raise ValueError("its checksum is wrong")
        model = unpack(saved["model"], arrays, saved["version"], members)
    except CatvecError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError, SafetensorError) as error:
        raise CatvecError(
            f"{at} is cut off, altered or unreadable ({error}). Copy or train the model again."
        ) from error
    source = Source(Stamp(saved["tensors"], saved["crc32"]), access)
    return replace(model, origin={path.resolve(): source})


def _check_nothing_is_lost(path: Path, source: Source, old: Stamp, new: Stamp) -> None:
    """Refuse to replace `old` if it came after the model that `new` descends from."""
    if old in (source.stamp, new):
        return
    # Saving an unchanged model again puts it back on purpose, unless it was loaded from here and
    # another process has saved since.
    if new == source.stamp and (not source.access or _last_saved.get(path.resolve()) == old):
        return
    raise ConflictError(
        f"{path} has changed since this model was read from it or saved to it, and saving would "
        "undo that change. Load it again and repeat the update, or save to another folder."
    )


def _restrict(folder: Path, origin: dict[Path, Source]) -> list[Access]:
    """The limits on new files: those of the tensors here, and of wherever the model was loaded.

    A folder with no model yet is made as private as the folders that the model was loaded from.
    """
    if (folder / MANIFEST).exists():
        here = [Access.of(file) for file in folder.iterdir() if _TENSORS.fullmatch(file.name)]
        return here + [one for at in origin if at != folder for one in origin[at].access]
    mode, group = Access.of(folder)
    folders = [source.access[0] for source in origin.values() if source.access]
    with suppress(PermissionError):  # it is somebody else's
        folder.chmod(narrowed(mode, folders, group))
    return [one for source in origin.values() for one in source.access]


def _remove_leftovers(folder: Path) -> None:
    """Remove unfinished files, and tensors that the manifest does not name."""
    stamp = stamp_of(folder)
    if stamp is None and (folder / MANIFEST).exists():
        return  # a damaged manifest does not say which tensors are needed
    for file in folder.iterdir():
        if _is_ours(file.name) and file.name not in (LOCK, stamp and stamp.tensors):
            with suppress(OSError):  # Windows keeps a file that is being read
                file.unlink()


def stamp_of(folder: Path) -> Stamp | None:
    """From the manifest's first line. `None` if there is no manifest, or it is damaged."""
    try:
        with (folder / MANIFEST).open("rb") as file:
            head = json.loads(file.readline(1000).rstrip(b",\r\n") + b"}")
        return Stamp(head["tensors"], head["crc32"])
    except FileNotFoundError, ValueError, KeyError:
        return None


def _is_ours(name: str) -> bool:
    return bool(name == LOCK or _TENSORS.fullmatch(name) or PARTIAL.fullmatch(name))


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
